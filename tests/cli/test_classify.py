import json
from pathlib import Path

import pytest

from graphattn.classification import network
from graphattn.cli import main


@pytest.fixture(autouse=True)
def _files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(network.Network.__init__.__kwdefaults__, "steps", 2)
    people = "".join(f":p{n} a :Person ; :playsFor :team{n % 2} .\n" for n in range(12))
    Path("people.ttl").write_text(f"@prefix : <http://example.org/> .\n{people}")
    rows = "".join(f"p{n}\tEly\t{['=north', 'south'][n % 2]}\n" for n in range(8))
    Path("train.tsv").write_text(f"who\ttown\tside\n{rows}")
    Path("test.csv").write_text("side,who\n=north,p8\nsouth,p9\nsouht,p11\nsouth,p10\n")


def run(*arguments):
    return main(["classify", "people.ttl", "--labels", "train.tsv", *arguments])


def test_accuracy_is_measured_and_predictions_are_written(capsys):
    assert run("--label-column", "side", "--test", "test.csv", "-o", "out.csv", "--json") == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["accuracy"], result["accuracy_on"], result["predicted"]) == (0.5, "test", 4)
    assert "'souht'" in printed.err
    rows = [line.split(",") for line in Path("out.csv").read_text().splitlines()]
    assert rows[0] == ["entity", "label", "confidence"]
    assert {row[0]: row[1] for row in rows[1:]} == {
        f"http://example.org/p{n}": ["'=north", "south"][n % 2] for n in range(8, 12)
    }


def test_test_labels_change_nothing_but_the_accuracy(capsys):
    Path("right.csv").write_text("p8,=north\np9,south\n")
    Path("wrong.csv").write_text("p8,south\np9,=north\n")
    Path("train.tsv").write_text("".join(f"p{n}\t{['=north', 'south'][n % 2]}\n" for n in range(8)))
    results = []
    for test in ([], ["--test", "right.csv"], ["--test", "wrong.csv"]):
        assert run(*test, "--json") == 0
        results.append(json.loads(capsys.readouterr().out))
    assert [result["accuracy"] for result in results[1:]] == [1, 0]
    for key in ("predictions", "validation_accuracy"):
        assert results[0][key] == results[1][key] == results[2][key]


def test_it_says_so_when_nothing_is_left_to_predict(capsys):
    Path("train.tsv").write_text("".join(f"p{n}\t{'xy'[n % 2]}\n" for n in range(12)))
    assert run() == 0
    assert "Nothing to predict" in capsys.readouterr().out


def test_without_a_test_file_it_shows_predictions_and_says_how_it_measured(capsys):
    assert run("--label-column", "3", "--all") == 0
    text = capsys.readouterr().out
    assert "100.0%  (cross-validation)" in text
    assert "train.tsv: entities in column 1 ('who'), labels in 3 ('side')" in text
    assert "p9  south  by playsFor(p9, team1)" in text
    assert "team0" in text


def test_saved_classifier_labels_and_explains_the_entities_of_another_file(capsys):
    assert run("--label-column", "side", "--save", "kept/model", "--json") == 0
    first = json.loads(capsys.readouterr().out)
    assert main(["classify", "--model", "kept/model", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["predictions"] == first["predictions"]
    assert first["predictions"][0]["rules"][0]["edges"] == ["playsFor(p10, team0)"]

    Path("new.ttl").write_text(
        "@prefix : <http://example.org/> . :q a :Person ; :playsFor :team1 ."
    )
    assert main(["classify", "new.ttl", "--model", "kept/model", "--explain", "q"]) == 0
    text = capsys.readouterr().out
    assert "q: south" in text
    assert "label(X, south) :- playsFor(X, team1).  % right for 4 of 4" in text
    assert "without these edges" in text


def test_accuracy_is_that_of_the_predictions_when_they_are_read_off(capsys):
    with open("people.ttl", "a") as file:
        file.writelines(
            f":p{n} :side '{'xy'[n % 2 if n < 8 else 1 - n % 2]}' .\n" for n in range(12)
        )
    Path("train.tsv").write_text("".join(f"p{n}\t{'xy'[n % 2]}\n" for n in range(8)))
    Path("test.tsv").write_text("p8\ty\np9\tx\n")
    assert run("--test", "test.tsv", "--json") == 0
    result = json.loads(capsys.readouterr().out)
    assert (result["accuracy"], result["read_off"]) == (1, 4)
    assert result["predictions"][2]["edges"] == ['side(p8, "y")']


def test_towns_and_cars_without_a_class_do_not_make_a_clue_a_leak(capsys):
    facts = "p{0},playsFor,team{1}\np{0},bornIn,town{2}\np{0},owns,car{0}\n"
    Path("all.csv").write_text(
        "".join(facts.format(n, n % 2, n * 7 // 2 % 150) for n in range(200))
    )
    for name, part in (("a.csv", range(100)), ("b.csv", range(100, 200))):
        Path(name).write_text("".join(f"p{n},{n % 2}\n" for n in part))
    assert main(["classify", "all.csv", "--labels", "a.csv", "--test", "b.csv", "--json"]) == 0
    printed = capsys.readouterr()
    result = json.loads(printed.out)
    assert (result["accuracy"], result["validation_accuracy"], result["read_off"]) == (1, 1, 0)
    assert "playsFor" not in printed.err


def test_min_truth_decides_which_statements_are_read_and_is_saved(capsys):
    rows = "".join(f"p{n},playsFor,team{n % 2},0.3\np{n},a,Person,1\n" for n in range(12))
    Path("weak.csv").write_text(f"head,relation,tail,probability\n{rows}")
    learn = ["classify", "weak.csv", "--labels", "train.tsv", "--label-column", "side"]
    use = ["classify", "weak.csv", "--model", "kept"]
    runs = []
    for arguments in (learn, [*learn, "--min-truth", "0.2", "--save", "kept"], use):
        assert main([*arguments, "--test", "test.csv", "--json"]) == 0
        runs.append(json.loads(capsys.readouterr().out)["predictions"])
    labels = [[each["label"] for each in found] for found in runs]
    assert len(set(labels[0])) == 1
    assert labels[1] == labels[2] == ["=north", "south"] * 2
    assert main([*use, "--min-truth", "0.4"]) == 2


def test_predictions_and_the_classifier_share_the_current_folder():
    assert run("--label-column", "side", "-o", "out.csv", "--save", ".") == 0
    assert main(["classify", "--model", ".", "-o", "again.csv"]) == 0
    assert Path("again.csv").read_text() == Path("out.csv").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "--label-column"),
        (["--label-column", "side", "--test", "train.tsv"], "Keep the two sets apart"),
        (["--label-column", "side", "--test", "absent.tsv"], "absent.tsv"),
        (["-o", "train.tsv"], "would be lost"),
        (["-o", "nowhere/out.tsv"], "no folder"),
        (["--save", "train.tsv/model"], "not a writable folder"),
        (["--label-column", "side", "--explain", "p99"], "'p99' is not an entity"),
        (["-o", "out.xlsx"], ".tsv or .csv"),
    ],
)
def test_mistake_exits_with_2_and_one_message(arguments, message, capsys):
    assert run(*arguments) == 2
    printed = capsys.readouterr()
    assert message in printed.err
    assert not printed.out
