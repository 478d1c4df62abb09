"""The compiled counts, against sets of triples."""

from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn import KnowledgeGraph
from graphattn.reasoning import LinkPredictor
from graphattn.reasoning.graph import votes
from graphattn.reasoning.graph.index import both_ways
from graphattn.reasoning.graph.statistics import DOUBT, MAX_RELATED, Statistics
from tests.reasoning.families import random_graph


def edges_of(graph):
    return {*map(tuple, both_ways(graph.triples, 3).tolist())}


def paths_from(edges, head):
    """(body, end) for each path of one or two steps that meets no entity twice."""
    for h, first, middle in edges:
        if h == head != middle:
            yield (first,), middle
            ends = ((s, t) for m, s, t in edges if m == middle and t not in (head, middle))
            yield from (((first, second), end) for second, end in ends)


def counted(edges, relation):
    support, paths = Counter(), Counter()
    for head in {h for h, r, _ in edges if r == relation}:
        for body, end in paths_from(edges, head):
            paths[body] += 1
            support[body] += (head, relation, end) in edges and body != (relation,)
    return {body: (count, paths[body]) for body, count in support.items() if count}


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(0, 5))
def test_short_rules_have_the_counts_of_a_plain_search(seed, relation):
    graph = random_graph(seed)
    statistics = Statistics(graph)
    rules = statistics.rules(relation)
    found = {(r,): tuple(counts) for r, counts in enumerate(rules.one_step) if counts[0]}
    firsts = np.repeat(np.arange(6), np.diff(rules.start))
    found |= zip(zip(firsts, rules.second, strict=True), map(tuple, rules.two_steps), strict=True)
    assert found == counted(edges_of(graph), relation)


@settings(max_examples=15)
@given(st.integers(0, 99), st.integers(0, 5), st.integers(0, 11))
def test_an_answer_gets_the_confidence_of_its_best_rule_of_each_kind(seed, relation, head):
    graph, expected = random_graph(seed), np.zeros((12, 4))
    edges, rules = edges_of(graph), counted(edges_of(graph), relation)

    def vote(kind, entity, support, paths):
        expected[entity, kind] = max(expected[entity, kind], support / (paths + DOUBT))

    for body, end in paths_from(edges, head):
        vote(len(body) - 1, end, *rules.get(body, (0, 0)))
    answers = [{t for h, r, t in edges if (h, r) == (each, relation)} for each in range(12)]
    for _, shared, constant in edges:
        group = {h for h, r, t in edges if (r, t) == (shared, constant)}
        peers = [answers[peer] for peer in group - {head} if answers[peer] and head in group]
        for entity in range(12):
            vote(votes.LIKE_HEAD, entity, sum(entity in each for each in peers), len(peers))
        for entity in group if constant != head else ():
            vote(votes.LIKE_ANSWERS, entity, len(group & answers[head]), len(group))
    expected[list(answers[head])] = 0

    entities, given_votes = votes.Voter(Statistics(graph))(head, relation)
    found = np.zeros((12, 4))
    found[entities] = given_votes[:, :8:2]
    assert found == pytest.approx(expected)


def test_graph_with_thousands_of_relations_is_answered_from_bounded_tables():
    rows = [(f"a{i % 300}", f"r{i}", f"a{i * 7 % 299}") for i in range(2000)]
    rows += [(f"a{i}", "owes", f"b{i}") for i in range(20)]
    rows += [(f"b{i}", "lent", f"a{i}") for i in range(1, 20)]
    reasoner = (model := LinkPredictor.pretrained(KnowledgeGraph.from_triples(rows)))._reasoner
    query = model._query(("b0", "lent", "a0"), backwards=False)
    assert next(reasoner.ranked(query))[0] == query[2]
    assert len(reasoner.view.statistics.related(query[1]).relations) == MAX_RELATED
