import itertools
import math
import random
from functools import cache

import pytest

from graphattn import InputError, KnowledgeGraph, Rules, to_frame
from graphattn.reasoning import LinkPredictor
from graphattn.reasoning.questions import asking
from graphattn.reasoning.questions.asking import WideQuestion
from tests.reasoning.families import family_rows

MISSING = {("p0", "grandparent", "p0_0_0"), ("p1_0", "parent", "p1_0_0")}
ROWS = [row for row in family_rows(families=4) if row not in MISSING]
WIDE = 10_000  # A beam that leaves nothing out.


@cache
def calibrated():
    return LinkPredictor.pretrained(KnowledgeGraph.from_triples(ROWS))


@cache
def with_rules(rules):
    """Where it can, it borrows the one calibration, which is all that takes time."""
    model = LinkPredictor.pretrained(calibrated().graph, rules=Rules.parse(rules))
    own = calibrated()._estimator.calibrator
    if len(model._model.relations) == len(calibrated()._model.relations):
        model._calibrator = own
    return model


@cache
def scores():
    kg = calibrated().graph
    triples = list(itertools.product(kg.entities, kg.relations, kg.entities))
    return dict(zip(triples, calibrated().score(triples), strict=True))


def by_name(found, name="X"):
    return {each.bindings[name]: each.probability for each in found}


def test_missing_triple_gives_a_predicted_answer_after_the_certain_ones():
    found = calibrated().ask("parent(_G, p0_0), grandparent(_G, X)", None)
    stated = {tail for head, relation, tail in ROWS if (head, relation) == ("p0", "grandparent")}
    certain, first = found[: len(stated)], found[len(stated)]
    assert by_name(certain) == dict.fromkeys(stated, 1)
    assert not any(each.predicted for each in certain)
    assert first.bindings == {"X": "p0_0_0"}
    (triple,) = first.predicted
    assert triple == ("p0", "grandparent", "p0_0_0", pytest.approx(scores()[triple[:3]], rel=1e-3))
    assert 1 > first.probability >= triple.probability > 0.2
    assert [proof.fact.predicate for proof in first.proofs] == ["parent", "grandparent"]


@pytest.mark.parametrize("seed", range(8))
def test_probabilities_are_those_of_independent_triples(seed):
    """The reference is the formula for each shape, over the score of every possible triple."""
    rng, p, entities = random.Random(seed), scores(), calibrated().graph.entities
    a, r, middle = rng.choice(ROWS)
    b, s, _ = rng.choice([row for row in ROWS if row[2] == middle and row[1] != r] or [ROWS[0]])
    t = rng.choice([each for each in calibrated().graph.relations if each != r])
    shapes = {
        f"{r}({a}, _Y), {t}(_Y, X)": lambda x: (
            1 - math.prod(1 - p[a, r, y] * p[y, t, x] for y in entities)
        ),
        f"{r}({a}, X), {r}({a}, X)": lambda x: p[a, r, x],
        f"{t}(X, _{'Y' * (seed % 2)})": lambda x: 1 - math.prod(1 - p[x, t, y] for y in entities),
        f"{r}({a}, X), {s}({b}, X)": lambda x: p[a, r, x] * p[b, s, x],
        f"{r}({a}, X) ; {s}({b}, X)": lambda x: 1 - (1 - p[a, r, x]) * (1 - p[b, s, x]),
        f"{r}({a}, X), \\+ {t}(X, {a})": lambda x: p[a, r, x] * (1 - p[x, t, a]),
        f"{r}({a}, X), {t}(X, {a})": lambda x: p[a, r, x] * p[x, t, a],
    }
    for text, formula in shapes.items():
        found = by_name(calibrated().ask(text, None, beam=WIDE))
        # What is negligible from the end that the search comes from is never proposed.
        assert [found.get(x, 0) for x in entities] == pytest.approx(
            list(map(formula, entities)), abs=0.02
        ), text


