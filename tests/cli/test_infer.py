import json
import os

import pytest
import rdflib

from graphattn.cli import main

EX = rdflib.Namespace("http://example.org/")
GRAPH = """
@prefix ex: <http://example.org/> .
@prefix owl: <http://www.w3.org/2002/07/owl#> .
ex:parent owl:inverseOf ex:child ; a owl:ReflexiveProperty .
ex:ann ex:parent ex:bo ; ex:age 70 .
ex:bo ex:parent ex:cy ; ex:age 75 .
"""
RULES = """
ex:ancestor(X, Y) :- parent(X, Y).
0.5 :: ancestor(X, Z) :- parent(X, Y), ancestor(Y, Z).
:- parent(X, Y), age(X, A), age(Y, B), A < B.
"""


@pytest.fixture
def infer(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "family.ttl").write_text(GRAPH)
    (tmp_path / "family.pl").write_text(RULES)

    def run(*arguments, status=0):
        assert main(["infer", "family.ttl", *arguments]) == status
        return capsys.readouterr()

    return run


def test_writes_given_and_derived_statements(infer):
    report = json.loads(infer("--rules", "family.pl", "--ontology", "-o", "all.nt", "--json").out)
    written, given = rdflib.Graph().parse("all.nt"), rdflib.Graph().parse("family.ttl")
    (weak,) = written.subjects(rdflib.RDF.object, EX.cy)
    assert written.value(weak, rdflib.URIRef("urn:graphattn:probability")).toPython() == 0.5
    written.remove((weak, None, None))
    assert set(written) == set(given) | {
        (EX.ann, EX.ancestor, EX.bo),
        (EX.bo, EX.ancestor, EX.cy),
        (EX.bo, EX.child, EX.ann),
        (EX.cy, EX.child, EX.bo),
    }
    assert (report["given"], report["derived"]) == (6, 5)
    assert report["left_out"] == {"owl:ReflexiveProperty": 1}
    assert [violation["witnesses"] for violation in report["violations"]] == [
        {"X": str(EX.ann), "Y": str(EX.bo), "A": 70, "B": 75}
    ]


def test_prints_violations_answers_and_proofs(infer):
    out = infer("--rules", "family.pl", "--query", "ancestor(ann, X)", "--why").out
    assert "`- 70 < 75" in out
    assert "X = bo\nancestor(ann, bo)  [by ancestor(X, Y) :- parent(X, Y).]" in out
    assert "X = cy  [truth 0.5]" in out


@pytest.mark.parametrize(("query", "answer"), [("child(bo, ann)", "yes"), ("child(ann, bo)", "no")])
def test_query_without_variables_is_yes_or_no(infer, query, answer):
    assert infer("--ontology", "--query", query).out.splitlines()[-1] == answer


def test_query_needs_no_rules(infer):
    assert infer("--query", "parent(X, Y), age(Y, 75)").out.endswith("\nX = ann, Y = bo\n")


def test_min_truth_leaves_out_weak_facts(infer):
    infer("--rules", "family.pl", "--min-truth", "0.6", "-o", "sure.ttl")
    assert set(rdflib.Graph().parse("sure.ttl").objects(EX.ann, EX.ancestor)) == {EX.bo}


def test_output_never_overwrites_a_context(infer, tmp_path):
    (tmp_path / "ctx.jsonld").write_text(text := '{"@context": {}}')
    flags = "--context", "http://example.org/c=ctx.jsonld", "-o", "ctx.jsonld"
    assert "one of the inputs" in infer(*flags, status=2).err
    assert (tmp_path / "ctx.jsonld").read_text() == text


def test_a_class_that_can_have_no_member_is_reported(infer, tmp_path):
    (tmp_path / "sea.csv").write_text("coral,rdfs:subClassOf,plant\ncoral,owl:disjointWith,plant\n")
    assert "can have no member: coral" in infer("sea.csv", "--ontology").out
    (found,) = json.loads(infer("sea.csv", "--ontology", "--json").out)["unsatisfiable"]
    assert (found["class"], found["truth"]) == ("coral", 1)


def test_only_derived_writes_the_new_statements_alone(infer):
    infer("--ontology", "--only-derived", "-o", "new.nt")
    assert set(rdflib.Graph().parse("new.nt")) == {
        (EX.bo, EX.child, EX.ann),
        (EX.cy, EX.child, EX.bo),
    }


def test_without_rules_files_are_merged_and_converted(infer, tmp_path):
    (tmp_path / "more.nt").write_text(f"<{EX.cy}> <{EX.parent}> <{EX.di}> .")
    infer("more.nt", "-o", "both.jsonld")
    both = rdflib.Graph().parse("family.ttl").parse("more.nt")
    assert set(rdflib.Graph().parse("both.jsonld")) == set(both)
    assert "nothing to do" in infer(status=2).err


def test_axioms_outside_the_profile_qualify_the_absence_of_violations(infer):
    out = infer("--ontology").out
    assert "No violation was found among the axioms within OWL 2 RL" in out
    assert "violations " not in out
    assert "1  owl:ReflexiveProperty" in out


def test_warning_goes_to_stderr(infer, tmp_path):
    (tmp_path / "typo.pl").write_text("kid(X) :- parent(anne, X).")
    streams = infer("--rules", "typo.pl", "--json")
    assert json.loads(streams.out)["derived"] == 0
    assert "warning: typo.pl:1:11: 'anne' is not an entity" in streams.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--only-derived"], "--rules FILE or --ontology"),
        (["--rules", "famly.pl"], "Did you mean 'family.pl'"),
        (["--rules", os.devnull], "holds no rules"),
        (["--rules", "family.ttl"], "family.ttl:4:11: expected"),
        (["--rules", "family.pl", "--max-size", "2"], "max_size=2"),
        (["--rules", "family.pl", "--min-truth", "2"], "between 0 and 1"),
        (["--rules", "family.pl", "--query", "ancestr(X, Y)"], "Did you mean 'ancestor'"),
        (["--rules", "family.pl", "--why"], "--query"),
        (["--rules", "family.pl", "-o", "family.pl"], "gives no format"),
        (["--rules", "family.pl", "-o", "./family.ttl"], "would be lost"),
    ],
)
def test_mistake_exits_with_2_and_writes_nothing(infer, tmp_path, arguments, message):
    streams = infer("-o", "out.nt", *arguments, status=2)
    assert message in streams.err
    assert not streams.out
    assert sorted(path.name for path in tmp_path.iterdir()) == ["family.pl", "family.ttl"]
    assert (tmp_path / "family.ttl").read_text() == GRAPH


def test_a_problog_program_needs_no_graph(tmp_path, capsys):
    path = tmp_path / "wet.pl"
    path.write_text("0.5::rain(a, 1). 0.5::hose. wet :- rain(a, 1); hose. query(wet).")
    path.write_text(path.read_text() + " query(rain(_, _)).")
    for options, wet in (([], 0.75), (["--semiring", "top-k", "-k", "1"], 0.5)):
        assert main(["infer", "--rules", str(path), "--json", *options]) == 0
        report = json.loads(capsys.readouterr().out)
        assert report["probabilities"] == {"wet": wet, "rain(a,1)": 0.5}
        assert report["approximate"] == ["wet"] * bool(options)
    assert main(["infer", "--rules", str(path), *options]) == 0
    assert "wet: 0.5  [approximate]" in capsys.readouterr().out
