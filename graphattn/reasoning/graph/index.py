"""Triples as the reasoner reads them: integer edges in both directions, sorted by source.

With ``R`` relations, ``r + R`` is relation ``r`` read backwards. So every question has one form,
(entity, relation, ?), and a *query* is a row that starts with those two numbers. The edges that
answer one query are a *group*.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.kg.names import Names, ids_among


class Groups(NamedTuple):
    """The graph for compiled loops. Entity ``n`` has the groups ``first[n]:first[n + 1]``, and
    group ``g`` the edges ``start[g]:start[g + 1]``."""

    first: np.ndarray  # [N + 1]
    start: np.ndarray  # [G + 1]
    relation: np.ndarray  # [G]
    target: np.ndarray  # [E]
    reverse: np.ndarray  # [E]: the group that holds the same triple read backwards


class Graph:
    """The edges of entity ``n`` are ``start[n]:start[n + 1]``, by relation and then by target.
    ``truth`` has each triple's probability, by default 1."""

    def __init__(
        self,
        triples: np.ndarray,
        num_entities: int,
        num_relations: int,
        truth: np.ndarray | None = None,
    ) -> None:
        self.triples, self.truth = triples, np.ones(len(triples)) if truth is None else truth
        self.num_entities, self.num_relations = num_entities, num_relations
        edges = both_ways(triples, num_relations)
        codes = self._code(edges) + edges[:, 2]
        order = np.argsort(codes)
        self._codes = codes[order]
        self.source, self.relation, self.target = np.ascontiguousarray(edges[order].T)
        self.triple_of = order % max(len(triples), 1)
        self.degree = np.bincount(self.source, minlength=num_entities)
        self.start = np.concatenate([[0], np.cumsum(self.degree)])

        opens = np.diff(self._codes - self.target, prepend=-1) != 0
        start, group_of = np.append(np.flatnonzero(opens), len(order)), np.empty_like(order)
        group_of[order] = opens.cumsum() - 1
        reverse = np.roll(group_of, len(triples))[order]
        first = np.searchsorted(start, self.start)
        self.groups = Groups(first, start, self.relation[opens], self.target, reverse)

    def with_triples(self, triples: np.ndarray) -> "Graph":
        return Graph(triples, self.num_entities, self.num_relations)

    def only(self, rows: np.ndarray) -> "Graph":
        """With these of its triples, which keep their probabilities."""
        return Graph(self.triples[rows], self.num_entities, self.num_relations, self.truth[rows])

    def answers(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The answers that the graph states, as (row of ``queries``, entity)."""
        row, edge = spans(*self.answering(queries))
        return row, self.target[edge]

    def answering(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each query, the first of the edges that answer it, and their number."""
        code = self._code(queries)
        first = np.searchsorted(self._codes, code)
        return first, np.searchsorted(self._codes, code + self.num_entities) - first

    def edges_of(
        self, entities: np.ndarray, most: int | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The edges that leave the entities, or ``most`` of each's, as (place, edge)."""
        return spans(self.start[entities], self.degree[entities], most)

    def find(self, edges: np.ndarray) -> np.ndarray:
        """The number of each (source, relation, target) row as an edge, or -1."""
        return places(self._codes, self._code(edges) + edges[:, 2])

    def holds(self, edges: np.ndarray) -> np.ndarray:
        return self.find(edges) >= 0

    @cached_property
    def by_pair(self) -> tuple[np.ndarray, np.ndarray]:
        """``source * N + target`` for each edge, sorted, and the edges in that order."""
        pairs = self.source * self.num_entities + self.target
        order = np.argsort(pairs, kind="stable")
        return pairs[order], order

    def between(self, sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges from ``sources[i]`` to ``targets[i]``, as (``i``, edge)."""
        pairs, edges = self.by_pair
        row, place = find_all(pairs, sources * self.num_entities + targets)
        return row, edges[place]

    def parallel(self) -> np.ndarray:
        """``[2, n]``: the relations of every two edges that join the same pair."""
        pairs, edges = self.by_pair
        return self.relation[edges[np.array(find_all(pairs, pairs))]]

    @cached_property
    def loops(self) -> np.ndarray:
        """``[2R]``: how many edges of each relation join an entity to itself."""
        relations = self.relation[self.source == self.target]
        return np.bincount(relations, minlength=2 * self.num_relations)

    def truth_of(self, edges: np.ndarray) -> np.ndarray:
        """The probability of each (source, relation, target) row, or 0 if it is no edge."""
        edge, truth = self.find(edges), np.zeros(len(edges))
        truth[edge >= 0] = self.truth[self.triple_of[edge[edge >= 0]]]
        return truth

    def _code(self, queries: np.ndarray) -> np.ndarray:
        return (queries[:, 0] * (2 * self.num_relations) + queries[:, 1]) * self.num_entities


@jit
def bisect(values: np.ndarray, low: int, high: int, wanted: int) -> int:
    """The place of ``wanted`` in the sorted ``values[low:high]``, or -1."""
    end = high
    while low < high:
        middle = (low + high) >> 1
        if values[middle] < wanted:
            low = middle + 1
        else:
            high = middle
    return low if low < end and values[low] == wanted else -1


def both_ways(triples: np.ndarray, num_relations: int) -> np.ndarray:
    """The triples, then each of them backwards."""
    return np.concatenate([triples, backwards(triples, num_relations)])


def backwards(edges: np.ndarray, num_relations: int) -> np.ndarray:
    return np.stack([edges[:, 2], inverse(edges[:, 1], num_relations), edges[:, 0]], 1)


def forwards(edges: np.ndarray, num_relations: int) -> np.ndarray:
    """The triple of each edge."""
    return np.where(edges[:, 1:2] < num_relations, edges, backwards(edges, num_relations))


def edges_to(query: np.ndarray, answers: np.ndarray | list[int]) -> np.ndarray:
    return np.column_stack([np.tile(query[:2], (len(answers), 1)), np.array(answers, int)])


def inverse(relation: np.ndarray, num_relations: int) -> np.ndarray:
    return (relation + num_relations) % (2 * num_relations)


def pair_codes(triples: np.ndarray, num_entities: int) -> np.ndarray:
    """A number for each triple's two entities, in either order."""
    return np.sort(triples[:, ::2], 1) @ np.array([num_entities, 1])


def renumbered(triples: np.ndarray, names: Sequence[str], relations: Names) -> np.ndarray:
    """The triples with their relations' ids among ``relations``, or -1."""
    renamed = triples.copy()
    renamed[:, 1] = ids_among(names, relations)[triples[:, 1]]
    return renamed


def spans(
    first: np.ndarray, length: np.ndarray, most: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Every number of each ``range(first[i], first[i] + length[i])``, as (``i``, number).

    Of a longer range, ``most`` numbers are taken at even steps.

    >>> spans(np.array([5, 0]), np.array([2, 1]))
    (array([0, 0, 1]), array([5, 6, 0]))
    """
    taken = length if most is None else np.minimum(length, most)
    owner = np.repeat(np.arange(len(first)), taken)
    step = np.arange(len(owner)) - (np.cumsum(taken) - taken)[owner]
    return owner, first[owner] + (step if most is None else step * length[owner] // taken[owner])


def places(table: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The place of each number in a sorted ``table``, or -1."""
    if not len(table):
        return np.full(len(wanted), -1)
    place = np.searchsorted(table, wanted).clip(max=len(table) - 1)
    return np.where(table[place] == wanted, place, -1)


def find_all(table: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Every match in a sorted ``table``, as (place in ``wanted``, place in ``table``)."""
    first = np.searchsorted(table, wanted)
    return spans(first, np.searchsorted(table, wanted, side="right") - first)
