"""An estimator that is asked the same queries again, as the steps of questions do."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from graphattn.progress import Progress
from graphattn.reasoning.calibration.estimator import Estimator
from graphattn.reasoning.graph.index import Graph

Query = tuple[int, int]
Found = tuple[np.ndarray, np.ndarray]  # Edges, and their probabilities.
_MAX_KEPT = 2_000_000  # Answers, of 32 bytes each.


class Remembering(Estimator):
    """Keeps each query's answers. A negligible one is never listed, and so is estimated as 0."""

    _size = 0

    @cached_property
    def _kept(self) -> dict[Query, Found]:
        return {}

    def of(self, queries: list[Query]) -> dict[Query, Found]:
        if self._size > _MAX_KEPT:
            self._kept, self._size = {}, 0
        kept = self._kept
        if new := [query for query in dict.fromkeys(queries) if query not in kept]:
            edges, probability = joined([*super().answers(np.array(new))])
            for entity, relation in new:
                rows = (edges[:, 0] == entity) & (edges[:, 1] == relation)
                kept[entity, relation] = edges[rows], probability[rows]
            self._size += len(new) + len(edges)
        return {query: kept[query] for query in queries}

    def answers(
        self, queries: np.ndarray, also: Graph | None = None, progress: Progress | None = None
    ) -> Iterator[Found]:
        yield joined([*self.of(list(map(tuple, queries[:, :2].tolist()))).values()])


def joined(parts: list[Found]) -> Found:
    edges, probability = zip((np.empty((0, 3), int), np.empty(0)), *parts, strict=True)
    return np.concatenate(edges), np.concatenate(probability)
