"""All that the predictor learns about a graph without training: how much its literals count, and
what a score means."""

from dataclasses import replace

import numpy as np
import torch

from graphattn.kg.reviews import is_reviewed
from graphattn.progress import Progress
from graphattn.reasoning.calibration import samples
from graphattn.reasoning.calibration.calibrator import PRIOR, Calibrator, Sample
from graphattn.reasoning.calibration.guesses import Guesses
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.graph.index import both_ways
from graphattn.reasoning.ranking import batches
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.view import View

_WEIGHED = 1000  # Hidden triples, each of which is asked for in both directions.
_MAX_VERDICTS = 1000  # Of a longer review, a sample this large is fitted.


@torch.inference_mode(False)
@torch.enable_grad()
def weigh(reasoner: Reasoner, progress: Progress) -> mixer.Weights:
    """The weights under which hidden triples rank best. Empty if none can be hidden."""
    (folds, _), rng, found = samples.folds(reasoner.view, _WEIGHED), np.random.default_rng(0), []
    for done, fold in enumerate(folds, 1):
        partial = Reasoner(reasoner.model, fold.view)
        queries = both_ways(fold.asked, fold.hidden.num_relations)
        for rows in batches(queries, fold.hidden.num_entities):
            evidence = partial.evidence(queries[rows])
            found.append(mixer.Examples.of(evidence, queries[rows], fold.hidden, rng))
        progress.update(done / len(folds), "text and numbers, on hidden triples")
    if not found:
        return {}
    return mixer.fit(mixer.Examples.joined(found), len(reasoner.model.relations), reasoner.sources)


def calibrate(reasoner: Reasoner, progress: Progress) -> Calibrator:
    """Embeddings have seen the hidden triples, so they take no part. Their weights were fitted so
    that a share means the same with them as without."""
    view, model = reasoner.view, replace(reasoner.model, embeddings=None)
    (folds, share), found = samples.folds(view), []
    for done, fold in enumerate(folds, 1):
        for guesses in samples.hidden_guesses(Reasoner(model, fold.view), fold):
            found.append(_sample(guesses, fold.view, True))
        progress.update(done / len(folds) / 2, "on hidden triples")
    for part, guesses, weight in samples.open_guesses(Reasoner(model, view)) if found else ():
        found.append(_sample(guesses, view, False)._replace(weight=weight))
        progress.update((1 + part) / 2, "on the whole graph")
    return Calibrator.fitted(_joined(found), 2 * view.graph.num_relations, share)


def review(reasoner: Reasoner, calibrator: Calibrator) -> Calibrator:
    """Fitted to the triples that a review accepted or rejected, as they looked before it. Rows
    of probability 1 alone are no verdicts: they mean what any stated triple does."""
    view = reasoner.view
    if not (is_reviewed(view.kg) and len(view.false.triples)):
        return calibrator
    triples = np.concatenate([view.confirmed.triples, view.false.triples])
    triples = triples[np.argsort(view.chance(triples))[:_MAX_VERDICTS]]
    before = reasoner.without(np.flatnonzero(view.confirmed.holds(view.graph.triples)))
    reviewed, found = view.graph.with_triples(triples[~before.view.settled.holds(triples)]), []
    queries = np.unique(before.view.habits.as_asked(reviewed.triples)[:, :2], axis=0)
    for rows in batches(queries, view.graph.num_entities):
        guesses = Guesses.listed(before, queries[rows], reviewed)
        guesses = guesses.only(reviewed.holds(guesses.edges))
        found.append(_sample(guesses, before.view, view.confirmed.holds(guesses.edges)))
    return calibrator.reviewed(_joined(found))


def _sample(guesses: Guesses, view: View, is_true: bool | np.ndarray) -> Sample:
    ones = np.ones(len(guesses.edges))
    return Sample(*guesses.features(view), np.full(len(ones), is_true), ones)


def _joined(found: list[Sample]) -> Sample:
    empty = Sample(np.empty((0, len(PRIOR))), np.empty(0, int), np.empty(0, bool), np.empty(0))
    return Sample(*map(np.concatenate, zip(empty, *found, strict=True)))
