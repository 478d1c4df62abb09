"""Triples as the reasoners read them: integer edges in both directions, sorted by source.

With ``R`` relations, ``r + R`` is relation ``r`` read backwards. So every question has one form,
(entity, relation, ?), and a *query* is a row that starts with those two numbers.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphattn.kg.names import Names


class Profiles(NamedTuple):
    """How many edges of each relation an entity has. Entities that agree on that share a kind."""

    kind: np.ndarray  # [N]
    size: np.ndarray  # [kinds]: how many entities are of each kind.
    entries: np.ndarray  # [3, M]: kind, relation, count.


class Graph:
    """The edges of entity ``n`` are ``start[n]:start[n + 1]``, by relation and then by target."""

    def __init__(self, triples: np.ndarray, num_entities: int, num_relations: int) -> None:
        self.triples = triples
        self.num_entities, self.num_relations = num_entities, num_relations
        edges = both_ways(triples, num_relations)
        keys = self._key(edges)
        order = np.argsort(keys * num_entities + edges[:, 2])
        self._keys = keys[order]
        self.source, self.relation, self.target = np.ascontiguousarray(edges[order].T)
        self.triple_of = order % max(len(triples), 1)
        self.degree = np.bincount(self.source, minlength=num_entities)
        self.start = np.concatenate([[0], np.cumsum(self.degree)])

    def with_triples(self, triples: np.ndarray) -> "Graph":
        return Graph(triples, self.num_entities, self.num_relations)

    def answers(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The answers that the graph states, as (row of ``queries``, entity)."""
        row, edge = self.edges_for(queries)
        return row, self.target[edge]

    def edges_for(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges that answer the queries, as (row of ``queries``, edge)."""
        return find_all(self._keys, self._key(queries))

    def edges_of(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges that leave the entities, as (place in ``entities``, edge)."""
        return spans(self.start[entities], self.degree[entities])

    def holds(self, edges: np.ndarray) -> np.ndarray:
        """Whether each (source, relation, target) row is an edge."""
        if not len(self._keys):
            return np.zeros(len(edges), bool)
        present = self._keys * self.num_entities + self.target
        wanted = self._key(edges) * self.num_entities + edges[:, 2]
        return present[np.searchsorted(present, wanted).clip(max=len(present) - 1)] == wanted

    @cached_property
    def profiles(self) -> Profiles:
        # A sum of random 64-bit codes, one for each edge's relation, tells the profiles apart.
        codes = np.random.default_rng(0).integers(2**64, size=2 * self.num_relations, dtype="u8")
        sums = np.concatenate([np.zeros(1, "u8"), np.cumsum(codes[self.relation])])
        _, example, kind, size = np.unique(np.diff(sums[self.start]), True, True, True)
        owner, edge = self.edges_of(example)
        _, first, count = np.unique(self._keys[edge], return_index=True, return_counts=True)
        return Profiles(kind, size, np.stack([owner[first], self.relation[edge[first]], count]))

    def _key(self, queries: np.ndarray) -> np.ndarray:
        return queries[:, 0] * (2 * self.num_relations) + queries[:, 1]


def both_ways(triples: np.ndarray, num_relations: int) -> np.ndarray:
    """The triples, then each of them backwards."""
    backwards = triples[:, ::-1] + np.array([0, num_relations, 0])
    return np.concatenate([triples, backwards])


def inverse(relation: np.ndarray, num_relations: int) -> np.ndarray:
    return (relation + num_relations) % (2 * num_relations)


def ids_among(names: Sequence[str], known: Names) -> np.ndarray:
    """The id of exactly each name, or -1."""
    return np.array([-1 if found is None else found for found in map(known.exact, names)], int)


def renumbered(triples: np.ndarray, names: Sequence[str], relations: Names) -> np.ndarray:
    """The triples with their relations' ids among ``relations``, or -1."""
    renamed = triples.copy()
    renamed[:, 1] = ids_among(names, relations)[triples[:, 1]]
    return renamed


def spans(first: np.ndarray, length: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every number of each ``range(first[i], first[i] + length[i])``, as (``i``, number).

    >>> spans(np.array([5, 0]), np.array([2, 1]))
    (array([0, 0, 1]), array([5, 6, 0]))
    """
    owner = np.repeat(np.arange(len(first)), length)
    return owner, np.arange(len(owner)) + (first - np.cumsum(length) + length)[owner]


def find_all(table: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every match in a sorted ``table``, as (place in ``wanted``, place in ``table``)."""
    first = np.searchsorted(table, wanted)
    return spans(first, np.searchsorted(table, wanted, side="right") - first)
