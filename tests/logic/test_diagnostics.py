"""What people get wrong: each mistake gives the answer that they meant, a warning or an error."""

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
        (GRAPH, "born(X, D), D < 1970", "compares a date with no zone with a number"),
        (TABLE, "height(X, 1.8)", "Did you mean '1.80'"),
    ],
)
def test_value_that_cannot_fit_is_warned_of(kg, body, message):
    with pytest.warns(UserWarning, match=message):
        assert Rules().infer(kg).query(body) == []
    with pytest.warns(UserWarning, match=f"line 1, .*{message}"):
        Rules.parse(f"p(X) :- {body}.").infer(kg)


def test_answers_and_witnesses_are_the_terms_of_the_graph():
    facts = Rules.parse(":- parent(X, Y), Y = bo, Z = X, Z \\= Y.").infer(GRAPH)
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
        (":- table far(_, first).", "one min or max"),
        ("120\t60\t0.5\tgrand(X,Y) <= parent(X,A), parent(A,Y)", "AnyBURL's spelling"),
        (".decl edge(x: number, y: number)", "Souffl\u00e9's spelling"),
        (":- use_module(library(lists)).", "directives"),
        ("rules/family.pl", "Rules.load"),
        ("family.pl", "Rules.load"),
        ("ex:ann a ex:Person .", "This is Turtle"),
        ("0,5 :: p.", "decimal point"),
        ("p :- born(_, D), D < 2020-01-01.", "date is quoted"),
        (":- dynamic parent/2.", "directives"),
        ('p("1"^^integer).', "column 8: the datatype 'integer' needs a prefix"),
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
        (lambda: Rules([Rule(Atom("\x001"))]).infer(GRAPH), "begins with a NUL"),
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


def test_entity_written_as_a_variable_in_a_query_is_warned_of():
    with pytest.warns(UserWarning, match="Ann is a variable"):
        Rules().infer(GRAPH).query("parent(Ann, X)")


def test_short_id_written_as_a_variable_is_warned_of():
    with pytest.warns(UserWarning, match="Q5 is a variable"):
        Rules().infer(KnowledgeGraph.from_triples([("Q5", "in", "Q7")])).query("in(Q5, X)")


def test_undeclared_prefix_in_a_head_is_warned_of_unless_the_graph_spells_names_so():
    rules = Rules.parse("my:kid(Y, X) :- parent(X, Y).")
    with pytest.warns(UserWarning, match="'my:' is not declared"):
        rules.infer(GRAPH)
    with warnings.catch_warnings(action="error"):
        facts = rules.infer(KnowledgeGraph.from_triples([("ann", "my:parent", "bo")]))
    assert facts.truth("bo", "my:kid", "ann") == 1


def test_both_spellings_of_type_give_members():
    kg = KnowledgeGraph.from_triples([("rex", "rdf:type", "dog"), ("bo", "a", "dog")])
    facts = Rules.parse("pet(X) :- dog(X).").infer(kg)
    assert facts.query("pet(X)") == [{"X": "bo"}, {"X": "rex"}]
    assert facts.proof("bo", "pet").given() == [("bo", "a", "dog")]


def test_variable_used_once_gets_prologs_warning():
    with pytest.warns(UserWarning, match=r"line 1, .*Singleton variables: \[Child,Chld\]"):
        Rules.parse("gp(X, Z) :- parent(X, Child), parent(Chld, Z).").infer(GRAPH)
    with warnings.catch_warnings(action="error"):
        Rules.parse("p(X) :- parent(X, _Child). :- parent(X, X).").infer(GRAPH)


def test_name_that_is_a_local_name_and_another_entitys_label_is_ambiguous():
    label = "http://www.w3.org/2000/01/rdf-schema#label"
    rows = [(EX + "Paris", label, Literal("Paris, Texas")), (EX + "Q90", label, Literal("Paris"))]
    kg = KnowledgeGraph.from_triples([*rows, (EX + "ann", EX + "lives", EX + "Q90")])
    with pytest.raises(InputError, match=r"'Paris' is ambiguous: .*Paris.*Q90"):
        Rules.parse("p(X) :- lives(X, 'Paris').").infer(kg)


def test_relation_that_is_only_declared_may_be_called_by_its_label():
    label = "http://www.w3.org/2000/01/rdf-schema#label"
    rows = [(EX + "R1", label, Literal("part of")), (EX + "R2", label, Literal("has part"))]
    kg = KnowledgeGraph.from_triples([*rows, (EX + "wheel", EX + "R1", EX + "car")])
    facts = Rules.parse("'has part'(X, Y) :- 'part of'(Y, X).").infer(kg)
    assert facts.relations[-1] == EX + "R2"
    assert facts.truth("car", "has part", "wheel") == 1


def test_souffles_lower_case_variables_are_named():
    with pytest.raises(InputError, match=r"Souffl\u00e9 .* write X"):
        Rules.parse("grand(x, z) :- parent(x, y), parent(y, z).").infer(GRAPH)


def test_class_under_another_relation_names_that_relation():
    kg = KnowledgeGraph.from_triples([("rex", "is a", "Dog")])
    with pytest.raises(InputError, match=re.escape("write 'is a'(X, 'Dog').")):
        Rules.parse("pet(X) :- Dog(X).").infer(kg)


def test_axiom_that_is_left_out_stays_inside_its_comment():
    rules = Rules.from_ontology(KnowledgeGraph.from_triples([("a", "owl:x\np(a).\x1b", "b")]))
    assert str(rules) == r"% Left out: 1 x owl:x\np(a).\x1b"


def test_violation_shows_its_constraint_and_witnesses():
    facts = Rules.parse(":- born(X, _).").infer(TABLE)
    assert repr(facts.violations) == "[<Violation of `:- born(X, _).` by {'X': 'ann'}>]"
