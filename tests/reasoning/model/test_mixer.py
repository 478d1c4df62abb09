import numpy as np
import pytest
import torch

from graphattn.reasoning import ranking
from graphattn.reasoning.graph import Graph, both_ways
from graphattn.reasoning.model import embeddings, mixer
from tests.reasoning.families import random_graph


def examples_with(size, informative):
    """Both log-probabilities are noise, but for a lift that one of them gives the answer."""
    queries = np.array([(i, 0, (i + 1) % size) for i in range(100)])
    scores = torch.randn(len(queries), size, 2)
    scores[np.arange(len(queries)), queries[:, 2], informative] += 3
    evidence = torch.zeros(len(queries), size, mixer.NUM_COLUMNS)
    evidence[..., :2] = scores.log_softmax(1)
    truth = Graph(queries, size, 1)
    return mixer.Examples.of(evidence, queries, truth, np.random.default_rng(0)), evidence, truth


@pytest.mark.parametrize("source", ["attention", "embeddings"])
def test_the_source_that_knows_gets_the_weight(source):
    examples, _, _ = examples_with(100, mixer.SOURCES.index(source))
    weights = mixer.fit(examples, 1, mixer.SOURCES)[0]
    noise = weights[mixer.mask_of({"attention", "embeddings"} - {source})].sum()
    assert weights[mixer.mask_of([source])].sum() > 5 * noise > 0


@pytest.mark.parametrize("size", [100, 2000])
def test_examples_rank_as_all_entities_would(size):
    examples, evidence, truth = examples_with(size, mixer.ATTENTION)
    weights = mixer.fit(examples, 1, ["attention"])
    scores = mixer.mixed(evidence, weights[truth.triples[:, 1]])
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


@pytest.mark.parametrize("size", [30, 5000], ids=["all rivals", "sampled rivals"])
def test_embeddings_learn_their_triples(size):
    graph = random_graph(0, entities=size)
    steps = embeddings.learn(
        graph, embeddings.Recipe(16, 0.01, 1.0), np.random.default_rng(0), "cpu"
    )
    for _ in range(60):
        learned = next(steps)
    assert ranking.measure(learned.scores, both_ways(graph.triples, 3), graph)["mrr"] > 0.9
