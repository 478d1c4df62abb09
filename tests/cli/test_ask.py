import csv
import json
import shlex

import pytest

from graphattn.cli import main
from tests.reasoning.families import family_rows, write

MISSING = ("p0", "grandparent", "p0_0_0")
ASK = "ask family.tsv --query 'parent(_G, p0_0), grandparent(_G, X)'"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "family.tsv", [row for row in family_rows(families=4) if row != MISSING])

    def run(command, status=0):
        assert main(shlex.split(command)) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out) if "--json" in command else out

    return run


def test_predicted_answer_comes_with_its_proof_and_its_reasons(run):
    *certain, last = run(f"{ASK} --min-probability 0.3 --json")["answers"]
    assert {(each["probability"], len(each["predicted"])) for each in certain} == {(1, 0)}
    assert last["bindings"] == {"X": "p0_0_0"}
    assert [tuple(triple.values())[:3] for triple in last["predicted"]] == [MISSING]
    text = run(f"{ASK} --min-probability 0.3 --why")
    assert text.count("certain  X = ") == len(certain)
    assert "parent(p0, p0_0)  [given]" in text
    assert ", predicted]" in text
    assert "grandparent(X, Y) :- parent(X, A)" in text
    assert "Raise --top" in run(f"{ASK} --top 1")


def test_sparql_gives_the_same_answers_and_the_table_holds_them(run):
    sparql = "SELECT ?X { :p0_0 ^:parent/:grandparent ?X }"
    listed = run(f"ask family.tsv --query '{sparql}' -o out.csv --json")["answers"]
    assert listed == run(f"{ASK} --json")["answers"]
    with open("out.csv") as file:
        rows = [(row["X"], float(row["probability"])) for row in csv.DictReader(file)]
    assert rows == [(each["bindings"]["X"], each["probability"]) for each in listed]


def test_infer_runs_sparql_over_what_is_derived(run, tmp_path):
    (tmp_path / "r.pl").write_text(
        "elder(X, Y) :- parent(X, Y). 0.5 :: elder(X, Y) :- likes(X, Y)."
    )
    command = "infer family.tsv --rules r.pl --query 'SELECT (COUNT(*) AS ?n) { ?x :elder ?y }'"
    parents = sum(row[1] == "parent" for row in family_rows(families=4))
    assert run(f"{command} --json")["answers"] == [{"values": {"n": parents}, "truth": 1}]
    assert run(command).endswith(f"n = {parents}\n")
    assert run("infer family.tsv --query 'ASK { :p0 :parent :p1 }'").endswith("no\n")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"{ASK} -o family.tsv", "one of the inputs"),
        (f"{ASK} -o out.ttl", ".tsv or .csv"),
        (f"{ASK} --beam 0", "--beam"),
        (f"{ASK} --min-probability 2", "between 0 and 1"),
        ("infer family.tsv --query 'ASK {}' --why", "ask --why"),
        ("infer family.tsv --query 'SELECT * { SERVICE <urn:x> {} }'", "SERVICE would reach"),
        ("infer family.tsv --query 'SELECT * { ?x no:p ?y }'", "prefix no: is unknown"),
    ],
)
def test_mistakes_name_their_cure(run, command, message):
    assert message in run(command, 2)


def test_only_an_ask_query_says_yes_or_no(run):
    select = "infer family.tsv --query 'SELECT ?y { :p0 :parent ?x FILTER(?x = %s) }'"
    assert run(select % ":p0_0").endswith("(no variable has a value)\n")
    assert run(select % ":p0").endswith("No answers.\n")


def test_table_without_answers_has_its_columns(run, tmp_path):
    run("ask family.tsv --query 'parent(X, Y), X = Y' --min-probability 1 -o out.csv")
    assert (tmp_path / "out.csv").read_text().split() == ["X,Y,probability,predicted"]


def test_doubt_from_a_negated_triple_is_shown(run):
    text = run("ask family.tsv --query 'parent(p0_0, X), \\+ grandparent(p0, X)'")
    assert "X = p0_0_0  not grandparent(p0, p0_0_0)" in text
