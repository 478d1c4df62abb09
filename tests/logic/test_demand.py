"""``Rules.query`` gives the answers of ``infer``, from less work."""

import random

import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from tests.logic import computing_programs, ontologies, programs

pytestmark = programs.IGNORE_SINGLETONS


def assert_same_answers(rules, kg, arities, seed):
    rng, facts = random.Random(seed), rules.infer(kg)
    for name, arity in arities:
        free = f"{name}({', '.join('ABC'[:arity])})"
        row = rng.choice([list(each.values()) for each in facts.query(free)] or [["ann"] * arity])
        query = (
            f"{name}({', '.join(str(rng.choice(two)) for two in zip(row, 'ABC', strict=False))})"
        )
        found, expected = rules.query(kg, query), facts.query(query)
        truths = [{tuple(a.values()): a.truth for a in each} for each in (found, expected)]
        assert truths[0] == pytest.approx(truths[1]), query
        assert all(
            answer.proofs[0].truth == answer.truth and str(answer.proofs[0]) for answer in found
        )


@pytest.mark.parametrize("seed", range(15))
def test_weighted_programs_with_negation_give_the_answers_of_infer(seed):
    kg, rules = programs.random_program(seed, weighted=True)
    assert_same_answers(rules, kg, [each for each in programs.DERIVED if each[1]], seed)


@pytest.mark.parametrize("seed", range(15))
def test_programs_that_compute_give_the_answers_of_infer(seed):
    kg, rules, _ = computing_programs.computing_program(seed)
    arities = [(name, len(types)) for name, types in computing_programs.DERIVED.items()]
    assert_same_answers(rules, kg, arities, seed)


@pytest.mark.parametrize("seed", range(4))
def test_ontologies_give_the_answers_of_infer(seed):
    kg = KnowledgeGraph.from_rdflib(ontologies.random_ontology(seed, constraints=True))
    rules = Rules.from_ontology(kg)
    facts = rules.infer(kg)
    for query in ("'C1'(X)", "p2(i1, X)", "p3(X, i2)", "rdf(i3, P, X)", "rdf:type(i4, X)"):
        assert rules.query(kg, query) == facts.query(query), query


@pytest.fixture(scope="module")
def chain():
    return KnowledgeGraph.from_triples((f"n{i}", "parent", f"n{i + 1}") for i in range(49_999))


@pytest.mark.parametrize(
    "step", ["parent(X, Y), anc(Y, Z)", "anc(X, Y), parent(Y, Z)", "anc(X, Y), anc(Y, Z)"]
)
def test_point_query_derives_only_what_it_needs(chain, step):
    rules = Rules.parse(f"anc(X, Y) :- parent(X, Y). anc(X, Z) :- {step}.")
    assert rules.query(chain, "anc(n49997, X)", max_size=50) == [{"X": "n49998"}, {"X": "n49999"}]
    assert rules.query(chain, "anc(X, n2)", max_size=50) == [{"X": "n0"}, {"X": "n1"}]


def test_demand_passes_through_negation_aggregates_and_tables(chain):
    rules = Rules.parse(r"""
        :- table far(_, _, min).
        far(X, Y, 1) :- parent(X, Y).
        far(X, Z, D) :- far(X, Y, E), parent(Y, Z), D is E + 1.
        depth(X, D) :- parent(X, _), aggregate_all(max(E), far(X, _, E), D), \+ far(X, n0, _).
    """)
    assert rules.query(chain, "depth(n49996, D)", max_size=500) == [{"D": 3}]


def test_unknown_name_in_a_goal_is_refused(chain):
    with pytest.raises(InputError, match="Did you mean 'parent'"):
        Rules().query(chain, "parnet(n0, X)")