@pytest.mark.filterwarnings("ignore:The question is wider")
@pytest.mark.parametrize("seed", range(12))
def test_certain_answers_are_those_of_a_plain_join_at_any_beam(seed):
    rng, kg = random.Random(seed), calibrated().graph
    atoms, reached = [], ["X"]
    for _ in range(rng.randint(2, 4)):  # Any connected shape, cycles too.
        ends = [rng.choice(reached), rng.choice(["X", "Y", "_A", "_B", "_C"])]
        reached += ends
        atoms.append((rng.choice(kg.relations), *rng.sample(ends, 2)))
    ways = [{}]
    for relation, one, other in atoms:
        ways = [
            way | {one: h, other: t}
            for way, (h, r, t) in itertools.product(ways, ROWS)
            if (r, way.get(one, h), way.get(other, t)) == (relation, h, t)
            and (one != other or h == t)
        ]
    expected = {frozenset(item for item in way.items() if item[0][0] != "_") for way in ways}
    text = ", ".join(f"{relation}({one}, {other})" for relation, one, other in atoms)
    found = calibrated().ask(text, None, beam=rng.choice([1, 16]))
    assert {frozenset(each.bindings.items()) for each in found[: len(expected)]} == expected
    for each in found[len(expected) :]:
        assert 1 > each.probability >= 0.99 * math.prod(t.probability for t in each.predicted)
        assert each.predicted
        assert {*ROWS}.isdisjoint(triple[:3] for triple in each.predicted)
    probabilities = [each.probability for each in found]
    assert probabilities == sorted(probabilities, reverse=True)


def test_answers_do_not_depend_on_earlier_questions():
    text = "parent(p1, _C), parent(_C, X)"
    calibrated().ask("parent(X, Y)", beam=WIDE)
    fresh = by_name(with_rules("").ask(text, 8))
    assert by_name(calibrated().ask(text, 8)) == pytest.approx(fresh, rel=1e-3)


def test_search_goes_through_recursive_rules():
    model = with_rules("above(X, Y) :- parent(X, Y). above(X, Z) :- parent(X, Y), above(Y, Z).")
    first = next(each for each in model.ask("above(p1, X)", None) if each.predicted)
    assert first.bindings == {"X": "p1_0_0"}
    assert [triple[:3] for triple in first.predicted] == [("p1_0", "parent", "p1_0_0")]


@pytest.mark.parametrize(
    "text",
    ["aggregate_all(count, parent(p1_0, _), N)", "size(p1_0, N)", "parent(p1, _), size(p1_0, N)"],
)
def test_aggregate_counts_no_predicted_triple(text):
    rules = (
        "kid(X, Y) :- parent(X, Y). size(X, N) :- child(X, _), aggregate_all(count, kid(X, _), N)."
    )
    count = sum(row[:2] == ("p1_0", "parent") for row in ROWS)
    assert by_name(with_rules(rules).ask(text, None), "N") == {count: 1}


def test_rule_whose_caller_binds_a_variable():
    found = with_rules("0.5 :: lucky(_). :- parent(X, X), lucky(X).").ask(
        "grandparent(p0, X), lucky(X)", None
    )
    assert by_name(found)["p0_0_1"] == 0.5
    assert by_name(found)["p0_0_0"] == pytest.approx(scores()[min(MISSING)] / 2, rel=1e-3)


def test_no_answer_rests_on_a_triple_that_breaks_a_constraint():
    text = "grandparent(p0, X)"
    assert by_name(with_rules(":- parent(X, X).").ask(text, None))["p0_0_0"] > 0.2
    assert "p0_0_0" not in by_name(with_rules(":- grandparent(_, p0_0_0).").ask(text, None))


def test_rejected_triple_is_not_predicted():
    kg = calibrated().graph
    ids = [kg.entities.index("p0"), kg.relations.index("grandparent"), kg.entities.index("p0_0_0")]
    model = calibrated().add(KnowledgeGraph(kg.entities, kg.relations, [], false_triples=[ids]))
    assert "p0_0_0" not in by_name(model.ask("grandparent(p0, X)", None))


