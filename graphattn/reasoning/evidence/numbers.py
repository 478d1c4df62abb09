"""Quantities, dates and coordinates as a source.

A relation has its usual gaps: neighbours lie near each other, and a child is born some decades
after a parent. A pair's feature is the logarithm of how much more often the relation's triples have
its gap than chance would have it (after Garcia-Duran and Niepert 2018).
"""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from graphattn.reasoning.evidence.peers import PEERS, Votes
from graphattn.reasoning.evidence.source import Evidence, Features, Proposal, Source, telling
from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import LiteralReason
from graphattn.reasoning.graph.index import spans
from graphattn.reasoning.graph.measures import Measure
from graphattn.reasoning.graph.statistics import Statistics

_HEADS, _ANSWERS, _SHUFFLES = 1024, 8, 8  # The sample on which a relation's gaps are counted.
_BINS, _DOUBT = 12, 1.0  # Each bin starts with this many triples, so that few of them say little.


class Numbers(Source):
    name = "numbers"
    weights: ClassVar = {
        "distance": 0.5,
        "place peers": 1.0,
        "differences": 0.3,
        "number peers": 0.5,
    }
    weighs_features_apart = True

    def __init__(self, measures: list[Measure], statistics: Statistics) -> None:
        self._measures, self._statistics, self._graph = measures, statistics, statistics.graph
        self._usual: dict[tuple[int, int], _Usual] = {}

    def propose(self, queries: np.ndarray) -> Proposal:
        near = [each.nearest(queries[:, 0], PEERS) for each in self._measures]
        votes = [
            Votes.of(self._graph, queries, row, peer, 1 / (1 + rank)) for row, peer, rank in near
        ]
        listed = [(row, entity) for row, entity, *_ in (*near, *votes)]

        def describe(evidence: Evidence) -> Features:
            candidates = evidence.candidates
            edges = np.column_stack([queries[candidates.query, :2], candidates.entity])
            found = {name: np.zeros(len(edges)) for name in self.weights}
            for number, measure in enumerate(self._measures):
                of_gap, of_peers = _features(measure)
                found[of_gap] += self._log_ratios(number, edges)
                found[of_peers] += votes[number].feature(candidates)
            return found

        return Proposal(listed, describe)

    def reasons(
        self, query: np.ndarray, naming: Naming, lifts: dict[str, float]
    ) -> Iterator[LiteralReason]:
        """For the place, and for the quantity that says most."""
        one, other = naming.entity(query[0]), naming.entity(query[2])
        ratios = [self._log_ratios(n, query[None])[0] for n in range(len(self._measures))]
        places = [n for n, each in enumerate(self._measures) if each.is_place]
        quantities = [n for n in np.argsort(ratios)[::-1].tolist() if n not in places]
        for number in (*places, *quantities[:1]):
            measure, relation = self._measures[number], naming.relation(query[1])
            (of_gap, of_peers), unit = _features(measure), " km" * measure.is_place
            if ratios[number] > 0 and (lift := telling(lifts, of_gap)):
                (gap,) = measure.gaps(query[:1], query[2:])
                gaps = self._usual[number, query[1]].gaps
                low, high = (f"{_rounded(each)}{unit}" for each in np.quantile(gaps, [0.25, 0.75]))
                what = f"The difference in {measure.name} from {one} to {other} is"
                what = f"The distance from {one} to {other} is" if measure.is_place else what
                usual = f"For the middle half of the {relation} triples it is {low} to {high}."
                yield LiteralReason(lift, f"{what} {_rounded(gap)}{unit}. {usual}")
            row, peer, rank = measure.nearest(query[:1], PEERS)
            votes = Votes.of(self._graph, query[None], row, peer, 1 / (1 + rank))
            for best in votes.best_for(query[2]) if (lift := telling(lifts, of_peers)) else ():
                near = f"{naming.entity(best)} is near {one} in {measure.name}"
                fact = naming.fact(np.array([best, *query[1:]]))
                yield LiteralReason(lift, f"{near}, and {fact}.")

    def _log_ratios(self, number: int, edges: np.ndarray) -> np.ndarray:
        measure, found = self._measures[number], np.zeros(len(edges))
        gaps = measure.gaps(edges[:, 0], edges[:, 2])
        for relation in np.unique(edges[np.isfinite(gaps), 1]).tolist():
            if (number, relation) not in self._usual:
                self._usual[number, relation] = _Usual(measure, self._statistics, relation)
            rows = (edges[:, 1] == relation) & np.isfinite(gaps)
            found[rows] = self._usual[number, relation].log_ratios(gaps[rows])
        return found


class _Usual:
    """The ``gaps`` of a relation's triples, against those between its heads and tails at random."""

    def __init__(self, measure: Measure, statistics: Statistics, relation: int) -> None:
        graph, heads = statistics.graph, statistics.heads(relation, _HEADS)
        queries = np.stack([heads, np.full(len(heads), relation)], 1)
        edges = spans(*graph.answering(queries), _ANSWERS)[1]
        edges = edges[np.isfinite(measure.gaps(graph.source[edges], graph.target[edges]))]
        sources, targets = graph.source[edges], graph.target[edges]
        self.gaps = measure.gaps(sources, targets)
        self._borders, self._ratios = np.empty(0), np.zeros(1)
        if len(edges):
            shuffled = np.random.default_rng(0).permutation(np.tile(targets, _SHUFFLES))
            chance = measure.gaps(np.tile(sources, _SHUFFLES), shuffled)
            both = np.append(np.tile(self.gaps, _SHUFFLES), chance)
            self._borders = np.unique(np.quantile(both, np.arange(1, _BINS) / _BINS))
            own, other = (
                np.bincount(self._bins(g), minlength=2 * _BINS) for g in (self.gaps, chance)
            )
            self._ratios = np.log((own + _DOUBT) / (other / _SHUFFLES + _DOUBT))

    def log_ratios(self, gaps: np.ndarray) -> np.ndarray:
        return self._ratios[self._bins(gaps)]

    def _bins(self, gaps: np.ndarray) -> np.ndarray:
        """A gap that equals a border, as 0 often does, has a bin of its own."""
        return np.searchsorted(self._borders, gaps) + np.searchsorted(self._borders, gaps, "right")


def _features(measure: Measure) -> tuple[str, str]:
    return ("distance", "place peers") if measure.is_place else ("differences", "number peers")


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if abs(number) >= 100 else f"{number:.3g}"
