"""Finding path rules: sample paths between each relation's pairs, then count what they predict.

This is AnyBURL's bottom-up method (Meilicke et al. 2019), for rules without constants.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattn.progress import Progress
from graphattn.reasoning.graph.index import Graph, find_all, inverse, spans
from graphattn.reasoning.graph.statistics import DOUBT
from graphattn.reasoning.limits import Limit
from graphattn.reasoning.rules import walks
from graphattn.reasoning.rules.paths import Walker

MAX_LENGTH = 3
_SAMPLED_PAIRS = 512
_SAMPLED_EDGES = {2: 256, 3: 16}  # By the body's length: how many edges to try at each end.
_MAX_PATHS = 100_000
_CANDIDATES = 150  # Of either sort, for each relation and length.
_COUNTING_STEPS = 50_000  # After this many edges, a rule's counts are left at a sample.
_MAX_STEPS_PER_ORIGIN = 5_000  # A rule that costs more would slow every query.


class Counts(NamedTuple):
    """A body joins ``pairs`` pairs of entities, and the head holds for ``support`` of them."""

    support: int
    pairs: int
    sampled: bool


class Counted(NamedTuple):
    head: int
    body: list[int]
    counts: Counts

    @property
    def weight(self) -> float:
        """Never 0, which would be no vote, nor 1, which is for the rules that a user is sure of."""
        weight = self.counts.support / (self.counts.pairs + DOUBT)
        return min(max(round(weight, 4), 0.0001), 0.9999)


def mine_paths(
    graph: Graph,
    progress: Progress,
    *,
    seed: int,
    max_length: int = MAX_LENGTH,
    min_support: int = 2,
    min_confidence: float = 0.01,
    max_rules: int = 200,
    limit: Limit | None = None,
) -> list[Counted]:
    """Each relation's ``max_rules`` best rules, by relation and then best first."""
    miner, rules = _Miner(graph, seed), []
    for head in range(graph.num_relations):
        # Short of time, each relation gets an equal turn, and tries its short bodies first.
        turn = limit and limit.share(1 / (graph.num_relations - head))
        if limit and limit.reached():
            break
        kept = []
        for body in miner.candidates(head, max_length):
            counts = miner.counts(head, body)
            if counts and counts.support >= max(min_support, min_confidence * counts.pairs):
                kept.append(Counted(head, body.tolist(), counts))
            if turn and turn.reached():
                break
        rules += sorted(kept, key=lambda rule: (-rule.weight, len(rule.body)))[:max_rules]
        progress.update((head + 1) / graph.num_relations, f"{len(rules):,} mined")
    return rules


class _Miner:
    def __init__(self, graph: Graph, seed: int) -> None:
        self.graph, self.rng = graph, np.random.default_rng(seed)
        self.walker = Walker(graph, MAX_LENGTH)
        pairs = graph.source * graph.num_entities + graph.target
        self._by_pair = np.argsort(pairs, kind="stable")
        self._pairs = pairs[self._by_pair]
        by_relation = np.argsort(graph.relation, kind="stable")
        counts = np.bincount(graph.relation, minlength=2 * graph.num_relations)
        self._frequency = counts.astype(float)
        self._edges_with = np.split(by_relation, np.cumsum(counts)[:-1])
        self._origins = [
            self.rng.permutation(np.unique(graph.source[edges])) for edges in self._edges_with
        ]

    def candidates(self, head: int, max_length: int) -> Iterator[np.ndarray]:
        """For each length, bodies that join many of a sample of the relation's pairs: the most of
        all, and the most for how common their relations are."""
        edges = self.rng.permutation(self._edges_with[head])[:_SAMPLED_PAIRS]
        first, last = self.graph.source[edges], self.graph.target[edges]
        for length in range(1, max_length + 1):
            pair, steps = self._paths(first[first != last], last[first != last], length)
            shape = (2 * self.graph.num_relations,) * length
            found = np.unique(np.ravel_multi_index(steps, shape) * _SAMPLED_PAIRS + pair)
            codes, hits = np.unique(found // _SAMPLED_PAIRS, return_counts=True)
            bodies = np.stack(np.unravel_index(codes, shape), 1)
            expected = self._frequency[bodies].prod(1)
            orders = [np.argsort(-merit, kind="stable") for merit in (hits, hits**2 / expected)]
            best = dict.fromkeys(np.stack(orders, 1)[:_CANDIDATES].ravel().tolist())
            yield from (body for body in bodies[list(best)] if body.tolist() != [head])

    def counts(self, head: int, body: np.ndarray) -> Counts | None:
        """None for a rule that is too slow to apply."""
        origins, walker = self._origins[body[0]], self.walker
        pairs, support, used, steps = walks.count_pairs(
            walker.edges, head, body, origins, _COUNTING_STEPS, *walker.scratch
        )
        if steps > used * _MAX_STEPS_PER_ORIGIN:
            return None
        return Counts(support, pairs, used < len(origins))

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
            place, count = place + self.rng.integers(count.clip(1)), count.clip(max=1)
        owner, place = spans(place, count)
        return owner, self._by_pair[place]

    def _some_edges(
        self, entities: np.ndarray, avoided: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Up to ``most`` evenly spread edges of each entity, to neither itself nor ``avoided``."""
        graph, degree = self.graph, self.graph.degree[entities]
        taken = np.minimum(degree, most)
        owner, step = spans(np.zeros_like(taken), taken)
        shift = self.rng.integers(degree)[owner]
        edge = graph.start[entities[owner]] + (step * degree[owner] + shift) // taken[owner]
        onward = (graph.target[edge] != entities[owner]) & (graph.target[edge] != avoided[owner])
        return owner[onward], edge[onward]
