"""The probabilities of triples, and the search for a graph's likeliest missing ones."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattn.progress import Progress
from graphattn.reasoning.calibration.calibrator import Calibrator
from graphattn.reasoning.calibration.guesses import Guesses
from graphattn.reasoning.calibration.samples import plausible_queries, promise
from graphattn.reasoning.graph.index import Graph, backwards, forwards
from graphattn.reasoning.ranking import batches
from graphattn.reasoning.reasoner import Reasoner

_MIN_QUERIES, _QUERIES_PER_TRIPLE = 4000, 8
_ANSWERS = 2**22  # The most that a search keeps, shared out evenly among its queries.
_NEGLIGIBLE = -12.0  # A log-share below which an answer is looked at only if it is asked for.


class Estimator(NamedTuple):
    reasoner: Reasoner
    calibrator: Calibrator

    def answers(
        self, queries: np.ndarray, also: Graph | None = None, progress: Progress | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Batches of (edges, probabilities): the queries' answers that are not settled, but for the
        negligible ones that are not in ``also``. This is the evidence alone, from the queries' own
        direction. ``estimate`` gives a triple's one probability."""
        view = self.reasoner.view
        for done, rows in enumerate(planned := list(batches(queries, view.graph.num_entities)), 1):
            found = Guesses.listed(self.reasoner, queries[rows], also)
            matters = found.is_listed & (found.log_share > _NEGLIGIBLE)
            kept = matters | also.holds(found.edges) if also else matters
            found = found.only(kept)
            probability = self.calibrator.probabilities(*found.features(view))
            # An entity that is only described lacks all its triples, however complete the graph is.
            entity, relation = found.edges[:, :2].T
            is_new = (view.graph.degree[entity] == 0) & view.is_described[entity]
            usual = view.statistics.num_heads[relation] / view.graph.num_entities
            probability = np.maximum(probability, is_new * usual * np.exp(found.log_share))
            probability[view.are_false(found.edges)] = 0
            # Where there is one value, its alternatives exclude each other.
            total = np.bincount(found.query, probability * matters[kept])[found.query]
            is_single = view.habits.is_single[found.edges[:, 1]]
            yield found.edges, probability / np.where(is_single, total.clip(1), 1)
            if progress:
                progress.update(done / len(planned), f"{len(queries):,} queries")

    def estimate(self, edges: np.ndarray, progress: Progress | None = None) -> np.ndarray:
        """The probability of each (entity, relation, answer) row, before constraints have their
        say. A triple and its mirror share the mean of theirs, unless one of them is certain."""
        view, mirrors = self.reasoner.view, self.reasoner.view.habits.mirrored(edges)
        own, other = view.graph.truth_of(edges), view.graph.truth_of(mirrors)
        truth, probability = np.where(own > 0, own, other), np.empty(len(edges))
        is_weak = (truth > 0) & (truth < 1)
        probability[~is_weak] = self._estimate(edges[~is_weak], progress)
        if is_weak.any():  # A weak triple is no evidence for itself, nor for its mirror.
            certain = self._replace(reasoner=self.reasoner.certain)
            proved = np.maximum(*map(view.probable.truth_of, (edges[is_weak], mirrors[is_weak])))
            probability[is_weak] = np.maximum(proved, certain._estimate(edges[is_weak], progress))
        return probability * ~view.are_false(edges)

    def _estimate(self, edges: np.ndarray, progress: Progress | None) -> np.ndarray:
        view = self.reasoner.view
        both = view.habits.as_asked(np.concatenate([edges, view.habits.mirrored(edges)]))
        is_open = ~view.settled.holds(both)
        is_open[len(edges) :] &= is_open[: len(edges)]
        guessed = np.zeros(len(both))
        guessed[is_open] = self._guessed(both[is_open], progress)
        # Under a one-to-one relation, an answer's alternatives exclude each other too.
        back = backwards(both, view.graph.num_relations)
        rows = is_open & view.habits.is_single[back[:, 1]] & (view.graph.degree[both[:, 0]] > 0)
        guessed[rows] = np.minimum(guessed[rows], self._guessed(back[rows], None))
        proved = np.where(view.stated.holds(both), 1, view.probable.truth_of(both))
        (own, mirror), proved = guessed.reshape(2, -1), proved.reshape(2, -1)
        alone, shared = np.maximum(own, proved[0]), np.maximum((own + mirror) / 2, proved.max(0))
        return np.where(is_open[len(edges) :], shared, alone)

    def _guessed(self, edges: np.ndarray, progress: Progress | None) -> np.ndarray:
        """What ``answers`` gives each of these."""
        if not len(edges):
            return np.empty(0)
        graph = self.reasoner.view.graph
        wanted = graph.with_triples(np.unique(forwards(edges, graph.num_relations), axis=0))
        guessed = np.zeros(len(wanted.target))
        for found, probability in self.answers(np.unique(edges[:, :2], axis=0), wanted, progress):
            edge = wanted.find(found)
            guessed[edge[edge >= 0]] = probability[edge >= 0]
        return guessed[wanted.find(edges)]

    def likeliest(
        self, relations: np.ndarray, top: int | None, progress: Progress
    ) -> tuple[np.ndarray, np.ndarray]:
        """Triples of these relations that the graph does not state, best first, with their
        probabilities as in ``answers``. With ``top``, only the most promising queries are asked."""
        view = self.reasoner.view
        queries, _ = plausible_queries(view, relations)
        budget = None if top is None else max(_MIN_QUERIES, _QUERIES_PER_TRIPLE * top)
        queries = queries[np.argsort(-promise(view, queries), kind="stable")[:budget]]
        is_wanted = np.isin(view.probable.triples[:, 1], relations)
        found = [(view.probable.triples[is_wanted], view.probable.truth[is_wanted])]
        for edges, probability in self.answers(queries, progress=progress):
            asked = len(np.unique(edges[:, 0] * 2 * len(view.relations) + edges[:, 1]))
            best = np.argsort(-probability, kind="stable")[: asked * _ANSWERS // len(queries)]
            found.append((forwards(edges[best], view.graph.num_relations), probability[best]))
        triples, probability = map(np.concatenate, zip(*found, strict=True))
        order = np.argsort(-probability, kind="stable")
        return triples[order], probability[order]
