"""The miner behind ``mine``, a trained model's rules and a prediction's reasons.

It samples paths between a relation's pairs, then counts what they predict. This is AnyBURL's
bottom-up method (Meilicke et al. 2019).
"""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple

import numpy as np

from graphattn.reasoning.graph.index import Graph, backwards, find_all, inverse, spans
from graphattn.reasoning.graph.statistics import DOUBT
from graphattn.reasoning.limits import Limit
from graphattn.reasoning.rules.walks import Walker, count_pairs

MAX_LENGTH = 3
MIN_SUPPORT = 2  # A rule with less rests on a single triple.
_SAMPLED_PAIRS = 512
_SAMPLED_EDGES = {2: 256, 3: 16}  # By the body's length: how many edges to try at each end.
_MAX_PATHS = 100_000
_CANDIDATES = 150  # Bodies by each of two measures, for each relation and length.
_COUNTING_STEPS = 50_000  # After this many edges, a rule's counts are left at a sample.
_MAX_STEPS_PER_ORIGIN = 5_000  # A rule that costs more would be slow to apply.


class Counted(NamedTuple):
    """A rule's body joins ``pairs`` pairs of entities, and its head holds for ``support`` of them.
    With ``sampled``, the counts cover a random part of the graph."""

    head: int
    body: list[int]
    support: int
    pairs: int
    sampled: bool = False

    def reaches(self, min_support: int, min_confidence: float) -> bool:
        return self.support >= max(min_support, min_confidence * self.pairs)

    @property
    def weight(self) -> float:
        """Never 0, which would be no vote, nor 1, which is for the rules that a user is sure of."""
        return min(max(round(self.support / (self.pairs + DOUBT), 4), 0.0001), 0.9999)