def test_weighted_rule_is_not_counted_twice():
    model = with_rules("0.2 :: grandparent(X, Z) :- parent(X, Y), child(Z, Y), Z = p0_0_0, X = p0.")
    (answer,) = model.ask("grandparent(p0, p0_0_0)")
    (score,) = model.score([("p0", "grandparent", "p0_0_0")])
    assert answer.probability == pytest.approx(score, abs=0.005)
    assert score > 0.2


def test_triple_and_its_inverse_are_one_event():
    both = {("p2_0", "parent", "p2_0_0"), ("p2_0_0", "child", "p2_0")}
    kg = KnowledgeGraph.from_triples(row for row in ROWS if row not in both)
    rules = Rules.parse("parent(X, Y) :- child(Y, X). child(X, Y) :- parent(Y, X).")
    model = LinkPredictor.pretrained(kg, rules=rules)
    model._calibrator = calibrated()._estimator.calibrator
    (answer,), (score,) = model.ask("parent(p2_0, p2_0_0)"), model.score([min(both)])
    assert 0.05 < score < 0.95
    assert answer.probability == pytest.approx(score, abs=0.005)


def test_classes_literals_and_the_ontology(tmp_path):
    people = "".join(
        f":k{i} a :Kid ; :age {i} ; :attends :s{i % 2} ; :livesIn :t{i % 2} .\n" for i in range(12)
    )
    (path := tmp_path / "kids.ttl").write_text(
        "@prefix : <http://x.org/> . @prefix owl: <http://www.w3.org/2002/07/owl#> .\n"
        ":Kid <http://www.w3.org/2000/01/rdf-schema#subClassOf> :Person .\n"
        f":livesIn a owl:FunctionalProperty .\n{people}:new :age 11 ; :attends :s1 .\n"
    )
    model = LinkPredictor.pretrained(path)
    found = model.ask("'Person'(X), livesIn(X, t1), age(X, A), A > 9")
    assert [each.bindings for each in found] == [
        {"X": "http://x.org/k11", "A": 11},
        {"X": "http://x.org/new", "A": 11},
    ]  # k10 lives elsewhere, and can have no second home.
    assert [len(each.predicted) for each in found] == [0, 2]
    sparql = model.ask("SELECT ?X ?A { ?X a :Person ; :livesIn :t1 ; :age ?A FILTER(?A > 9) }")
    assert by_name(sparql) == pytest.approx(by_name(found))


def test_wide_question_says_so_and_keeps_its_certain_answers(monkeypatch):
    stated = sum(row[1] == "likes" for row in ROWS)
    with pytest.warns(WideQuestion, match="from 2 entities"):
        found = calibrated().ask("likes(X, Y)", None, beam=2)
    assert sum(each.probability == 1 for each in found) == stated
    monkeypatch.setattr(asking, "MAX_FACTS", 5)
    with pytest.warns(WideQuestion, match="use none"):
        assert [each.probability for each in calibrated().ask("likes(X, Y)", None)] == [1] * stated


def test_top_min_probability_and_frame():
    found = calibrated().ask("grandparent(p0, X)", None)
    assert calibrated().ask("grandparent(p0, X)", 2) == found[:2]
    likely = calibrated().ask("grandparent(p0, X)", None, min_probability=0.2)
    assert likely == [each for each in found if each.probability >= 0.2] != found
    assert list(to_frame(likely).columns) == ["X", "probability", "predicted"]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("parnet(p0, X)", {}, "Did you mean 'parent'"),
        ("parent(nobody, X)", {}, "nobody"),
        ("\\+ parent(p0, X)", {}, "unsafe"),
        (None, {}, "Expected text"),
        ("parent(p0, X)", {"top": 0}, "top"),
        ("parent(p0, X)", {"beam": 0}, "beam"),
        ("parent(p0, X)", {"min_probability": 2}, "between 0 and 1"),
        ("SELECT ?x ?y { {?x :parent ?y} UNION {?x :likes []} }", {}, r"\?y is selected"),
    ],
)
def test_mistake_is_told_before_calibrating(query, options, message):
    model = LinkPredictor.pretrained(calibrated().graph)
    with pytest.raises(InputError, match=message):
        model.ask(query, **options)
    assert model._calibrator is None
