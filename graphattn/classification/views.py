"""What is around an entity, as several bags of features that can be weighed against each other."""

from typing import NamedTuple

import numpy as np

from graphattn.classification.paths import PathGraph, Walks

_DEPTH = 3
_BATCH = 512  # Entities that are walked from at a time.
BUDGET = 1000  # Edges followed per entity and step.
_NEAR_STEPS, _NEAR_BUDGET = 6, 400


class View(NamedTuple):
    """One bag of features. With ``path``, only the features that lie along it.

    ``kind`` is ``"entities"`` or ``"values"`` for what lies ``depth`` steps away, ``"shape"`` for
    which paths of that length exist, ``"ends"`` for what any path ends in, by its last step alone,
    and ``"near"`` for closeness by any relation.
    """

    kind: str
    depth: int = 0
    path: int | None = None


def surroundings(graph: PathGraph, entities: np.ndarray) -> dict[View, Walks]:
    """The features ``(path, node)`` of each view. Each counts by its probability's root."""
    parts = [_surroundings(graph, batch) for batch in batches(entities)]
    return {
        view: joined([p[view]._replace(row=p[view].row + _BATCH * n) for n, p in enumerate(parts)])
        for view in parts[0]
    }


def batches(entities: np.ndarray) -> list[np.ndarray]:
    """The entities, as many at a time as can be walked from in little memory."""
    return [entities[start : start + _BATCH] for start in range(0, len(entities), _BATCH)]


def _surroundings(graph: PathGraph, entities: np.ndarray) -> dict[View, Walks]:
    views = {View("near"): _near(graph, entities)}
    walks = Walks.starting_at(entities)
    for depth in range(1, _DEPTH + 1):
        choices = graph.typed.choices(walks, BUDGET)
        counted = choices.probability * np.log2(1 + graph.typed.fan_out(choices))
        shape = choices._replace(node=np.zeros_like(choices.node), probability=counted)
        views[View("shape", depth)] = shape.merged()
        # A hub is sampled for what lies beyond it, so the last step needs no samples. Nor does a
        # step back, as from a class to its other members: the class itself says as much.
        leads_on = (depth < _DEPTH) & ~graph.turns_back(choices.path)
        walks = graph.typed.follow(choices, BUDGET, graph.hub_sample * leads_on)
        views[View("values", depth)] = walks.where(walks.node >= graph.num_entities)
        # A walk that has come home would only repeat the shorter ones.
        walks = walks.where((walks.node < graph.num_entities) & (walks.node != entities[walks.row]))
        views[View("entities", depth)] = walks
    ends = joined([walks for view, walks in views.items() if view.kind in ("entities", "values")])
    views[View("ends")] = ends._replace(path=graph.typed.last_step(ends.path)).merged()
    return views


def seen_in(views: dict[View, Walks], view: View) -> Walks:
    """The features of any view, from the result of ``surroundings``."""
    whole = views[view._replace(path=None)]
    return whole if view.path is None else whole.where(whole.path == view.path)


def of_rows(views: dict[View, Walks], chosen: np.ndarray) -> dict[View, Walks]:
    """The result of ``surroundings`` for the entities where ``chosen`` is true."""
    new_row = chosen.cumsum() - 1
    parts = {view: walks.where(chosen[walks.row]) for view, walks in views.items()}
    return {view: walks._replace(row=new_row[walks.row]) for view, walks in parts.items()}


def joined(parts: list[Walks]) -> Walks:
    return Walks(*map(np.concatenate, zip(*parts, strict=True)))


def _near(graph: PathGraph, entities: np.ndarray) -> Walks:
    """Where a walk of a few steps along any relations spends its time."""
    visits = [Walks.starting_at(entities)]
    for _ in range(_NEAR_STEPS):
        choices = graph.untyped.choices(visits[-1], _NEAR_BUDGET)
        choices = choices._replace(path=np.zeros_like(choices.path))
        visits.append(graph.untyped.follow(choices, _NEAR_BUDGET))
    return joined(visits).merged()
