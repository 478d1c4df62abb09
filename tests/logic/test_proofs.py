import math

import pytest

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.logic import Atom
from tests.logic.programs import IGNORE_SINGLETONS, random_program, stated

pytestmark = IGNORE_SINGLETONS


def test_proof_is_a_tree_down_to_given_facts():
    rows = [("ann", "parent", "bo"), ("bo", "parent", "cy"), ("cy", "age", 9)]
    rules = Rules.parse(r"""
        0.2 :: away(cy).
        above(X, Y) :- parent(X, Y).
        above(X, Z) :- parent(X, Y), above(Y, Z).
        0.5 :: sits(X) :- above(X, Y), age(Y, A), A < 10, \+ away(Y), \+ parent(_, X).
    """)
    proof = rules.infer(KnowledgeGraph.from_triples(rows)).proof("ann", "sits")
    assert str(proof).splitlines() == [
        f"sits(ann)  [truth 0.4, by {rules[3]}]",
        "|- above(ann, cy)  [by above(X, Z) :- parent(X, Y), above(Y, Z).]",
        "|  |- parent(ann, bo)  [given]",
        "|  `- above(bo, cy)  [by above(X, Y) :- parent(X, Y).]",
        "|     `- parent(bo, cy)  [given]",
        "|- age(cy, 9)  [given]",
        "|- 9 < 10",
        "|- \\+ away(cy)  [truth 0.8]",
        "`- \\+ parent(_, ann)  [not known]",
    ]
    assert (proof.fact, proof.rule, proof.truth) == (Atom("sits", ("ann",)), rules[3], 0.4)
    assert [statement[:2] for statement in proof.given()] == [row[:2] for row in rows]


def test_the_better_proof_wins_even_when_found_later():
    kg = KnowledgeGraph.from_triples([("a", "path", "c"), ("a", "road", "b"), ("b", "road", "c")])
    rules = Rules.parse("""
        0.1 :: trip(X, Y) :- path(X, Y).
        0.9 :: trip(X, Y) :- road(X, Y).
        trip(X, Z) :- trip(X, Y), trip(Y, Z).
    """)
    proof = rules.infer(kg, semiring="max-product").proof("a", "trip", "c")
    assert proof.truth == pytest.approx(0.81)
    assert proof.given() == [("a", "road", "b"), ("b", "road", "c")]


@pytest.mark.parametrize("seed", range(10))
def test_each_step_of_a_proof_follows_from_its_rule(seed):
    kg, rules = random_program(seed, weighted=True)
    facts = rules.infer(kg, semiring="max-product")
    queries = ("p(X, Y)", "r(X, Y)", "w(X)", "edge(X, Y)")
    pending = [answer.proofs[0] for query in queries for answer in facts.query(query)]
    assert pending
    while pending:
        proof = pending.pop()
        pending += proof.premises
        if proof.rule is None:
            assert (proof.fact.predicate, *proof.fact.terms) in stated(kg)
            continue
        atoms = [atom for atom in proof.rule.atoms() if not atom.negated]
        values = {}
        for atom, step in zip(atoms, [proof, *proof.premises], strict=True):
            assert atom.signature == step.fact.signature
            for term, value in zip(atom.terms, step.fact.terms, strict=True):
                if getattr(term, "name", "") != "_":
                    assert value == (
                        term if isinstance(term, str) else values.setdefault(term, value)
                    )
        assert proof.truth <= proof.rule.weight * math.prod(p.truth for p in proof.premises) + 1e-12


def test_deep_proof_needs_no_recursion_and_stays_linear():
    length = 3000
    kg = KnowledgeGraph.from_triples((f"n{i}", "next", f"n{i + 1}") for i in range(length))
    proof = (
        Rules.parse("far(n0). far(Y) :- next(X, Y), far(X).").infer(kg).proof(f"n{length}", "far")
    )
    text = str(proof)
    assert text.count("[given]") == len(proof.given()) == length
    assert max(map(len, text.splitlines())) < 120


def test_shared_part_is_shown_once():
    kg = KnowledgeGraph.from_triples((f"n{i}", "next", f"n{i + 1}") for i in range(60))
    rules = Rules.parse("far(n0). far(Y) :- next(X, Y), far(X), far(X).")
    text = str(rules.infer(kg).proof("n60", "far"))
    assert text.count("[given]") == 60


def test_what_does_not_hold_has_no_proof():
    facts = Rules().infer(KnowledgeGraph.from_triples([("ann", "parent", "bo")]))
    assert str(facts.proof("ann", "parent", "bo")) == "parent(ann, bo)  [given]"
    with pytest.raises(InputError, match=r"parent\(bo, ann\) has no proof"):
        facts.proof("bo", "parent", "ann")
