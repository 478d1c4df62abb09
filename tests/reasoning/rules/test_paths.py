from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn import InputError, KnowledgeGraph, Rules
from graphattn.datasets.graphs import Splits
from graphattn.kg.names import Names
from graphattn.kg.vocabulary import RDF_TYPE
from graphattn.reasoning import mine
from graphattn.reasoning.graph.index import both_ways
from graphattn.reasoning.graph.statistics import DOUBT
from graphattn.reasoning.rules.mining import Counted, Miner
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.rules.text import as_rule, paths_among
from tests.reasoning.families import family, named, random_graph

RELATIONS = Names(["a", "b", "c"])
BODIES = st.lists(st.integers(0, 5), min_size=1, max_size=4)


def whole(kg):
    """Nothing held out."""
    return Splits(kg, kg.triple_array, *[kg.triple_array[:0]] * 2)


def ends(graph, body, origin):
    edges, paths = both_ways(graph.triples, 3).tolist(), [[origin]]
    for step in body:
        paths = [
            [*p, t] for p in paths for h, r, t in edges if (h, r) == (p[-1], step) and t not in p
        ]
    return {path[-1] for path in paths}


@settings(max_examples=30)
@given(st.integers(0, 99), st.lists(BODIES, min_size=1, max_size=6))
def test_votes_equal_a_plain_search_in_both_directions(seed, bodies):
    graph, weights = random_graph(seed), np.linspace(0.2, 0.9, len(bodies))
    rules = PathRules.of(3, [Counted(1, body, 1, 1) for body in bodies])
    rules = replace(rules, weights=weights)
    expected = np.zeros((12, 12, 4))
    for x in range(12):
        reached = [ends(graph, body, x) for body in bodies]
        for y in range(12):
            fired = sorted(
                (w for w, e in zip(weights, reached, strict=True) if y in e), reverse=True
            )
            expected[x, y] = [*[*fired, 0, 0, 0][:3], sum(fired)]
    for relation, wanted in ((1, expected), (4, expected.swapaxes(0, 1)), (0, 0)):
        votes = np.zeros_like(expected)
        x, y, votes[x, y] = rules.votes(graph, np.array([(x, relation) for x in range(12)]))
        np.testing.assert_allclose(votes, wanted, rtol=1e-5)


@settings(max_examples=30)
@given(BODIES)
def test_path_survives_printing_and_parsing(body):
    (rule,) = Rules.parse(str(as_rule(2, body, 0.5, RELATIONS, loops={1})))
    assert paths_among([rule], RELATIONS) == {(2, *body)}


def test_atoms_of_a_path_may_come_in_any_order():
    (rule,) = Rules.parse("0.5 :: a(P, Q) :- c(Q, M), b(P, M).")
    assert paths_among([rule], RELATIONS) == {(0, 1, 5)}


@pytest.mark.parametrize(
    "body",
    [
        "b(X, Y), c(X, Y)",
        "b(X, Y), c(Y, _)",
        "b(X, Y), c(Y, ann)",
        "b(X, Y), X \\= ann",
        "b(X, Y), X < Y",
        "b(X, Z), b(Z, Y), \\+ c(X, Y)",
        "b(X, Z), c(Y, W)",
        "b(X, Y), c(Y, Z)",
        "helper(X, Y)",
    ],
)
def test_other_rules_are_not_mistaken_for_paths(body):
    (rule,) = Rules.parse(f"0.5 :: a(X, Y) :- {body}.")
    assert not paths_among([rule], RELATIONS)


@settings(max_examples=30)
@given(st.integers(0, 99), st.integers(0, 5), st.integers(0, 11), st.integers(0, 11))
def test_best_rule_with_constants_has_the_counts_of_a_plain_search(seed, relation, head, tail):
    graph = random_graph(seed)
    edges = set(map(tuple, both_ways(graph.triples, 3).tolist()))
    counts = []
    for _, shared, constant in {e for e in edges if e[0] == head} - {(head, relation, tail)}:
        peers = {h for h, r, t in edges if (r, t) == (shared, constant)}
        counts.append((sum((peer, relation, tail) in edges for peer in peers), len(peers)))
    found = [rule for rule, _ in Miner(graph).with_constant(np.array([head, relation, tail]))]
    assert [rule.support / (rule.pairs + DOUBT) for rule in found] == sorted(
        support / (pairs + DOUBT) for support, pairs in counts
    )[-1:]
    assert all((rule.support, rule.pairs) in counts for rule in found)


def test_mining_finds_the_rules_that_made_the_graph():
    mined = {str(each.rule).partition(":: ")[2]: each for each in mine(whole(family()))}
    found = mined["grandparent(X, Y) :- parent(X, A), parent(A, Y), X \\= Y."]
    assert found.support == sum(relation == "grandparent" for _, relation, _ in named(family()))
    assert found.confidence == mined["parent(X, Y) :- child(Y, X)."].confidence == 1


@pytest.mark.parametrize("seed", range(2))
def test_counts_equal_those_of_exact_inference_on_the_written_rules(seed, tmp_path):
    names = ["/film/genre", "born in", "Likes"]
    kg = KnowledgeGraph([f"e{i}" for i in range(12)], names, random_graph(seed).triples)
    mined = mine(whole(kg), min_confidence=0, top=12)
    mined.save(tmp_path / "mined.pl")
    written = Rules.load(tmp_path / "mined.pl")
    assert written == mined.rules
    assert len(written) == 36
    for each, rule in zip(mined, written, strict=True):
        answers = Rules().infer(kg).query(str(rule).partition(":- ")[2])
        pairs = {(answer["X"], rule.head.predicate, answer["Y"]) for answer in answers}
        assert (each.pairs, each.support) == (len(pairs), len(pairs & named(kg)))


def test_rdf_type_is_written_with_its_prefix():
    rows = [(f"e{i}", relation, "c") for i in range(3) for relation in (RDF_TYPE, "in")]
    assert "in(X, Y) :- rdf:type(X, Y)." in str(mine(KnowledgeGraph.from_triples(rows)))


def test_options_bound_what_is_mined():
    mined = list(mine(whole(family()), max_length=2, min_support=30, min_confidence=0.9, top=1))
    assert [each.rule.head.predicate for each in mined] == ["child", "grandparent", "parent"]
    assert [len(list(each.rule.atoms())) for each in mined] == [2, 3, 2]


@pytest.mark.parametrize(
    "option", [dict(max_length=4), dict(min_confidence=2), dict(top=0), dict(seed=-1)]
)
def test_bad_option_is_named(option):
    with pytest.raises(InputError, match=next(iter(option))):
        mine(family(), **option)
