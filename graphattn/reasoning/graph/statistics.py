"""What the graph says about a query's relation ``q``: how each relation ``r`` stands to it.

These counts take the place of parameters for each relation, so that one network can read any graph.
They are made when a relation is first asked for, on a bounded sample of the entities that have it.
"""

import weakref
from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple, TypeVar

import numpy as np

from graphattn.jit import jit
from graphattn.reasoning.graph.index import Graph, Groups, bisect, inverse, spans

NUM_PAIR_FEATURES, NUM_PROFILE_FEATURES = 60, 11
DOUBT = 3  # Wrong predictions added to each rule, so that 2 of 2 ranks below 90 of 100.
MAX_RELATED = 512  # Past this many, the relations that have least to do with `q` share one row.
_MAX_HEADS, _FIRST_STEPS, _SECOND_STEPS = 512, 2**14, 2**18
_PROFILE_GROUPS, _POPULAR = 32, 128
_CACHED = 1024  # Relations.

Counted = TypeVar("Counted")


class ShortRules(NamedTuple):
    """Of the paths from an entity that has ``q``, how many there are and how many end in an answer.

    Relation ``r`` is the first step of the two-step rules ``start[r]:start[r + 1]``.
    """

    one_step: np.ndarray  # [2R, 2]: support, paths
    start: np.ndarray  # [2R + 1]
    second: np.ndarray  # [n]: the second step's relation
    two_steps: np.ndarray  # [n, 2]: support, paths


class Related(NamedTuple):
    """The encoder's input for ``q``. The last row stands for all relations that have none."""

    relations: np.ndarray  # [K]
    features: np.ndarray  # [K + 1, NUM_PAIR_FEATURES]


