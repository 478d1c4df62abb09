"""Which triples are worth a place in a list, and in which order."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphattn.datasets.graphs import has_blank
from graphattn.progress import Progress
from graphattn.reasoning.calibration.estimator import Estimator
from graphattn.reasoning.graph.index import edges_to
from graphattn.reasoning.view import View

# Rows are chosen by a cheaper number than the probability that they show, so more are chosen than
# are wanted: at least this many answers, and twice the triples plus this many.
_SPARE = 20


class Suggestion(NamedTuple):
    """A triple that the graph does not state, in full names."""

    head: str
    relation: str
    tail: str
    probability: float


def best_answers(
    estimator: Estimator, query: np.ndarray, count: int
) -> list[tuple[int, float, float]]:
    """(entity, score, probability) for the unstated answers with the best scores, likeliest
    first."""
    reasoner = estimator.reasoner
    ranked = ((*query.tolist(), *each) for each in reasoner.ranked(query))
    rows = _allowed(reasoner.view, ranked, max(count, _SPARE) if count else 0)
    probability = estimator.estimate(edges_to(query, [row[2] for row in rows]))
    best = np.argsort(-probability, kind="stable")[:count].tolist()
    return [(rows[place][2], rows[place][3], float(probability[place])) for place in best]


def best_triples(
    estimator: Estimator,
    relations: np.ndarray,
    top: int | None,
    min_probability: float,
    entailed: bool,
    progress: Progress,
) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest triples of these relations that the graph does not state, and their
    probabilities. A fact and its mirror take one row. None has a blank node, which a reader could
    not look up, nor a review name."""
    view = estimator.reasoner.view
    triples, rough = estimator.likeliest(relations, top, progress)
    kept = (rough >= min_probability) & (entailed | (rough < 1))
    kept &= _make_sense(view, triples) & ~has_blank(view.kg, triples)
    triples = triples[kept]
    mirrors = view.habits.mirror_triples(triples)
    shape = view.graph.num_entities, len(view.relations), view.graph.num_entities
    codes = np.minimum(*(np.ravel_multi_index(each.T, shape) for each in (triples, mirrors)))
    first = np.sort(np.unique(codes, return_index=True)[1])

    rows = ((*triples[row].tolist(), row) for row in first)
    chosen = [
        row[3] for row in _allowed(view, rows, len(first) if top is None else 2 * top + _SPARE)
    ]
    triples = triples[chosen]
    probability = estimator.estimate(triples)
    best = np.argsort(-probability, kind="stable")
    best = best[probability[best] >= min_probability][:top]
    return triples[best], probability[best]


def _allowed(view: View, rows: Iterator[tuple], count: int) -> list[tuple]:
    """The first ``count`` rows that make sense and are not ruled out. A row starts with an edge."""
    found: list[tuple] = []
    refused = 0
    while len(found) < count and (tried := [*islice(rows, count - len(found) + refused)]):
        edges = np.array([row[:3] for row in tried])
        places = np.flatnonzero(_make_sense(view, edges))
        places = places[~view.are_ruled_out(edges[places])]
        found += [tried[place] for place in places]
        refused += len(tried) - len(places)
    return found[:count]


def _make_sense(view: View, edges: np.ndarray) -> np.ndarray:
    """The ontology's own terms are answers only to a question about the ontology."""
    return view.is_schema_relation[edges[:, 1] % len(view.relations)] | view.are_assertions(edges)
