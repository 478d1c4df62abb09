"""Filtered ranks, and the metrics over them."""

from collections.abc import Callable, Iterator
from typing import Any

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
def ranks_of(
    score: Scorer, queries: np.ndarray, truth: Graph, progress: Progress | None = None
) -> np.ndarray:
    """Only the ranks outlive a batch, and ``score`` sees no answer."""
    ranks, done = np.empty(len(queries)), 0
    for rows in batches(queries, truth.num_entities):
        ranks[rows] = filtered_ranks(score(queries[rows, :2]), queries[rows], truth)
        done += len(rows)
        if progress:
            progress.update(done / len(queries), f"{done:,} of {len(queries):,} queries")
    return ranks


def metrics(ranks: np.ndarray) -> dict[str, Any]:
    found = {"mrr": 1 / ranks, **{f"hits@{k}": ranks <= k for k in (1, 3, 10)}, "mean_rank": ranks}
    return {name: float(each.mean()) for name, each in found.items()} | {"queries": len(ranks)}


def measure(score: Scorer, queries: np.ndarray, truth: Graph) -> dict[str, float]:
    return metrics(ranks_of(score, queries, truth))
