"""Each command says what a name such as ``Q1`` stands for."""

from pathlib import Path

import pytest

from graphattn.cli import main

GRAPH = r"""
@prefix : <http://example.org/> .
@prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:P1 rdfs:label "born in" . :Q1 rdfs:label "Ann" . :Q2 rdfs:label "Wien"@de, "Vienna"@en .
:Q3 rdfs:label "Bo\u001B[2J" . :rome rdfs:label "Rome" .
:Q1 :P1 :Q2 . :Q3 :P1 :rome .
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("g.ttl").write_text(GRAPH)

    def run(*arguments):
        assert main(arguments) == 0
        return capsys.readouterr().out

    return run


def test_info_gives_a_relations_label(run):
    assert "2  P1 (born in)\n" in run("info", "g.ttl")


@pytest.mark.parametrize(
    ("rules", "arguments", "labels"),
    [
        ("", ["--query", "home(X, 'Vienna')"], ["Q1  Ann"]),
        ("", ["--query", "home('Ann', X)", "--why"], ["Q2  Vienna", "Q1  Ann", "P1  born in"]),
        ("", ["--query", "home('Q3', X)"], []),
        (":- home(X, rome).", [], [r"Q3  'Bo\x1b[2J'", "P1  born in"]),
    ],
)
def test_infer_lists_the_labels_of_what_it_printed(run, rules, arguments, labels):
    Path("r.pl").write_text(f"home(X, Y) :- 'born in'(X, Y).\n{rules}")
    _, _, table = run("infer", "g.ttl", "--rules", "r.pl", *arguments).partition("\nLabels\n")
    assert [line.strip() for line in table.splitlines()] == labels


def test_classify_gives_an_entitys_label(run):
    rows = (f":p{n} :P1 :{['Q2', 'rome'][n % 2]} ." for n in range(4))
    Path("g.ttl").write_text(GRAPH + "\n".join(rows))
    Path("labels.csv").write_text("p0,north\np1,south\np2,north\np3,south\n")
    assert "Q1 (Ann)  north  by " in run("classify", "g.ttl", "--labels", "labels.csv")
