from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st

from graphattn.ops import graph_attention, last_path
from graphattn.reasoning.attention import network
from graphattn.reasoning.attention.depth import shape_for
from graphattn.reasoning.attention.frontier import Frontier
from graphattn.reasoning.attention.network import PathAttention, Shape
from graphattn.reasoning.graph import Graph, both_ways
from tests.reasoning.families import random_graph


def loss_and_gradients(model, compute):
    loss = compute()
    return loss, torch.autograd.grad(loss, list(model.parameters()))


@pytest.fixture
def case():
    truth = random_graph(0, entities=40, triples=70)
    visible = truth.with_triples(truth.triples[8:])
    return PathAttention(Shape(3, depth=3)).eval(), visible, both_ways(truth.triples[:8], 3), truth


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
        relation = hop.bias_row[: len(hop.edges)] % 7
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


def test_profiles_count_each_entitys_relations():
    graph = random_graph(1, entities=30)
    expected, profiles = np.zeros((30, 6)), graph.profiles
    np.add.at(expected, tuple(both_ways(graph.triples, 3)[:, :2].T), 1)
    counts = np.zeros((len(profiles.size), 6))
    counts[tuple(profiles.entries[:2])] = profiles.entries[2]
    np.testing.assert_array_equal(counts[profiles.kind], expected)
    assert len(counts) == len(np.unique(expected, axis=0))


def test_sparse_loss_equals_the_dense_cross_entropy(case):
    model, graph, queries, truth = case

    def dense():
        others = torch.zeros(len(queries), 40, dtype=torch.bool)
        others[truth.answers(queries)] = True
        others[np.arange(len(queries)), queries[:, 2]] = False
        scores = model(graph, queries).dense().masked_fill(others, -torch.inf)
        return F.cross_entropy(scores, torch.from_numpy(queries[:, 2]))

    sparse = loss_and_gradients(model, lambda: model(graph, queries).loss(queries, truth))
    torch.testing.assert_close(sparse, loss_and_gradients(model, dense), atol=1e-5, rtol=1e-4)


def test_fused_network_equals_the_reference(case, monkeypatch):
    model, graph, queries, truth = case
    fused = loss_and_gradients(model, lambda: model(graph, queries).loss(queries, truth))
    assert last_path().backend == "cpu"
    monkeypatch.setattr(network, "graph_attention", partial(graph_attention, backend="reference"))
    plain = loss_and_gradients(model, lambda: model(graph, queries).loss(queries, truth))
    torch.testing.assert_close(fused, plain, atol=1e-5, rtol=1e-4)


def test_a_querys_scores_do_not_depend_on_its_batch(case):
    model, graph, queries, _ = case
    alone = torch.cat([model(graph, query[None]).dense() for query in queries])
    torch.testing.assert_close(model(graph, queries).dense(), alone, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("relation_bias", [True, False])
def test_only_the_relation_bias_tells_a_hops_edges_apart(relation_bias):
    graph = Graph(np.array([[0, 0, 1], [0, 1, 2]]), 3, 2)
    model = PathAttention(Shape(2, depth=1, relation_bias=relation_bias))
    (step,) = model(graph, np.array([[0, 0]]), trace=True).steps
    assert torch.allclose(step.weights[0], step.weights[1]) != relation_bias


@pytest.mark.parametrize(("hops", "depth"), [(1, 3), (3, 4), (4, 5), (6, 6), (9, 3)])
def test_depth_follows_how_far_the_validation_answers_lie(hops, depth):
    chain = Graph(np.array([[i, 0, i + 1] for i in range(30)]), 31, 1)
    assert shape_for(chain, np.array([[i, 0, i + hops] for i in range(10)])).depth == depth
