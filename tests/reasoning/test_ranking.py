import tracemalloc

import numpy as np
import pytest
import torch

from graphattn.reasoning import ranking
from graphattn.reasoning.evaluation import rank_test
from graphattn.reasoning.graph.index import Graph, both_ways
from graphattn.reasoning.splits.splitting import link_splits


@pytest.fixture(scope="module")
def nations():
    return link_splits("nations")


def constant(size):
    return lambda queries: np.zeros((len(queries), size))


def test_rank_skips_other_true_answers_and_halves_ties():
    truth = Graph(np.array([[0, 0, 1], [0, 0, 2]]), 6, 1)
    scores = torch.tensor([[0.0, 9.0, 5.0, 7.0, 5.0, 1.0]])
    assert ranking.filtered_ranks(scores, np.array([[0, 0, 2]]), truth).tolist() == [2.5]


def test_nan_earns_no_rank():
    truth = Graph(np.array([[0, 0, 1]]), 2, 1)
    with pytest.raises(FloatingPointError):
        ranking.filtered_ranks(torch.tensor([[0.0, torch.nan]]), truth.triples, truth)


def test_metrics_equal_pykeens_on_the_same_scores(nations, tmp_path, monkeypatch):
    monkeypatch.setenv("PYSTOW_HOME", str(tmp_path))
    evaluation = pytest.importorskip("pykeen.evaluation")
    size, relations = len(nations.graph.entities), len(nations.graph.relations)
    table = torch.randint(5, (size, 2 * relations, size)).float()  # Full of ties.

    class Table(torch.nn.Module):
        num_entities, device = size, torch.device("cpu")

        def predict(self, hrt_batch, target, **_):
            head, relation, tail = hrt_batch.T
            return table[head, relation] if target == "tail" else table[tail, relation + relations]

    theirs = evaluation.RankBasedEvaluator().evaluate(
        Table(),
        torch.from_numpy(nations.test),
        batch_size=64,
        additional_filter_triples=[
            torch.from_numpy(nations.train),
            torch.from_numpy(nations.valid),
        ],
        use_tqdm=False,
    )
    ours = rank_test(lambda q: table[q[:, 0], q[:, 1]], nations.graph.relations, nations)
    for name in ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank"):
        assert ours[name] == pytest.approx(theirs.get_metric(f"both.realistic.{name}"), rel=1e-6)
    assert ours["queries"] == 2 * len(nations.test)


def test_constant_scores_earn_the_mean_rank_of_chance(nations):
    kg = nations.graph
    true = {*map(tuple, both_ways(kg.triples.numpy(), len(kg.relations)).tolist())}
    candidates = np.array(
        [
            1 + sum((head, relation, other) not in true for other in range(len(kg.entities)))
            for head, relation, _ in both_ways(nations.test, len(kg.relations)).tolist()
        ]
    )
    metrics = rank_test(constant(len(kg.entities)), kg.relations, nations)
    assert metrics["mean_rank"] == pytest.approx(np.mean((candidates + 1) / 2))
    assert metrics["hits@1"] == pytest.approx(np.mean(candidates == 1))


def test_scorer_never_sees_the_answer(nations):
    widths = set()
    rank_test(
        lambda q: widths.add(q.shape[1]) or torch.zeros(len(q), 14),
        nations.graph.relations,
        nations,
    )
    assert widths == {2}


def test_memory_does_not_grow_with_the_queries():
    truth = Graph(np.array([[0, 0, 1]]), 5000, 1)
    peaks = []
    for count in (128, 4096):
        queries = truth.triples.repeat(count, 0)
        tracemalloc.start()
        ranking.measure(constant(5000), queries, truth)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]
