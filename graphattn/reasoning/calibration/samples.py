"""The two samples that a calibration compares: triples that were hidden from the graph, and the
guesses about the whole graph. Both are drawn by names, so one more triple hardly changes them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattn.reasoning.calibration.guesses import Guesses
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.ranking import batches
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.view import View

_FOLDS = 10
_HIDDEN, _QUERIES = 2000, 3000  # The two samples: hidden triples, and queries of the whole graph.
CALIBRATION_QUERIES = _HIDDEN + _QUERIES
_TELLING, _MIN_SHARED = 4, 0.02  # See `_telling`.
_MAX_PLAUSIBLE, _UNLIKELY = 5_000_000, 20_000  # Queries, past which either kind is sampled.
_ALWAYS_KEPT, _LEAST_KEPT = 0.03, 0.005  # Answers with a smaller share than the first are sampled.


class Fold(NamedTuple):
    view: View
    hidden: Graph  # The triples that it lacks, and does not entail.
    asked: np.ndarray  # A sample of those.


def folds(view: View, asked: int = _HIDDEN) -> tuple[list[Fold], float]:
    """The graph without a tenth of its triples, and a small graph again without other tenths,
    until about ``asked`` are hidden. The number is the share of all triples that are asked for."""
    graph = view.graph
    rows = np.flatnonzero(view.are_assertions(graph.triples))
    triples = graph.triples[rows]
    # A triple's position from 0 to 1 decides its fold. A triple may be missing alone, or together
    # with its mirror. So half of the pairs, chosen by their later digits, share one position.
    own, other = view.chance(triples), view.chance(view.habits.mirror_triples(triples))
    together = (own + other) % 1
    position = np.where((together * 1e3) % 1 < 0.5, together, own)
    share, found = min(1.0, asked / max(len(rows), 1)), []
    for fold in range(int(np.ceil(share * _FOLDS))):
        is_hidden = (position * _FOLDS).astype(int) == fold
        if 0 < is_hidden.sum() < len(graph.triples):
            rest = view.without(rows[is_hidden])
            is_open = is_hidden & ~rest.settled.holds(triples)
            hidden = graph.with_triples(triples[is_open])
            found.append(Fold(rest, hidden, triples[is_open & (position < share)]))
    return found, share


def hidden_guesses(reasoner: Reasoner, fold: Fold) -> Iterator[Guesses]:
    """``reasoner`` is on the fold's view. The whole graph has no guess like a triple that was an
    entity's only one, or that the evidence does not tell apart. So those are left out."""
    is_linked = fold.view.graph.degree > 0
    edges = fold.view.habits.as_asked(fold.asked[is_linked[fold.asked[:, ::2]].all(1)])
    queries, wanted = np.unique(edges[:, :2], axis=0), fold.hidden.with_triples(fold.asked)
    for rows in batches(queries, fold.hidden.num_entities):
        found = Guesses.listed(reasoner, queries[rows], fold.hidden, apart=True)
        yield found.only(found.is_listed & wanted.holds(found.edges) & is_linked[found.edges[:, 2]])


def open_guesses(reasoner: Reasoner) -> Iterator[tuple[float, Guesses, np.ndarray]]:
    """A sample of the guesses about the whole graph, in batches: how much of it is done, the
    guesses, and how many each stands for."""
    view = reasoner.view
    queries, weight = plausible_queries(view, np.flatnonzero(~view.is_schema_relation))
    merit = promise(view, queries) ** 0.7 * weight
    inclusion = np.ones(len(queries))
    scale = _QUERIES / max(merit.sum(), 1e-9)
    # A chance cannot pass 1, so the scale at which enough queries are drawn is found step by step.
    for _ in range(20 if len(queries) > _QUERIES else 0):
        inclusion = (scale * merit).clip(max=1)
        scale *= _QUERIES / inclusion.sum()
    kept = view.chance(queries[:, [0, 1, 0]], salt=1) < inclusion
    queries, weight = queries[kept], weight[kept] / inclusion[kept]
    for done, rows in enumerate(planned := list(batches(queries, view.graph.num_entities)), 1):
        found = Guesses.listed(reasoner, queries[rows])
        inclusion = (np.exp(found.log_share) / _ALWAYS_KEPT).clip(_LEAST_KEPT, 1)
        kept = (view.chance(found.edges) < inclusion) & view.are_assertions(found.edges)
        yield done / len(planned), found.only(kept), (weight[rows][found.query] / inclusion)[kept]


def plausible_queries(view: View, relations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Distinct queries for these relations, each in its asked direction, and how many queries each
    stands for. They are those whose entity has the relation or one that goes with it, and a sample
    of all others."""
    statistics, size = view.statistics, view.graph.num_entities
    both = np.concatenate([relations, relations + view.graph.num_relations])
    asked = both[(view.habits.is_asked & (statistics.num_heads > 0))[both]].tolist()
    sources = [_telling(view, relation) for relation in asked]
    inclusion = min(1, _MAX_PLAUSIBLE / (1 + sum(statistics.num_heads[s].sum() for s in sources)))
    of_others = min(1, _UNLIKELY / size / max(len(asked), 1))
    draw = view.chance(np.arange(size)[:, None] * np.array([1, 0, 1]), salt=2)
    found, weights = [np.empty((0, 2), int)], [np.empty(0)]
    for relation, telling in zip(asked, sources, strict=True):
        plausible = np.unique(np.concatenate([*map(statistics.heads, telling.tolist())]))
        others = np.setdiff1d(np.flatnonzero(draw < of_others), plausible, assume_unique=True)
        for entities, share in (
            (plausible[draw[plausible] < inclusion], inclusion),
            (others, of_others),
        ):
            found.append(np.stack([entities, np.full(len(entities), relation)], 1))
            weights.append(np.full(len(entities), 1 / share))
    return np.concatenate(found), np.concatenate(weights)


def promise(view: View, queries: np.ndarray) -> np.ndarray:
    """How much each query seems to lack, from counts alone."""
    by_habit = np.exp(sum(view.habits.of_queries(queries).values()))
    return by_habit + 10 * view.unmirrored.answering(queries)[1]


def _telling(view: View, relation: int) -> np.ndarray:
    """The relation, and the few others whose heads are likeliest to have it too."""
    shared = view.statistics.shared(relation)
    likeliest = np.argsort(-shared[:, 0] * np.sqrt(shared[:, 1]))[: _TELLING + 1]
    return np.union1d(likeliest[shared[likeliest, 0] >= _MIN_SHARED], relation)
