"""Rules whose body is a path from the head's subject to its object, as arrays of ids."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphattn.reasoning.graph.index import Graph, inverse
from graphattn.reasoning.rules.mining import Counted
from graphattn.reasoning.rules.walks import Walker, fire


@dataclass(frozen=True)
class PathRules:
    """Rule ``i`` says that a path along ``bodies[i]`` implies the relation ``heads[i]``."""

    num_relations: int
    heads: np.ndarray  # [n]
    bodies: np.ndarray  # [n, longest]: relations in either direction, padded with -1
    weights: np.ndarray  # [n]
    support: np.ndarray  # [n]: the pairs for which body and head held, where the rule was mined
    pairs: np.ndarray  # [n]: those for which the body held

    @staticmethod
    def of(num_relations: int, rules: list[Counted]) -> "PathRules":
        bodies = np.full((len(rules), max([1, *(len(rule.body) for rule in rules)])), -1)
        for row, rule in zip(bodies, rules, strict=True):
            row[: len(rule.body)] = rule.body
        counts = np.array([(r.head, r.support, r.pairs) for r in rules], np.int64).reshape(-1, 3)
        heads, support, pairs = counts.T.copy()
        weights = np.array([rule.weight for rule in rules], np.float64)
        return PathRules(num_relations, heads, bodies, weights, support, pairs)

    def __len__(self) -> int:
        return len(self.heads)

    def about(self, head: int) -> Iterator[Counted]:
        """A relation's rules, best first. What they were counted on is a sample of any graph."""
        for rule, body in zip(*self._by_query_relation[head], strict=True):
            counts = int(self.support[rule]), int(self.pairs[rule])
            yield Counted(head, body[body >= 0].tolist(), *counts, sampled=True)

    def votes(self, graph: Graph, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(row of ``queries``, entity, ``[n, 4]``) for the answers that rules predict: the three
        highest weights, and the sum of all."""
        size, walker = graph.num_entities, Walker(graph, self.bodies.shape[1])
        row_of, reached = np.full(size, -1, np.int32), np.empty(size, int)
        votes = np.empty((size, 4), np.float32)
        found = [(reached[:0], reached[:0], votes[:0])]
        for row, (origin, relation) in enumerate(queries[:, :2].tolist() if len(self) else ()):
            rules, bodies = self._by_query_relation[relation]
            scratch = row_of, reached, votes, *walker.scratch
            used = fire(walker.edges, bodies, self.weights[rules], origin, *scratch)
            found.append((np.full(used, row), reached[:used].copy(), votes[:used].copy()))
        rows, entities, weights = map(np.concatenate, zip(*found, strict=True))
        return rows, entities, weights

    @cached_property
    def _by_query_relation(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """For each relation and then each inverse: its rules, best first, and their bodies."""
        order = np.lexsort((-self.weights, self.heads))
        groups = np.split(order, np.searchsorted(self.heads[order], range(1, self.num_relations)))
        place = (self.bodies >= 0).sum(1, keepdims=True) - 1 - np.arange(self.bodies.shape[1])
        mirrored = inverse(np.take_along_axis(self.bodies, place, 1), self.num_relations)
        backwards = np.where(place >= 0, mirrored, -1)
        return [(rules, bodies[rules]) for bodies in (self.bodies, backwards) for rules in groups]
