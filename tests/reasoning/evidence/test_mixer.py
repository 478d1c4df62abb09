import numpy as np
import pytest
import torch

from graphattn.reasoning import ranking
from graphattn.reasoning.evidence import embeddings, mixer
from graphattn.reasoning.graph.candidates import Candidates
from graphattn.reasoning.graph.index import Graph, both_ways
from tests.reasoning.families import random_graph


def examples_with(size, informative):
    """Both log-probabilities are noise, but for a lift that one of them gives the answer."""
    queries = np.array([(i, 0, (i + 1) % size) for i in range(100)])
    scores = torch.randn(len(queries), size, 2)
    scores[np.arange(len(queries)), queries[:, 2], informative] += 3
    candidates = Candidates(len(queries), size, [np.indices(scores.shape[:2]).reshape(2, -1)])
    columns = np.zeros((len(queries), size + 1, mixer.NUM_COLUMNS), np.float32)
    columns[:, :-1, :2] = scores.log_softmax(1)
    evidence = mixer.Evidence(candidates, columns.reshape(len(candidates), -1), candidates.count)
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
    scores = evidence.candidates.dense(mixer.features(evidence.columns) @ weights[0].numpy())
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
