"""ComplEx embeddings (Trouillon et al. 2016), for the entities that training saw.

They are trained with the N3 penalty (Lacroix et al. 2018) and with relation prediction as a second
task (Chen et al. 2021). A query's own entity takes no part: it resembles the answers of most
relations, and pushing it down would use up the embeddings.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.reasoning.graph.index import Graph, both_ways

_MAX_NEGATIVES = 1024  # With more entities than this, a step's softmax runs over a sample.
_SAMPLED_NEGATIVES = 512
_LEARNING_RATE = 0.1


class Hyperparameters(NamedTuple):
    rank: int
    penalty: float
    relation_weight: float
    batch_size: int = 256


class Embeddings(NamedTuple):
    """Real and imaginary parts alternate along the last dimension."""

    entities: Tensor  # [N, 2 * rank]
    relations: Tensor  # [2R, 2 * rank]

    def scores(self, queries: np.ndarray) -> Tensor:
        """``[B, N]``: the real part of the sum of ``head * relation * conj(tail)``, or ``-inf`` for
        the head itself."""
        head, relation = torch.as_tensor(queries[:, :2], device=self.entities.device).T
        asked = _complex(self.entities[head]) * _complex(self.relations[relation])
        return (_real(asked) @ self.entities.T).scatter_(1, head.unsqueeze(1), -torch.inf)

    def copy(self) -> "Embeddings":
        return Embeddings(self.entities.clone(), self.relations.clone())


def averaged(members: list[Embeddings]) -> Embeddings:
    """The wider embeddings whose scores are the mean of the members' scores."""
    entities, relations = (torch.cat(tables, 1) for tables in zip(*members, strict=True))
    return Embeddings(entities, relations / len(members))


def learn(
    graph: Graph, setting: Hyperparameters, rng: np.random.Generator, device: torch.device
) -> Iterator[Embeddings]:
    """Take steps without end, and yield the same tables, updated in place, after each."""
    size, edges = graph.num_entities, both_ways(graph.triples, graph.num_relations)
    entities = _Table(size, setting.rank, rng, device)
    relations = _Table(2 * graph.num_relations, setting.rank, rng, device)
    while True:
        for batch in np.array_split(rng.permutation(edges), -(-len(edges) // setting.batch_size)):
            negatives = (
                rng.integers(size, size=_SAMPLED_NEGATIVES)
                if size > _MAX_NEGATIVES
                else range(size)
            )
            used = np.union1d(batch[:, ::2], negatives)
            batch[:, ::2] = np.searchsorted(used, batch[:, ::2])
            rows = entities.rows(used), relations.rows(np.arange(len(relations.values)))
            loss = _loss(*rows, torch.as_tensor(batch, device=device), setting)
            for table, gradient in zip(
                (entities, relations), torch.autograd.grad(loss, rows), strict=True
            ):
                table.descend(gradient)
            yield Embeddings(entities.values, relations.values)


def _loss(entities: Tensor, relations: Tensor, batch: Tensor, setting: Hyperparameters) -> Tensor:
    tables = (entities, relations, entities)
    parts = [table.index_select(0, ids) for table, ids in zip(tables, batch.T, strict=True)]
    head, relation, tail = map(_complex, parts)
    itself = torch.where(batch[:, :1] == batch[:, 2:], 0.0, -torch.inf)
    scores = (_real(head * relation) @ entities.T).scatter_add_(1, batch[:, :1], itself)
    loss = F.cross_entropy(scores, batch[:, 2])
    by_relation = F.cross_entropy(_real(head.conj() * tail) @ relations.T, batch[:, 1])
    # Each table's cubes are weighted by use, which is cheaper than cubing the batch's copies.
    cubes = _cubes(entities, batch[:, ::2]) + _cubes(relations, batch[:, 1])
    return loss + setting.relation_weight * by_relation + setting.penalty * cubes / len(batch)


def _cubes(table: Tensor, ids: Tensor) -> Tensor:
    used, count = ids.unique(return_counts=True)
    real, imaginary = table.index_select(0, used).unflatten(1, (-1, 2)).unbind(2)
    square = real * real + imaginary * imaginary + 1e-12
    return (square * square.sqrt()).sum(1) @ count.to(table.dtype)


class _Table:
    """Parameters under Adagrad, of which a step touches only the rows that it has asked for."""

    def __init__(self, rows: int, rank: int, rng: np.random.Generator, device: torch.device):
        start = 1e-3 * rng.standard_normal((rows, 2 * rank), np.float32)
        self.values = torch.as_tensor(start, device=device)
        self._squares = torch.zeros_like(self.values)

    def rows(self, ids: np.ndarray) -> Tensor:
        self._ids = torch.as_tensor(ids, device=self.values.device)
        return self.values.index_select(0, self._ids).requires_grad_()

    def descend(self, gradient: Tensor) -> None:
        squares = self._squares.index_select(0, self._ids).addcmul_(gradient, gradient)
        self._squares.index_copy_(0, self._ids, squares)
        step = gradient.div_(squares.sqrt_().add_(1e-10))
        self.values.index_add_(0, self._ids, step, alpha=-_LEARNING_RATE)


def _complex(table: Tensor) -> Tensor:
    return torch.view_as_complex(table.unflatten(1, (-1, 2)))


def _real(table: Tensor) -> Tensor:
    return torch.view_as_real(table).flatten(1)