class Statistics:
    def __init__(self, graph: Graph) -> None:
        self.graph, groups, size = graph, graph.groups, 2 * graph.num_relations
        self._size = np.diff(groups.start)
        self._by_relation = np.lexsort((-self._size, groups.relation))
        self.num_heads = np.bincount(groups.relation, minlength=size)
        self.num_edges = np.bincount(graph.relation, minlength=size)
        self._first = np.cumsum(self.num_heads) - self.num_heads
        self._inverse = inverse(np.arange(size), graph.num_relations)
        edges, heads = self.num_edges, self.num_heads
        own = [np.log1p(edges) / 5, np.log1p(edges / (heads + 1)), np.log1p(heads) / 5]
        linked = max(int(np.count_nonzero(graph.degree)), 1)
        # How fast a search spreads: the mean log-degree at the end of an edge.
        self.log_branching = graph.degree @ np.log(graph.degree.clip(1)) / max(len(graph.target), 1)
        alone = np.stack([*own, heads / linked], 1)
        self.alone = np.concatenate([alone, alone[self._inverse]], 1).astype(np.float32)
        self.shared, self.rules = self._cached(Statistics._shared), self._cached(Statistics._rules)
        self.related = self._cached(Statistics._related)

    def _cached(self, count: Callable[["Statistics", int], Counted]) -> Callable[[int], Counted]:
        """With no reference cycle, since training drops a graph every few steps."""
        return lru_cache(_CACHED)(partial(count, weakref.proxy(self)))

    def __reduce__(self) -> tuple[type, tuple[Graph]]:
        return Statistics, (self.graph,)

    def heads(self, relation: int, most: int | None = None) -> np.ndarray:
        """The entities that have the relation, those with the most answers first."""
        return self.graph.source[self.graph.groups.start[self._groups(relation, most)]]

    def popular(self, relation: int) -> np.ndarray:
        """The commonest answers."""
        back = self._inverse[relation]
        groups = self._by_relation[self._first[back] :][: min(self.num_heads[back], _POPULAR)]
        return self.graph.source[self.graph.groups.start[groups]]

    def profiles(
        self, relations: np.ndarray, which: np.ndarray, entities: np.ndarray
    ) -> np.ndarray:
        """``[n, NUM_PROFILE_FEATURES]``: how well the relations around ``entities[i]`` fit those of
        the heads and of the answers of ``relations[which[i]]``, and how often it is either."""
        sides = np.stack([relations, self._inverse[relations]], 1)
        shared = np.array([[*map(self.shared, both)] for both in sides.tolist()])
        profiles = np.zeros((len(entities), NUM_PROFILE_FEATURES), np.float32)
        _fill_profiles(self.graph.groups, sides, shared, which, entities, profiles)
        profiles[:, 10] = np.sqrt(profiles[:, 7] / (self.num_heads[relations] + 1)[which])
        profiles[:, 6:10] = np.log1p(profiles[:, 6:10]) / 2
        return profiles

    def _groups(self, relation: int, most: int | None) -> np.ndarray:
        at = slice(relation, relation + 1)
        return self._by_relation[spans(self._first[at], self.num_heads[at], most)[1]]

    def _shared(self, relation: int) -> np.ndarray:
        """``[2R, 2]``: the share of ``r``'s heads that have ``q``, and the other way round."""
        groups, heads = self.graph.groups, self.heads(relation, _MAX_HEADS)
        _, around = spans(groups.first[heads], groups.first[heads + 1] - groups.first[heads])
        both = np.bincount(groups.relation[around], minlength=len(self.num_heads))
        both = np.minimum(both * (self.num_heads[relation] / max(len(heads), 1)), self.num_heads)
        shares = both / (self.num_heads + 1), both / (self.num_heads[relation] + 1)
        return np.stack(shares, 1).astype(np.float32)

    def _rules(self, relation: int) -> ShortRules:
        graph, groups, size = self.graph, self._groups(relation, _MAX_HEADS), len(self.num_heads)
        heads = graph.source[graph.groups.start[groups]]
        owner, edges = graph.edges_of(heads, _FIRST_STEPS // max(len(heads), 1))
        order = np.argsort(graph.relation[edges], kind="stable")
        steps = np.stack([heads[owner], groups[owner], graph.relation[edges], graph.target[edges]])
        one_step, found = np.zeros((size, 2), np.int64), np.empty((_SECOND_STEPS, 4), np.int64)
        most = _SECOND_STEPS // max(len(edges), 1)
        count = _count_paths(graph.groups, graph.relation, steps.T[order], most, one_step, found)
        one_step[relation, 0] = 0
        start = np.searchsorted(found[:count, 0], np.arange(size + 1))
        return ShortRules(one_step, start, found[:count, 1].copy(), found[:count, 2:].copy())

    def _related(self, relation: int) -> Related:
        tables = [self._from_heads(each) for each in (relation, self._inverse[relation])]
        counts = np.concatenate([part for t in tables for part in (t, t[self._inverse])], 1)
        kept = np.sort(np.argsort(-counts.sum(1), kind="stable")[:MAX_RELATED])
        features = np.zeros((len(kept) + 1, NUM_PAIR_FEATURES), np.float32)
        features[:-1, :-8] = np.concatenate([counts[kept], self.alone[kept]], 1)
        features[:, -8:] = self.alone[relation]
        return Related(kept, features)

    def _from_heads(self, relation: int) -> np.ndarray:
        """``[2R, 11]``: what ``r`` shares with ``q``, and how it serves as each step of a rule."""
        shared, rules, size = self.shared(relation), self.rules(relation), len(self.num_heads)
        support, asked = rules.one_step[:, 0], rules.one_step[relation, 1] + 1
        columns = [*shared.T, np.log1p(shared[:, 1] * self.num_heads[relation]) / 4]
        columns += [confidence(rules.one_step), support / asked, np.log1p(support) / 4]
        for step in (np.repeat(np.arange(size), np.diff(rules.start)), rules.second):
            best = np.zeros(size)
            np.maximum.at(best, step, confidence(rules.two_steps))
            columns += [best, np.log1p(np.bincount(step, rules.two_steps[:, 0], size) / asked)]
        return np.sqrt(np.stack([*columns, np.arange(size) == relation], 1), dtype=np.float32)


def confidence(counts: np.ndarray) -> np.ndarray:
    return counts[:, 0] / (counts[:, 1] + DOUBT)


@jit
def _count_paths(
    graph: Groups,
    relation: np.ndarray,
    steps: np.ndarray,
    most: int,
    one_step: np.ndarray,
    found: np.ndarray,
) -> int:
    """``steps`` are first steps (head, its answers' group, relation, target), sorted by relation.
    Each goes on by ``most`` edges. ``found`` gets rows of (first, second, support, paths)."""
    counts, count = np.zeros_like(one_step), 0
    for place in range(len(steps)):
        head, answers, first, middle = steps[place]
        low, high = graph.start[answers], graph.start[answers + 1]
        if middle != head:
            one_step[first, 0] += bisect(graph.target, low, high, middle) >= 0
            one_step[first, 1] += 1
            start = graph.start[graph.first[middle]]
            degree = graph.start[graph.first[middle + 1]] - start
            taken = min(degree, most)
            for step in range(taken):
                edge = start + (step * degree + place % degree) // taken
                if graph.target[edge] != head and graph.target[edge] != middle:
                    is_answer = bisect(graph.target, low, high, graph.target[edge]) >= 0
                    counts[relation[edge], 0] += is_answer
                    counts[relation[edge], 1] += 1
        if place + 1 == len(steps) or steps[place + 1, 2] != first:
            for second in range(len(counts)):
                if counts[second, 0]:
                    found[count, 0], found[count, 1] = first, second
                    found[count, 2], found[count, 3] = counts[second, 0], counts[second, 1]
                    count += 1
                counts[second, 0] = counts[second, 1] = 0
    return count


@jit
def _fill_profiles(
    graph: Groups,
    sides: np.ndarray,
    shared: np.ndarray,
    which: np.ndarray,
    entities: np.ndarray,
    profiles: np.ndarray,
) -> None:
    for row in range(len(entities)):
        low, high = graph.first[entities[row]], graph.first[entities[row] + 1]
        stride = 1 + (high - low) // _PROFILE_GROUPS
        each = np.float32(stride / max(high - low, 1))
        for side in range(2):
            own, best, fit, typical = sides[which[row], side], 0.0, 0.0, 0.0
            for group in range(low, high, stride):
                other = graph.relation[group]
                if other != own:
                    best = max(best, shared[which[row], side, other, 0])
                    fit += shared[which[row], side, other, 0]
                    typical += shared[which[row], side, other, 1]
            profiles[row, 3 * side], profiles[row, 3 * side + 1] = best, fit * each
            profiles[row, 3 * side + 2] = typical * each
            group = bisect(graph.relation, low, high, own)
            if group >= 0:
                profiles[row, 6 + side] = graph.start[group + 1] - graph.start[group]
        profiles[row, 8], profiles[row, 9] = graph.start[high] - graph.start[low], high - low
