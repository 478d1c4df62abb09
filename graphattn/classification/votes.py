"""The labels that an entity's walks run into."""

import numpy as np

from graphattn.classification.paths import Walks
from graphattn.classification.views import View, seen_in

_PATHS = 4


class Voters:
    """The labelled entities. ``classes`` holds the class of each entity of the graph, or -1."""

    def __init__(self, classes: np.ndarray) -> None:
        self._classes = classes
        self._shares = np.bincount(classes[classes >= 0]) / np.count_nonzero(classes >= 0)

    def telling_views(self, views: dict[View, Walks], entities: np.ndarray) -> list[View]:
        """Closeness, and the paths that most surely lead to an entity of the same class."""
        found = []
        for view in (view for view in views if view.kind == "entities"):
            walks = self._to_others(views[view], entities)
            paths, owner = np.unique(walks.path, return_inverse=True)
            own = self._classes[entities[walks.row]]
            excess = (self._classes[walks.node] == own) - self._shares[own]
            # Each start has one say about each path, however many walks it makes.
            starts, start = np.unique(owner * len(entities) + walks.row, return_inverse=True)
            says = np.bincount(start, walks.chance * excess) / np.bincount(start, walks.chance)
            path = starts // len(entities)
            merit = np.bincount(path, says) / np.sqrt(np.bincount(path))
            found += [(m, view._replace(path=int(p))) for m, p in zip(merit, paths, strict=True)]
        found.sort(key=lambda each: -each[0])
        return [View("near"), *(view for merit, view in found[:_PATHS] if merit > 0)]

    def votes(
        self, views: dict[View, Walks], entities: np.ndarray, along: list[View]
    ) -> np.ndarray:
        """``[entities, along, classes]``: each class's share of the labels met, bar one's own."""
        votes = np.zeros((len(entities), len(along), len(self._shares)), np.float32)
        for place, view in enumerate(along):
            walks = self._to_others(seen_in(views, view), entities)
            np.add.at(votes[:, place], (walks.row, self._classes[walks.node]), walks.chance)
        totals = votes.sum(axis=2, keepdims=True)
        return np.divide(votes, totals, out=votes, where=totals > 0)

    def _to_others(self, walks: Walks, entities: np.ndarray) -> Walks:
        return walks.where((self._classes[walks.node] >= 0) & (walks.node != entities[walks.row]))
