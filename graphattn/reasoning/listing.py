"""Which triples are worth a place in a list, and in which order."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from graphattn.kg.iris import is_blank
from graphattn.progress import Progress
from graphattn.reasoning.calibration.estimator import Estimator
from graphattn.reasoning.graph.index import edges_to, forwards
from graphattn.reasoning.view import View

# The search ranks a triple without its mirror. Twice the rows that are wanted, and this many more,
# then get their final probability.
_SPARE = 30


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
    rows = _allowed(reasoner.view, ranked, count)
    probability = estimator.estimate(edges_to(query, [row[2] for row in rows]))
    best = np.argsort(-probability, kind="stable").tolist()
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
    probabilities. A fact and its mirror take one row."""
    view = estimator.reasoner.view
    triples, rough = estimator.likeliest(relations, top, progress)
    # The mean with its mirror's can lift a probability, but only if the mirror's is above it.
    kept = (rough >= min_probability) & (entailed | (rough < 1))
    kept &= _make_sense(view, triples) & _can_be_looked_up(view, triples)
    triples, rough = triples[kept], rough[kept]
    mirrors = forwards(view.habits.mirrored(triples), len(view.relations))
    shape = view.graph.num_entities, len(view.relations), view.graph.num_entities
    codes = np.minimum(*(np.ravel_multi_index(each.T, shape) for each in (triples, mirrors)))
    first = np.sort(np.unique(codes, return_index=True)[1])

    rows = ((*triples[row].tolist(), row) for row in first)
    chosen = [
        row[3] for row in _allowed(view, rows, len(first) if top is None else 2 * top + _SPARE)
    ]
    triples, probability = triples[chosen], rough[chosen]
    is_shared = (mirrors[chosen] != triples).any(1)
    probability[is_shared] = estimator.estimate(triples[is_shared])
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


def _can_be_looked_up(view: View, triples: np.ndarray) -> np.ndarray:
    """A blank node means something to a reader only if it has a label."""
    entities = view.kg.entities
    is_bare = [is_blank(name) and not entities.label(i) for i, name in enumerate(entities)]
    return ~np.array(is_bare, bool)[triples[:, ::2]].any(1)
