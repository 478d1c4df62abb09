"""Fitting a calibrator to a graph, and asking it."""

from typing import NamedTuple

import numpy as np
import torch

from graphattn.progress import Progress
from graphattn.reasoning.calibration import queries as asking
from graphattn.reasoning.calibration.calibrator import Calibrator, query_features
from graphattn.reasoning.graph.index import Graph, both_ways, find_all, ids_among
from graphattn.reasoning.ranking import batches
from graphattn.reasoning.reasoner import Reasoner, Shares
from graphattn.reasoning.splits.splitting import fingerprints

QUERIES = 4000  # That a calibration asks.
_FOLDS, _ENOUGH_HIDDEN = 10, 2000
_WITH_ANSWER = 0.4  # The share of the queries that are chosen for having a hidden answer.
_COUNTED_QUERIES = 20_000
_ALWAYS_KEPT, _LEAST_KEPT = 0.03, 0.005  # Answers less likely than the first are sampled.


class Fold(NamedTuple):
    reasoner: Reasoner
    hidden: Graph  # True triples that its graph lacks.


def hiding(reasoner: Reasoner) -> list[Fold]:
    """The graph without a tenth of its triples; a small one again without other tenths."""
    graph, kg = reasoner.view.graph, reasoner.view.kg
    named = graph.triples.copy()
    named[:, 1] = ids_among(reasoner.model.relations, kg.relations)[named[:, 1]]
    rows = np.flatnonzero(reasoner.view.are_assertions(graph.triples) & (graph.truth == 1))
    rows = rows[np.argsort(fingerprints(kg, named[rows], seed=1))]
    parts = np.array_split(rows, _FOLDS)[: 1 + _FOLDS * _ENOUGH_HIDDEN // max(len(rows), 1)]
    return [
        Fold(reasoner.without(part), graph.with_triples(graph.triples[part]))
        for part in parts
        if 0 < len(part) < len(graph.triples)
    ]


@torch.inference_mode(False)
@torch.enable_grad()
def calibrate(
    folds: list[Fold], progress: Progress, *, queries: int = QUERIES, also_withheld: float = 0.0
) -> Calibrator:
    calibrator, rng = Calibrator(), np.random.default_rng(0)
    if not folds:
        return calibrator
    hidden, visible = len(folds[0].hidden.triples), len(folds[0].reasoner.view.graph.triples)
    folds = [Fold(r, h.with_triples(h.triples[~r.view.settled.holds(h.triples)])) for r, h in folds]
    counted = [_Queries.of(fold, _COUNTED_QUERIES // len(folds), rng) for fold in folds]
    _, features, lacking, weight = map(np.concatenate, zip(*counted, strict=True))
    calibrator.fit_lacking(features, lacking, _in_examples(weight, lacking > 0))

    examples = []
    for number, (fold, each) in enumerate(zip(folds, counted, strict=True)):
        chosen, weight = each.chosen(fold, calibrator, queries // len(folds), rng)
        for done, rows in enumerate(planned := list(batches(chosen, fold.hidden.num_entities)), 1):
            examples.append(_examples(fold, calibrator, chosen[rows], weight[rows], rng))
            progress.update((number + done / len(planned)) / len(folds), "on hidden triples")
    if examples:
        features, is_hidden, weight = map(np.concatenate, zip(*examples, strict=True))
        share = hidden / (visible + hidden * (1 + also_withheld))
        weight = _in_examples(weight, is_hidden)
        calibrator.fit_odds(
            features, is_hidden, weight, hidden_share=share, also_withheld=also_withheld
        )
    return calibrator


class _Queries(NamedTuple):
    """Queries with hidden answers and a sample of those without, and how many each stands for."""

    queries: np.ndarray
    features: np.ndarray
    lacking: np.ndarray
    weight: np.ndarray

    @staticmethod
    def of(fold: Fold, most: int, rng: np.random.Generator) -> "_Queries":
        statistics, hidden = fold.reasoner.view.statistics, fold.hidden
        without, weight = asking.sample(statistics, np.flatnonzero(statistics.num_heads), most, rng)
        is_without = hidden.answering(without)[1] == 0
        lacking = np.unique(both_ways(hidden.triples, hidden.num_relations)[:, :2], axis=0)
        kept = rng.permutation(lacking)[:most]
        queries = np.concatenate([kept, without[is_without]])
        weight = np.append(np.full(len(kept), len(lacking) / max(len(kept), 1)), weight[is_without])
        features = query_features(statistics, queries)
        return _Queries(queries, features, hidden.answering(queries)[1], weight)

    def chosen(
        self, fold: Fold, calibrator: Calibrator, budget: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Of those without a hidden answer, the ones that seem to lack one are likelier."""
        is_asked, inclusion = asking.is_asked(fold.reasoner.view.statistics)[self.queries[:, 1]], 0
        seeming = np.exp(calibrator.log_lacking(self.features) / 2) * self.weight
        for stratum, merit, share in (
            (self.lacking > 0, self.lacking**0.5, _WITH_ANSWER),
            (self.lacking == 0, seeming, 1 - _WITH_ANSWER),
        ):
            merit = merit * (stratum & is_asked)
            inclusion += (merit * share * budget / max(merit.sum(), 1e-9)).clip(max=1)
        kept = rng.random(len(self.queries)) < inclusion
        return self.queries[kept], self.weight[kept] / np.asarray(inclusion)[kept]


def _in_examples(weight: np.ndarray, is_positive: np.ndarray) -> np.ndarray:
    """Scaled so that a positive counts about once, which is what the priors are weighed against."""
    return weight / (weight[is_positive].mean() if is_positive.any() else 1)


def _examples(
    fold: Fold,
    calibrator: Calibrator,
    queries: np.ndarray,
    weight: np.ndarray,
    rng: np.random.Generator,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """(features, whether hidden, weight) for a sample of the queries' candidates."""
    found = Guesses.of(fold.reasoner, calibrator, queries)
    is_hidden = fold.hidden.holds(found.edges)
    inclusion = np.where(is_hidden, 1, (found.rough / _ALWAYS_KEPT).clip(_LEAST_KEPT, 1))
    kept = rng.random(len(inclusion)) < inclusion
    features = found.features(fold.reasoner, calibrator, kept)
    return features, is_hidden[kept], (weight[found.query] / inclusion)[kept]


class Guesses(NamedTuple):
    """The listed candidates of some queries whose truth is open."""

    query: np.ndarray
    edges: np.ndarray
    log_share: np.ndarray
    best: np.ndarray
    rough: np.ndarray  # The share, times the answers that the query seems to lack or 0.2 if more.

    @staticmethod
    def of(reasoner: Reasoner, calibrator: Calibrator, queries: np.ndarray) -> "Guesses":
        shares = reasoner.shares(queries)
        (candidates, count, _), log_share = shares
        is_open = (count > 0) & (candidates.entity < reasoner.view.graph.num_entities)
        query, log_share = candidates.query[is_open], log_share[is_open]
        lacking = np.exp(calibrator.log_lacking(query_features(reasoner.view.statistics, queries)))
        edges = np.column_stack([queries[query], candidates.entity[is_open]])
        rough = np.exp(log_share) * lacking.clip(0.2)[query]
        return Guesses(query, edges, log_share, _best(shares)[query], rough)

    def features(self, reasoner: Reasoner, calibrator: Calibrator, kept: np.ndarray) -> np.ndarray:
        parts = self.edges[kept], self.log_share[kept], self.best[kept]
        return calibrator.answer_features(reasoner.view.statistics, *parts)


def _best(shares: Shares) -> np.ndarray:
    (candidates, count, _), log_share = shares
    starts = np.append(0, candidates.others[:-1] + 1)
    return np.maximum.reduceat(np.where(count > 0, log_share, -25), starts)


def estimate(
    reasoner: Reasoner, calibrator: Calibrator, edges: np.ndarray, progress: Progress | None = None
) -> np.ndarray:
    """The probability of each (entity, relation, answer) row, before constraints have their say."""
    edges = asking.as_asked(edges, asking.is_asked(reasoner.view.statistics))
    probability = np.where(
        reasoner.view.stated.holds(edges), 1, reasoner.view.probable.truth_of(edges)
    )
    is_open = np.flatnonzero(~reasoner.view.settled.holds(edges))
    queries, query_of = np.unique(edges[is_open, :2], axis=0, return_inverse=True)
    order = np.argsort(query_of.ravel(), kind="stable")
    for done, rows in enumerate(
        planned := list(batches(queries, reasoner.view.graph.num_entities)), 1
    ):
        shares = reasoner.shares(queries[rows])
        query, place = find_all(query_of.ravel()[order], rows)
        at = is_open[order[place]]
        log_share = shares.log_share[shares.evidence.candidates.find(query, edges[at, 2])]
        features = calibrator.answer_features(
            reasoner.view.statistics, edges[at], log_share, _best(shares)[query]
        )
        probability[at] = np.maximum(probability[at], calibrator.probabilities(features))
        if progress:
            progress.update(done / len(planned), f"{len(edges):,} triples")
    return probability
