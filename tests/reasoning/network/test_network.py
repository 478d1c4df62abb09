from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn.ops import graph_attention, last_path
from graphattn.reasoning.graph.index import Graph, both_ways
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.network import attention
from graphattn.reasoning.network.frontier import Frontier
from graphattn.reasoning.network.pretrained import WEIGHTS, pretrained_network
from graphattn.reasoning.training.pretraining import GRAPHS
from tests.reasoning.families import random_graph


def loss_and_gradients(model, compute):
    loss = compute()
    return loss, torch.autograd.grad(loss, list(model.parameters()), materialize_grads=True)


@pytest.fixture
def case():
    truth = random_graph(0, entities=400, triples=500)
    visible = Statistics(truth.with_triples(truth.triples[8:]))
    return pretrained_network(3), visible, both_ways(truth.triples[:8], 3), truth


@settings(max_examples=20)
@given(st.integers(0, 99))
def test_frontier_with_room_is_a_breadth_first_search(seed):
    graph = random_graph(seed, entities=30)
    frontier, reached = Frontier(graph, np.array([0, 5, 0]), 999, 999), [{0}, {5}, {0}]
    for _ in range(3):
        hop = frontier.advance(np.zeros(len(frontier.query)))
        edges = [
            (b, h, r, t)
            for h, r, t in both_ways(graph.triples, 3).tolist()
            for b in range(3)
            if h in reached[b]
        ]
        sender, node = hop.edge_index[:, : len(hop.edges)]
        relation = hop.relation[: len(hop.edges)]
        taken = (
            frontier.query[node],
            frontier.entity[hop.senders[sender]],
            relation,
            frontier.entity[node],
        )
        assert sorted(map(tuple, np.transpose(taken).tolist())) == sorted(edges)
        for b, _, _, t in edges:
            reached[b].add(t)
        assert len(frontier.query) == sum(map(len, reached))


def test_frontier_out_of_room_follows_the_most_promising_node():
    graph = Graph(np.array([[0, 0, 1], [0, 0, 2], [1, 0, 3], [2, 0, 4]]), 5, 1)
    frontier = Frontier(graph, np.array([0]), max_edges=2, max_new=9)
    frontier.advance(np.zeros(1))
    frontier.advance(np.array([-9.0, -5.0, -1.0]))
    assert frontier.entity.tolist() == [0, 1, 2, 4]


def test_a_hub_sends_no_more_than_the_budget():
    star = Graph(np.array([[0, 0, leaf] for leaf in range(1, 101)]), 101, 1)
    assert len(Frontier(star, np.array([0]), 10, 99).advance(np.zeros(1)).edges) == 10


def test_sparse_loss_equals_the_dense_cross_entropy(case):
    model, graph, queries, truth = case

    def dense():
        others = torch.zeros(len(queries), 400, dtype=torch.bool)
        others[truth.answers(queries)] = True
        others[np.arange(len(queries)), queries[:, 2]] = False
        candidates, values = model(graph, queries)
        scores = values[candidates.dense(np.arange(len(values)))].masked_fill(others, -torch.inf)
        return F.cross_entropy(scores, torch.from_numpy(queries[:, 2]))

    sparse = loss_and_gradients(model, lambda: model(graph, queries).loss(queries, truth))
    torch.testing.assert_close(sparse, loss_and_gradients(model, dense), atol=1e-4, rtol=1e-3)


def test_fused_network_equals_the_reference(case, monkeypatch):
    model, graph, queries, truth = case
    fused = loss_and_gradients(model, lambda: model(graph, queries).loss(queries, truth))
    assert last_path().backend == "cpu"
    plainly = partial(graph_attention, backend="reference")
    monkeypatch.setattr(attention, "graph_attention", plainly)
    plain = loss_and_gradients(model, lambda: model(graph, queries).loss(queries, truth))
    torch.testing.assert_close(fused, plain, atol=1e-4, rtol=1e-3)


def test_a_querys_scores_do_not_depend_on_its_batch(case):
    model, graph, queries, _ = case
    alone = np.concatenate([model(graph, query[None]).dense() for query in queries])
    torch.testing.assert_close(model(graph, queries).dense(), alone, atol=1e-4, rtol=1e-3)


def test_numbering_of_the_relations_changes_no_score():
    graph, order = random_graph(1, entities=30, triples=90), np.array([2, 0, 1])
    renumbered = graph.triples.copy()
    renumbered[:, 1] = order[renumbered[:, 1]]
    first, second = (
        pretrained_network()(Statistics(graph.with_triples(triples)), triples[:9]).dense()
        for triples in (graph.triples, renumbered)
    )
    np.testing.assert_allclose(first, second, atol=1e-3)


def test_training_starts_from_the_pretrained_scores(case):
    model, graph, queries, _ = case
    np.testing.assert_allclose(
        model(graph, queries).dense(), pretrained_network()(graph, queries).dense(), atol=1e-5
    )


def test_work_on_a_query_does_not_grow_with_a_far_part_of_the_graph():
    near, sizes = random_graph(0, entities=300, triples=900).triples, []
    for copies in (1, 20):
        triples = np.concatenate([near + np.array([300, 0, 300]) * n for n in range(copies)])
        steps, statistics = [], Statistics(Graph(triples, 300 * copies, 3))
        candidates, _ = pretrained_network()(statistics, near[:4], steps)
        sizes.append((len(candidates), sum(len(step.hop.edges) for step in steps)))
    assert np.all(np.divide(sizes[1], sizes[0]) < 1.6)


def test_shipped_weights_are_small_and_from_no_graph_that_tests_them():
    assert WEIGHTS.stat().st_size < 10**6
    assert not [name for name, _ in GRAPHS if "_ind" in name or "nell" in name.lower()]
