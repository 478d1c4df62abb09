"""Filtered ranks, and the metrics over them."""

from collections.abc import Callable, Iterator

import numpy as np
import torch

from graphattn.progress import Progress
from graphattn.reasoning.graph.index import Graph

Scorer = Callable[[np.ndarray], np.ndarray]  # [B, 2] queries -> [B, N] scores

_MAX_QUERIES, _MAX_SCORES = 32, 2**22


def batches(queries: np.ndarray, num_entities: int) -> Iterator[np.ndarray]:
    """Rows of ``queries``, by relation, and so few that their scores take bounded memory."""
    size = min(_MAX_QUERIES, max(1, _MAX_SCORES // num_entities))
    order = np.argsort(queries[:, 1], kind="stable")
    return (order[first : first + size] for first in range(0, len(queries), size))


def filtered_ranks(scores: np.ndarray, queries: np.ndarray, truth: Graph) -> np.ndarray:
    """The rank of each query's answer, its third number, among all but the other true answers.

    Tied candidates share the mean of their ranks.
    """
    values = np.asarray(scores).astype(np.float32)
    if np.isnan(values).any():
        raise FloatingPointError("A score is NaN, so it has no rank.")
    rows = np.arange(len(queries))
    own = values[rows, queries[:, 2], None]
    values[truth.answers(queries)] = values[rows, queries[:, 2]] = np.nan  # Compares as False.
    return 1 + np.count_nonzero(values > own, 1) + np.count_nonzero(values == own, 1) / 2


@torch.no_grad()
def measure(
    score: Scorer, queries: np.ndarray, truth: Graph, progress: Progress | None = None
) -> dict[str, float]:
    """MRR, Hits@k and the mean rank. Only sums outlive a batch, and ``score`` sees no answer."""
    totals, done = np.zeros(5), 0
    for batch in map(queries.__getitem__, batches(queries, truth.num_entities)):
        ranks = filtered_ranks(score(batch[:, :2]), batch, truth)
        totals += np.sum([1 / ranks, ranks <= 1, ranks <= 3, ranks <= 10, ranks], axis=1)
        done += len(batch)
        if progress:
            progress.update(done / len(queries), f"{done:,} of {len(queries):,} queries")
    names = ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank")
    return dict(zip(names, (totals / len(queries)).tolist(), strict=True))
