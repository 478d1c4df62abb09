"""The answers that a batch of queries tells apart. Listing only these keeps a query's cost to that
of its neighbourhood."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from graphattn.reasoning.graph.index import Graph, places

Pairs = tuple[np.ndarray, np.ndarray]  # (row of the queries, entity)


class Candidates:
    """Pairs of (query, entity), sorted. Each query's last has the entity ``N``, and stands for all
    that are not listed, which tie. ``count`` is how many entities a pair stands for."""

    def __init__(self, num_queries: int, num_entities: int, listed: Iterable[Pairs]) -> None:
        self.num_queries, self._width = num_queries, num_entities + 1
        others = np.arange(num_queries) * self._width + num_entities
        keys = np.sort(np.concatenate([others, *(q * self._width + e for q, e in listed)]))
        self._keys = keys[np.diff(keys, prepend=-1) != 0]
        self.query, self.entity = np.divmod(self._keys, self._width)
        self.others = np.searchsorted(self._keys, others)
        self.count = np.ones(len(self._keys), np.float32)
        self.count[self.others] = self._width - np.diff(self.others, prepend=-1)

    def __len__(self) -> int:
        return len(self._keys)

    def find(self, query: np.ndarray, entity: np.ndarray) -> np.ndarray:
        """The place of the pair that is, or stands for, each of these."""
        found = places(self._keys, query * self._width + entity)
        return np.where(found < 0, self.others[query], found)

    def count_without(self, queries: np.ndarray, graph: Graph) -> np.ndarray:
        """``count``, less the answers that the graph states."""
        stated = np.bincount(self.find(*graph.answers(queries)), minlength=len(self))
        return self.count - stated.astype(np.float32)

    def log_shares(self, scores: Tensor, count: np.ndarray) -> Tensor:
        return log_shares(scores, count, self.query, self.num_queries)

    def dense(self, values: np.ndarray) -> np.ndarray:
        """``[B, N]``"""
        table = np.repeat(values[self.others, None], self._width, 1)
        table[self.query, self.entity] = values
        return table[:, :-1]


def log_shares(scores: Tensor, count: np.ndarray, query: np.ndarray, num_queries: int) -> Tensor:
    """A log-softmax for each query, in whose sum each score stands ``count`` times."""
    owner, counted = like(query, scores), scores + like(count, scores).log()
    top = scores.new_full((num_queries,), -torch.inf)
    top = top.scatter_reduce(0, owner, counted.detach(), "amax").nan_to_num(neginf=0)
    total = torch.zeros_like(top).index_add(0, owner, (counted - top[owner]).exp())
    total = total.masked_fill(total == 0, 1)  # Every entity is a known answer.
    return scores - (total.log() + top).index_select(0, owner)


def like(array: np.ndarray, tensor: Tensor) -> Tensor:
    """``array`` on the device of ``tensor``."""
    return torch.from_numpy(np.ascontiguousarray(array)).to(tensor.device)