class Miner:
    """It mines a relation when that is first asked for."""

    def __init__(self, graph: Graph, seed: int = 0, max_length: int = MAX_LENGTH) -> None:
        self.graph, self._seed, self._max_length = graph, seed, max_length
        self.loops = set(np.flatnonzero(graph.loops).tolist())
        self._walker, rng = Walker(graph, MAX_LENGTH), np.random.default_rng(seed)
        self._pairs, self._by_pair = graph.by_pair
        by_relation = np.argsort(graph.relation, kind="stable")
        counts = np.bincount(graph.relation, minlength=2 * graph.num_relations)
        self._frequency = counts.astype(float)
        self._edges_with = np.split(by_relation, np.cumsum(counts)[:-1])
        self._origins = [rng.permutation(np.unique(graph.source[e])) for e in self._edges_with]
        self._mined: dict[int, list[Counted]] = {}

    def rules(self, head: int, limit: Limit | None = None) -> list[Counted]:
        """The path rules that predict a relation, best first. Short bodies are tried first, so
        those are what a ``limit`` leaves."""
        if head not in self._mined:
            self._rng = np.random.default_rng([self._seed, head])
            bodies = takewhile(lambda _: not (limit and limit.reached()), self._candidates(head))
            found = filter(None, (self._counted(head, body) for body in bodies))
            self._mined[head] = sorted(found, key=lambda rule: (-rule.weight, len(rule.body)))
        return self._mined[head]

    def with_constant(self, edge: np.ndarray) -> Iterator[tuple[Counted, np.ndarray]]:
        """For the edge ``q(x, c)``, the best rule ``q(X, c) :- r(X, d).`` whose body holds for
        ``x``, and that body's edge, if ``x`` has another edge. The counts are exact."""
        graph, groups = self.graph, self.graph.groups
        holders = graph.answers(backwards(edge[None], graph.num_relations))[1]
        own = graph.edges_of(edge[:1])[1]
        own = own[(graph.relation[own] != edge[1]) | (graph.target[own] != edge[2])]
        if not len(own):
            return
        # An edge's reverse group lists all entities that have the same relation to the same end.
        shared, bodies = np.sort(groups.reverse[graph.edges_of(holders)[1]]), groups.reverse[own]
        support = np.searchsorted(shared, bodies, "right") - np.searchsorted(shared, bodies)
        size = groups.start[bodies + 1] - groups.start[bodies]
        best = np.argmax(support / (size + DOUBT))
        body = np.array([edge[0], graph.relation[own[best]], graph.target[own[best]]])
        yield Counted(int(edge[1]), [int(body[1])], int(support[best]), int(size[best])), body

    def _candidates(self, head: int) -> Iterator[np.ndarray]:
        """For each length, bodies that join many of a sample of the relation's pairs: the most of
        all, and the most for how common their relations are."""
        edges = self._rng.permutation(self._edges_with[head])[:_SAMPLED_PAIRS]
        first, last = self.graph.source[edges], self.graph.target[edges]
        for length in range(1, self._max_length + 1):
            pair, steps = self._paths(first[first != last], last[first != last], length)
            shape = (2 * self.graph.num_relations,) * length
            found = np.unique(np.ravel_multi_index(steps, shape) * _SAMPLED_PAIRS + pair)
            codes, hits = np.unique(found // _SAMPLED_PAIRS, return_counts=True)
            bodies = np.stack(np.unravel_index(codes, shape), 1)
            expected = self._frequency[bodies].prod(1)
            orders = [np.argsort(-merit, kind="stable") for merit in (hits, hits**2 / expected)]
            best = dict.fromkeys(np.stack(orders, 1)[:_CANDIDATES].ravel().tolist())
            yield from (body for body in bodies[list(best)] if body.tolist() != [head])

    def _counted(self, head: int, body: np.ndarray) -> Counted | None:
        """None for a rule without support, or one that is too slow to apply."""
        origins, walker = self._origins[body[0]], self._walker
        pairs, support, used, steps = count_pairs(
            walker.edges, head, body, origins, _COUNTING_STEPS, *walker.scratch
        )
        if not support or steps > used * _MAX_STEPS_PER_ORIGIN:
            return None
        return Counted(head, body.tolist(), support, pairs, used < len(origins))

    def _paths(
        self, first: np.ndarray, last: np.ndarray, length: int
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Paths from ``first[i]`` to ``last[i]``, as ``i`` and the relation of each step."""
        graph = self.graph
        if length == 1:
            pair, only = self._between(first, last)
            return pair, [graph.relation[only]]
        pair, out = self._some_edges(first, last, _SAMPLED_EDGES[length])
        if length == 2:
            path, closing = self._between(graph.target[out], last[pair])
            return pair[path], [graph.relation[out[path]], graph.relation[closing]]
        back_pair, back = self._some_edges(last, first, _SAMPLED_EDGES[length])
        left, right = find_all(back_pair, pair)
        path, middle = self._between(graph.target[out[left]], graph.target[back[right]])
        left, right = left[path], right[path]
        closing = inverse(graph.relation[back[right]], graph.num_relations)
        return pair[left], [graph.relation[out[left]], graph.relation[middle], closing]

    def _between(self, first: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The edges from ``first[i]`` to ``last[i]``, as (``i``, edge). Loops do not count."""
        wanted = first * self.graph.num_entities + last
        place = np.searchsorted(self._pairs, wanted)
        count = (np.searchsorted(self._pairs, wanted, side="right") - place) * (first != last)
        if count.sum() > _MAX_PATHS:  # One of each set of parallel edges will do.
            place, count = place + self._rng.integers(count.clip(1)), count.clip(max=1)
        owner, place = spans(place, count)
        return owner, self._by_pair[place]

    def _some_edges(
        self, entities: np.ndarray, avoided: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to ``most`` evenly spread edges of each entity, to neither itself nor ``avoided``."""
        graph, degree = self.graph, self.graph.degree[entities]
        taken = np.minimum(degree, most)
        owner, step = spans(np.zeros_like(taken), taken)
        shift = self._rng.integers(degree)[owner]
        edge = graph.start[entities[owner]] + (step * degree[owner] + shift) // taken[owner]
        onward = (graph.target[edge] != entities[owner]) & (graph.target[edge] != avoided[owner])
        return owner[onward], edge[onward]
