import json
import os
import signal
import socket
import subprocess
import sys

import pytest
import rdflib
from rdflib import RDF

from graphattn import Rules
from graphattn.cli import main
from graphattn.progress import Progress
from graphattn.reasoning import LinkPredictor, evaluate, train
from tests.reasoning.families import family_rows, trained, write


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that has family.tsv and its model."""
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "family.tsv", family_rows())
    trained().save("model")

    def run(command, status=0):
        assert main(command.split()) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in command else out + err

    return run


def test_mined_file_goes_back_into_training(run):
    listed = run("mine family.tsv -o mined.pl --top 2 --json")["rules"]
    assert [each["rule"] for each in listed] == list(map(str, Rules.load("mined.pl")))
    report = run("train family.tsv --rules mined.pl --no-mine --steps 2 -o model --json")
    assert (report["own_rules"], report["mined_rules"], report["steps"]) == (len(listed), 0, 2)
    assert "% your rule" in run("explain model p0 parent p0_0")


def test_mine_without_output_prints_a_rules_file(run, capsys):
    main(["mine", "family.tsv", "--top", "1"])
    text = capsys.readouterr().out
    assert "parent(X, Y) :- child(Y, X).  % support" in text
    assert len(Rules.parse(text)) == 4


def test_train_shows_progress_and_never_opens_test(run, tmp_path):
    write(tmp_path / "data" / "train.txt", family_rows(families=3))
    (tmp_path / "data" / "test.txt").write_bytes(b"\0\1 not a graph")
    text = run("train data --steps 2 -o other")
    assert "attention: step 2" in text
    assert "Wrote the best model to other." in text


def test_evaluate_splits_a_file_as_training_did(run):
    expected = evaluate(trained(), "family.tsv", by_relation=True)
    assert run("evaluate model family.tsv --json") == expected
    run("train family.tsv --steps 1 --seed 5 -o model")
    assert LinkPredictor.load("model").report["seed"] == 5
    assert "hits@10" in run("evaluate model family.tsv")


def test_predict_marks_known_facts(run):
    answers = run("predict model --tail p0_0 --relation parent --top 3 --json")["answers"]
    assert answers[0] == dict(rank=1, entity="p0", score=1.0, known=True, label=None, probability=1)
    assert [answer["known"] for answer in answers] == [True, False, False]
    assert "known  p0\n" in run("predict model --tail p0_0 --relation parent")
    assert "known" not in run("predict model --tail p0_0 --relation parent --new")
    assert "--new" in run("predict model --tail p0_0 --relation parent --top 1")


def test_another_graph_is_asked_and_explained(run, tmp_path):
    rows = [("ann", "parent", "bo"), ("bo", "parent", "cy"), ("ann", "owes", "cy")]
    write(tmp_path / "new.tsv", rows)
    text = run("predict model --head ann --relation grandparent --graph new.tsv")
    assert text.splitlines()[1].endswith(" cy")
    assert "graphattn predict: warning: Ignoring" in text
    why = run("explain model ann grandparent cy --graph new.tsv --json")
    assert why["triples"] == [list(row) for row in rows[:2]]
    assert "ann -parent-> bo -parent-> cy" in run(
        "explain model ann grandparent cy --graph new.tsv"
    )


def test_predict_shows_labels(run, tmp_path):
    (tmp_path / "new.ttl").write_text(
        "<urn:graphattn:Q1> <urn:graphattn:parent> <urn:graphattn:Q2> ."
        '<urn:graphattn:Q2> <http://schema.org/name> "Bo Peep" .'
    )
    assert "known  Q2 (Bo Peep)\n" in run(
        "predict model --head Q1 --relation parent --graph new.ttl"
    )


def test_predict_gives_the_question_in_full_names(run, tmp_path):
    rows = [[f"http://example.org/{name}" for name in row] for row in family_rows(families=3)]
    write(tmp_path / "iris.tsv", rows)
    run("train iris.tsv --steps 1 -o other")
    asked = run("predict other --tail p0_0 --relation parent --json")
    question = [asked[key] for key in ("head", "relation", "tail")]
    assert question == [None, "http://example.org/parent", "http://example.org/p0_0"]


def test_a_graph_stands_in_for_a_model(run, tmp_path):
    missing = ("p0", "grandparent", "p0_1_0")
    write(tmp_path / "less.tsv", [row for row in family_rows(families=5) if row != missing])
    (best,) = run("complete less.tsv --top 1 --relation grandparent --json")["facts"]
    assert list(best) == ["head", "relation", "tail", "probability"]
    assert tuple(best.values())[:3] == missing
    why = run("explain less.tsv p0 grandparent p0_1_0 --json")
    assert why["probability"] == pytest.approx(best["probability"], abs=1e-4)
    assert run("evaluate less.tsv --json")["mrr"] > 0.5


def test_complete_prints_reasons_and_writes_a_page(run, tmp_path):
    text = run("complete model --top 2 --why --html out.html")
    assert text.count("\nProbability 0.") == 2
    assert (tmp_path / "out.html").read_text().count('<details class="suggestion"') == 2


def test_score_keeps_the_order_and_repeats_of_its_file(run, tmp_path):
    rows = [("p1", "parent", "p0"), ("p0", "parent", "p0_0"), ("p1", "parent", "p0")]
    write(tmp_path / "claims.tsv", rows)
    facts = run("score model claims.tsv -o scored.csv --json")["facts"]
    assert [(each["head"], each["relation"], each["tail"]) for each in facts] == rows
    assert [each["probability"] for each in facts] == trained().score(rows)
    assert (tmp_path / "scored.csv").read_text().splitlines()[2] == "p0,parent,p0_0,1.0"
    write(tmp_path / "claims.tsv", [*rows, ("p0", "parent", "phoby1")])
    scored = run("score model claims.tsv --json")
    assert [each["probability"] for each in scored["facts"]] == [*trained().score(rows), None]
    assert [each["row"] for each in scored["unknown"]] == [4]
    assert "probabilities: 3.\n" in run("score model claims.tsv -o known.csv")


def test_review_is_one_more_file_beside_a_graph_or_a_model(run, tmp_path):
    for model in ("family.tsv", "model"):
        (best,) = run(f"complete {model} --top 1 --json")["facts"]
        write(tmp_path / "review.tsv", [best.keys(), [*[*best.values()][:3], "0"]])
        after = run(f"complete {model} review.tsv --top 50 --json")["facts"]
        assert len(after) == 50
        assert [*best.values()][:3] not in [[*each.values()][:3] for each in after]


@pytest.mark.parametrize("name", ["out.ttl", "out.nt", "out.jsonld", "out.rdf"])
def test_suggestions_in_rdf_are_described_and_not_stated(run, name):
    facts = run(f"complete model --top 3 -o {name} --json")["facts"]
    graph, base = rdflib.Graph().parse(name), rdflib.Namespace("urn:graphattn:")
    fields = RDF.subject, RDF.predicate, RDF.object, base.probability
    assert set(graph.predicates()) == {RDF.type, *fields}
    described = [[graph.value(node, field) for field in fields] for node in set(graph.subjects())]
    found = {(*(n.removeprefix(base) for n in row[:3]), float(row[3])) for row in described}
    assert found == {tuple(each.values()) for each in facts}


def test_mine_does_not_write_over_a_part_of_the_data(run, tmp_path):
    for name in ("train.txt", "test.txt"):
        write(tmp_path / "data" / name, family_rows())
    assert "would be lost" in run("mine data -o data/test.txt", status=2)


def test_control_characters_do_not_reach_the_terminal(run, tmp_path):
    write(tmp_path / "new.tsv", [("ann", "parent", "\x1b[2J"), ("\x1b[2J", "parent", "cy")])
    assert "\x1b" not in run("predict model --head ann --relation parent --graph new.tsv")
    assert "\x1b" not in run("explain model ann grandparent cy --graph new.tsv")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train nowhere.tsv -o other", "not a file, a folder or one of the bundled sets"),
        ("train family.tsv -o family.tsv", "is a file"),
        ("train family.tsv -o .", "holds no model"),
        ("train family.tsv -o family.tsv/model", "not a writable folder"),
        ("train family.tsv -o other --minutes -1", "--minutes is -1"),
        ("train family.tsv -o other --rules nowhere.pl", "nowhere.pl"),
        (f"train family.tsv -o other --rules {os.devnull}", "holds no rules"),
        ("mine family.tsv -o family.tsv", "would be lost"),
        ("mine family.tsv -o other.ttl", "end it in .pl"),
        ("evaluate model", "Name the data too"),
        ("complete nowhere", "does not exist"),
        ("complete family.tsv --top 0", "--top is 0"),
        ("complete family.tsv --min-probability 80", "between 0 and 1"),
        ("complete family.tsv -o family.tsv", "would be lost"),
        ("score model family.tsv -o family.tsv", "would be lost"),
        ("predict model --head p0 --relation parnet", "Did you mean 'parent'"),
        ("explain model p0 parent phoby1", "Did you mean 'phobby"),
    ],
)
def test_mistake_exits_with_one_message(run, command, message):
    (line,) = run(command, status=2).splitlines()
    assert message in line


def test_ctrl_c_before_attention_learns_keeps_the_earlier_model(run, monkeypatch):
    monkeypatch.setattr(Progress, "update", lambda *_: signal.raise_signal(signal.SIGINT))
    assert "model is unchanged" in run("train family.tsv -o model", status=130)
    assert LinkPredictor.load("model").report == trained().report


def test_ctrl_c_while_saving_lets_it_finish(run, monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda _: signal.raise_signal(signal.SIGINT))
    assert "Wrote the best model" in run("train family.tsv --steps 1 -o model")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_signal_saves_the_model(tmp_path, number):
    data = write(tmp_path / "family.tsv", family_rows())
    command = [sys.executable, "-m", "graphattn", "train", data, "-o", tmp_path / "model"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("attention"))
        process.send_signal(number)
        assert "Traceback" not in process.stderr.read()
    assert process.returncode == 0
    assert LinkPredictor.load(tmp_path / "model").report["stopped"] == "interrupted"


def test_torchrun_trains_one_model_in_two_processes(tmp_path):
    data = write(tmp_path / "family.tsv", family_rows(families=4))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launcher = (
        f"torch.distributed.run --nproc-per-node 2 --master-addr 127.0.0.1 --master-port {port}"
    )
    arguments = ["-m", "graphattn", "train", data, "--steps=5", "-o", tmp_path / "model", "--json"]
    command = [sys.executable, "-m", *launcher.split(), *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["steps"] == 5
    together, alone = LinkPredictor.load(tmp_path / "model"), train(data, steps=5)
    question = dict(head="p0", relation="likes")
    assert together.predict(**question) != alone.predict(**question)


def test_score_reads_claims_in_a_layout_of_their_own(run, tmp_path):
    (tmp_path / "claims.tsv").write_text("p0\tp0_0\tparent\n")
    (fact,) = run("score family.tsv claims.tsv --triples-columns 1,3,2 --json")["facts"]
    assert (fact["relation"], fact["tail"]) == ("parent", "p0_0")
    (tmp_path / "claims.ttl").write_text("[] <urn:x:parent> <urn:x:p0> .")
    assert "blank nodes" in run("score model claims.ttl", status=2)
