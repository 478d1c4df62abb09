import numpy as np
import pytest
import torch

from graphattn.reasoning import ranking
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.evidence.attention import Attention
from graphattn.reasoning.evidence.embeddings import Embedded
from graphattn.reasoning.evidence.source import Evidence
from graphattn.reasoning.graph.candidates import Candidates
from graphattn.reasoning.graph.index import Graph, both_ways
from graphattn.reasoning.network import complex as embeddings
from tests.reasoning.families import random_graph

SOURCES = [Attention, Embedded]


def examples_with(size, informative):
    """Both log-probabilities are noise, but for a lift that one of them gives the answer."""
    queries = np.array([(i, 0, (i + 1) % size) for i in range(100)])
    scores = torch.randn(len(queries), size, 2)
    scores[np.arange(len(queries)), queries[:, 2], informative] += 3
    candidates = Candidates(len(queries), size, [np.indices(scores.shape[:2]).reshape(2, -1)])
    columns, features = np.zeros((len(queries), size + 1, 2), np.float32), {}
    columns[:, :-1] = scores.log_softmax(1)
    for source, column in zip(SOURCES, columns.reshape(-1, 2).T, strict=True):
        features |= source.from_log_shares(column)
    evidence, truth = Evidence(candidates, candidates.count, features), Graph(queries, size, 1)
    return mixer.Examples.of(evidence, queries, truth, np.random.default_rng(0)), evidence, truth


@pytest.mark.parametrize("informative", [0, 1])
def test_the_source_that_knows_gets_the_weight(informative):
    weights = mixer.fit(examples_with(100, informative)[0], 1, SOURCES)
    totals = [sum(weights[name][0] for name in source.weights) for source in SOURCES]
    assert totals[informative] > 5 * totals[1 - informative] > 0


@pytest.mark.parametrize("size", [100, 2000])
def test_examples_rank_as_all_entities_would(size):
    examples, evidence, truth = examples_with(size, 0)
    weights = mixer.fit(examples, 1, [Attention])
    scores = evidence.candidates.dense(sum(evidence.features[n] * w[0] for n, w in weights.items()))
    exact = np.mean(1 / ranking.filtered_ranks(scores, truth.triples, truth))
    assert examples.mrr(weights) == pytest.approx(exact, abs=1e-3)


def test_embeddings_score_by_the_complex_product():
    entities, relations = (
        torch.randn(4, 3, dtype=torch.cfloat),
        torch.randn(2, 3, dtype=torch.cfloat),
    )
    tables = embeddings.Embeddings(
        *(torch.view_as_real(t).flatten(1) for t in (entities, relations))
    )
    expected = (entities[2] * relations[1] * entities.conj()).sum(1).real
    expected[2] = -torch.inf
    torch.testing.assert_close(tables.scores(np.array([[2, 1]]))[0], expected)
    torch.testing.assert_close(
        embeddings.averaged([tables] * 3).scores(np.array([[2, 1]]))[0], expected
    )


@pytest.mark.parametrize("size", [30, 5000], ids=["all negatives", "sampled negatives"])
def test_embeddings_learn_their_triples(size):
    graph = random_graph(0, entities=size)
    steps = embeddings.learn(
        graph, embeddings.Hyperparameters(16, 0.01, 1.0), np.random.default_rng(0), "cpu"
    )
    for _ in range(60):
        learned = next(steps)
    assert ranking.measure(learned.scores, both_ways(graph.triples, 3), graph)["mrr"] > 0.9
