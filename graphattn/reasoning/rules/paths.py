"""Rules whose body is a path from the head's subject to its object, as arrays of ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphattn.reasoning.graph.index import Graph, inverse
from graphattn.reasoning.rules import walks

NUM_VOTES = 4


@dataclass(frozen=True)
class PathRules:
    """Rule ``i`` says that a path along ``bodies[i]`` implies the relation ``heads[i]``."""

    num_relations: int
    heads: np.ndarray  # [n]
    bodies: np.ndarray  # [n, longest]: relations in either direction, padded with -1
    weights: np.ndarray  # [n]

    @staticmethod
    def of(num_relations: int, rules: list[tuple[int, list[int], float]]) -> "PathRules":
        """From (head, body, weight)."""
        bodies = np.full((len(rules), max([1, *(len(body) for _, body, _ in rules)])), -1)
        for row, (_, body, _) in zip(bodies, rules, strict=True):
            row[: len(body)] = body
        heads = np.array([head for head, _, _ in rules], np.int64)
        weights = np.array([weight for _, _, weight in rules], np.float64)
        return PathRules(num_relations, heads, bodies, weights)

    def __len__(self) -> int:
        return len(self.heads)

    def __iter__(self) -> Iterator[tuple[int, list[int], float]]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, rule: int) -> tuple[int, list[int], float]:
        body = self.bodies[rule]
        return int(self.heads[rule]), body[body >= 0].tolist(), float(self.weights[rule])

    def votes(self, graph: Graph, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(row of ``queries``, entity, ``[n, 4]``) for the answers that rules predict: the three
        highest weights, and the sum of all."""
        size, walker = graph.num_entities, Walker(graph, self.bodies.shape[1])
        row_of, reached = np.full(size, -1, np.int32), np.empty(size, int)
        votes = np.empty((size, NUM_VOTES), np.float32)
        found = [(reached[:0], reached[:0], votes[:0])]
        for row, (origin, relation) in enumerate(queries[:, :2].tolist() if len(self) else ()):
            rules, bodies = self._by_query_relation[relation]
            scratch = row_of, reached, votes, *walker.scratch
            used = walks.fire(walker.edges, bodies, self.weights[rules], origin, *scratch)
            found.append((np.full(used, row), reached[:used].copy(), votes[:used].copy()))
        rows, entities, weights = map(np.concatenate, zip(*found, strict=True))
        return rows, entities, weights

    def reasons(self, graph: Graph, query: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """The rules that predict the query's answer, best first, each with the edges of a path."""
        origin, relation, answer = query.tolist()
        walker = Walker(graph, self.bodies.shape[1])
        for rule, body in zip(*self._by_query_relation[relation], strict=True):
            edges = walker.path(body, origin, answer)
            if edges is not None and self.weights[rule] > 0:
                yield int(rule), edges

    @cached_property
    def _by_query_relation(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each relation and then each inverse: its rules, best first, and their bodies."""
        order = np.lexsort((-self.weights, self.heads))
        groups = np.split(order, np.searchsorted(self.heads[order], range(1, self.num_relations)))
        place = (self.bodies >= 0).sum(1, keepdims=True) - 1 - np.arange(self.bodies.shape[1])
        mirrored = inverse(np.take_along_axis(self.bodies, place, 1), self.num_relations)
        backwards = np.where(place >= 0, mirrored, -1)
        return [(rules, bodies[rules]) for bodies in (self.bodies, backwards) for rules in groups]


class Walker:
    """A graph's edges, with the scratch space that ``walks`` needs for them."""

    def __init__(self, graph: Graph, longest: int) -> None:
        self.edges = graph.start, graph.relation, graph.target
        size = graph.num_entities
        self.scratch = np.zeros(size, bool), np.empty(size, int), np.empty((2, longest + 1), int)

    def path(self, body: np.ndarray, origin: int, goal: int) -> np.ndarray | None:
        """The edges of one path along ``body`` from ``origin`` to ``goal``, if there is one."""
        count, _ = walks.walk(self.edges, body, origin, goal, *self.scratch)
        _, ends, path = self.scratch
        if count and ends[count - 1] == goal:
            return path[1, : np.count_nonzero(body >= 0)].copy()
        return None
