"""What people get wrong: each slip gives the answer that they meant, a warning or an error."""

import random
import re
import warnings

import pytest
import torch

from graphattn import InputError, KnowledgeGraph, RuleLayer, Rules
from graphattn.kg import Literal
from graphattn.logic import Atom, Rule

EX = "http://example.org/"
XSD = "http://www.w3.org/2001/XMLSchema#"
GRAPH = KnowledgeGraph.from_triples(
    [
        (EX + "ann", EX + "parent", EX + "bo"),
        (EX + "ann", EX + "likes", EX + "Caf%C3%A9"),
        (EX + "ann", "http://www.w3.org/2000/01/rdf-schema#label", Literal("Ann")),
        (EX + "bo", "http://www.w3.org/2000/01/rdf-schema#label", Literal("Bo")),
        (EX + "ann", EX + "nick", Literal("Annie", language="en")),
        (EX + "ann", EX + "born", Literal("1950-02-01", XSD + "date")),
        (EX + "bo", EX + "born", Literal("1980-02-01", XSD + "date")),
        (EX + "bo", EX + "age", Literal("40.5", XSD + "decimal")),
        (EX + "ann", EX + "ok", Literal("1", XSD + "boolean")),
        (EX + "bo", EX + "ok", Literal("true", XSD + "boolean")),
    ],
    prefixes={"ex": EX},
)
TABLE = KnowledgeGraph.from_triples([("ann", "born", "1950-02-01"), ("ann", "height", "1.80")])


@pytest.mark.parametrize(
    ("kg", "body", "expected"),
    [
        (GRAPH, "born(X, D), D < '1970-01-01'", ["ann"]),
        (TABLE, 'born(X, D), D < "1970-01-01"^^xsd:date', ["ann"]),
        (GRAPH, "label(X, N), N \\= 'Ann'", ["bo"]),
        (GRAPH, "label(X, N), 'Ann' = N", ["ann"]),
        (GRAPH, 'parent(X, "Bo")', ["ann"]),
        (GRAPH, "ok(X, true)", ["ann", "bo"]),
        (GRAPH, "likes(X, ex:Caf%C3%A9)", ["ann"]),
    ],
)
def test_other_spelling_gives_what_was_meant(kg, body, expected):
    facts = Rules.parse(f"p(X) :- {body}.").infer(kg)
    for query in (body, "p(X)"):
        assert [answer["X"].removeprefix(EX) for answer in facts.query(query)] == expected


@pytest.mark.parametrize(
    ("kg", "body", "message"),
    [
        (GRAPH, 'nick(X, "Annie")', 'has "Annie"@en, which is not "Annie"'),
        (GRAPH, 'born(X, "1950-02-01")', r'has "1950-02-01"\^\^xsd:date'),
        (GRAPH, 'age(X, "40.5")', "has 40.5,"),
        (GRAPH, "born(X, D), D < 1970", "compares a number with text"),
        (TABLE, "height(X, 1.8)", "Did you mean '1.80'"),
    ],
)
def test_value_that_cannot_fit_is_warned_of(kg, body, message):
    with pytest.warns(UserWarning, match=message):
        assert Rules().infer(kg).query(body) == []
    with pytest.warns(UserWarning, match=f"line 1, .*{message}"):
        Rules.parse(f"p(X) :- {body}.").infer(kg)


def test_problog_directive_is_warned_of():
    with pytest.warns(UserWarning, match="not ProbLog's directive"):
        Rules.parse("p. evidence(p, true).").infer(GRAPH)


def test_answers_and_witnesses_are_the_terms_of_the_graph():
    facts = Rules.parse(":- parent(X, Y), Y = bo, Z = X.").infer(GRAPH)
    assert facts.violations[0].witnesses == {"X": EX + "ann", "Y": EX + "bo", "Z": EX + "ann"}
    assert facts.query("label(ann, N), N = 'Ann'") == [{"N": Literal("Ann")}]
    assert str(facts.query("age(X, A)")[0]) == "X = bo, A = 40.5"


def test_unknown_wide_predicate_is_empty_when_not_strict():
    facts = Rules().infer(GRAPH, strict=False)
    assert facts.query("parent(X, Y), wide(X, Y, X)") == []
    assert len(facts.query("parent(X, Y), \\+ wide(X, Y, X)")) == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("PREFIX ex: <http://e/>", "declared as '@prefix"),
        ("query(parent(ann, X)).", "directives"),
        ("rules/family.pl", "Rules.load"),
        ("family.pl", "Rules.load"),
        ("ex:ann a ex:Person .", "This is Turtle"),
        ("0,5 :: p.", "decimal point"),
        ("p :- born(_, D), D < 2020-01-01.", "date is quoted"),
        ("p :- age(_, A), \\+ A > 50.", "opposite test"),
        ("p(a)?", r"expected ':-' or '\.', but"),
    ],
)
def test_habit_from_another_language_is_explained(text, message):
    with pytest.raises(InputError, match=message):
        Rules.parse(text)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Atom("p", "ann"), "with its comma"),
        (lambda: Atom("p", (3,)), "Literal.of"),
        (lambda: Rule("p :- q."), "Rules.parse"),
        (lambda: Rule(Atom("p"), Atom("q")), "tuple of conditions"),
        (lambda: Rules().infer(GRAPH, max_size=None), "max_size is None"),
        (lambda: Rules().infer(GRAPH, min_truth="0.5"), "min_truth is '0.5'"),
        (lambda: Rules().infer(GRAPH).truth("ann", None, "bo"), "is text"),
        (lambda: RuleLayer("p(X) :- q(X).", None, {"p", "q"}, ["p"]), "list of names"),
        (lambda: RuleLayer("p(X) :- parent(X, _).", GRAPH, ["parent"], ["p"]), "soft_triples"),
    ],
)
def test_wrong_kind_of_argument_is_explained(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_pairs_may_be_a_list():
    layer = RuleLayer("0.5 :: child(Y, X) :- parent(X, Y).", GRAPH, relations=["child"])
    ann, bo = map(GRAPH.entities.index, ("ann", "bo"))
    assert torch.equal(layer.relation_truth("child", [[bo], [ann]]), torch.tensor([0.5]))


def test_damaged_rules_give_a_result_or_an_input_error():
    text = """@prefix e: <http://example.org/> . 0.9::up(X,Z):-e:parent(X,Y),up(Y,Z),X\\=Z.
        t(_)::old(X):-age(X,A),A>40,\\+parent(X,_). :-nick(X,"Annie"@en),label(X,N),N='Ann'."""
    tokens = re.findall(r"\w+|:-|::|\\.|.", text)
    spare = [*tokens, "^^", "1e999", "not ", "\0", "/*", "%", "\n", "true", "rdf:type", "''"]
    rng, accepted = random.Random(0), 0
    for _ in range(300):
        damaged, place = list(tokens), rng.randrange(len(tokens))
        damaged[place : place + rng.randint(0, 1)] = rng.sample(spare, rng.randint(0, 1))
        try:
            rules = Rules.parse("".join(damaged))
            with warnings.catch_warnings(action="ignore"):
                rules.infer(GRAPH, strict=False)
        except InputError:
            continue
        accepted += 1
        assert Rules.parse(str(rules)) == rules
    assert 50 < accepted < 250
