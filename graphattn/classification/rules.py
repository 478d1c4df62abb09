"""Rules that conclude a label from one path, mined by counting the labelled entities.

A rule's body is a path and its end: a constant, anything, or an entity with a given label. As in
AnyBURL (Meilicke et al. 2019), a label is as likely as the best rule that concludes it.
"""

import numpy as np
from scipy import sparse

from graphattn.classification.paths import Walks, fingerprint
from graphattn.classification.views import View, joined

ANYTHING = -1  # The end of a body. "An entity with the label c" is ANYTHING - 1 - c.
_MIN_SUPPORT = 2


class LabelRules:
    """Mined from the entities that ``views`` describes, whose classes ``targets`` marks with 1.

    ``classes`` holds the class of each entity of the graph, or -1.

    Attributes:
        path, end: Each rule's body.
        label: Its conclusion.
        support, matches: For how many labelled entities it is right, and its body holds.
        confidence: Their ratio, drawn towards the label's share, and more so for a longer body.
    """

    def __init__(self, views: dict[View, Walks], targets: np.ndarray, classes: np.ndarray) -> None:
        self._classes = classes
        self._shares = (targets.sum(axis=0) + 1) / (len(targets) + targets.shape[1])
        bodies, depth = self._bodies(views)
        keys, first, body = np.unique(
            fingerprint(bodies.path, bodies.node), return_index=True, return_inverse=True
        )
        matches = np.bincount(body)
        places = (body, targets.argmax(axis=1)[bodies.row])
        counts = sparse.coo_array((np.ones(len(body)), places), (len(keys), targets.shape[1]))
        counts.sum_duplicates()
        body, label, support = counts.row, counts.col, counts.data
        pseudocount = 2.0 ** depth[first[body]]
        confidence = (support + pseudocount * self._shares[label]) / (matches[body] + pseudocount)
        useful = np.flatnonzero((support >= _MIN_SUPPORT) & (confidence > self._shares[label]))
        order = useful[np.lexsort((-confidence[useful], body[useful]))]
        best = order[np.unique(body[order], return_index=True)[1]]  # One rule for each body.

        body, self.label, self.confidence = body[best], label[best], confidence[best]
        self._keys, (_, self.path, self.end, _) = keys[body], bodies.where(first[body])
        self.support, self.matches = support[best].astype(int), matches[body]

    def firing(self, views: dict[View, Walks]) -> tuple[np.ndarray, np.ndarray]:
        """(row of the entities, a rule that applies to it)."""
        bodies, _ = self._bodies(views)
        keys = fingerprint(bodies.path, bodies.node)
        known = np.isin(keys, self._keys)
        return bodies.row[known], np.searchsorted(self._keys, keys[known])

    def scores(self, views: dict[View, Walks], count: int) -> np.ndarray:
        """``[count, classes]``: the log-odds of each label's best rule, or else of its share."""
        best, (row, rule) = np.tile(self._shares, (count, 1)), self.firing(views)
        np.maximum.at(best, (row, self.label[rule]), self.confidence[rule])
        return np.log(best / (1 - best))

    def _bodies(self, views: dict[View, Walks]) -> tuple[Walks, np.ndarray]:
        """The bodies that hold for each entity, once each, and their lengths."""
        parts = []
        for view, walks in views.items():
            if view.kind == "shape":
                parts.append((walks._replace(node=np.full_like(walks.node, ANYTHING)), view.depth))
            elif view.kind in ("entities", "values"):
                parts.append((walks, view.depth))
            if view.kind == "entities":  # No walk ends at its start, so no label tells itself.
                met = walks.where(np.isin(walks.node, np.flatnonzero(self._classes >= 0)))
                met = met._replace(node=ANYTHING - 1 - self._classes[met.node])
                parts.append((met.merged(), view.depth))
        depths = [np.full(len(walks.row), depth) for walks, depth in parts]
        return joined([walks for walks, _ in parts]), np.concatenate(depths)
