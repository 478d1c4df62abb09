"""The steps of classification, put together."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch

from graphattn.classification.network import Cases, Committee
from graphattn.classification.paths import PathGraph, Walks
from graphattn.classification.ridge import Ridge, choose_recipe
from graphattn.classification.views import View, batches, surroundings
from graphattn.classification.votes import Voters
from graphattn.kg import KnowledgeGraph

_MAX_FITTED = 4000  # The cost of the first guess grows with the cube of these two.
_MAX_CHOOSING = 400


class Classifier:
    """Fitted to ``classes``, which holds each entity's place in ``labels``, or -1."""

    def __init__(
        self,
        kg: KnowledgeGraph,
        classes: np.ndarray,
        labels: Sequence[str],
        *,
        concepts: bool = True,
        rules: bool = True,
        max_steps: int = 30,
    ) -> None:
        self._graph, self._voters = PathGraph(kg), Voters(classes)
        entities = _sample(classes, _MAX_FITTED)
        targets = np.eye(len(labels))[classes[entities]]
        views = surroundings(self._graph, entities)
        few = {view: walks.where(walks.row < _MAX_CHOOSING) for view, walks in views.items()}
        self._ridge = Ridge(choose_recipe(few, targets[:_MAX_CHOOSING]), views, targets)
        self._along = self._voters.telling_views(few, entities[:_MAX_CHOOSING])
        # Neither scores nor votes hold an entity's own label, so it looks like an unlabelled one.
        cases = self._cases(self._ridge.left_out_scores, views, entities)
        y = torch.from_numpy(classes[entities])
        self.committee = Committee(
            cases, y, labels, kg if concepts else None, rules=rules, max_steps=max_steps
        )

    def probabilities(self, entities: np.ndarray) -> Iterator[np.ndarray]:
        """Each entity's probability of each class."""
        for batch in batches(entities):
            views = surroundings(self._graph, batch)
            cases = self._cases(self._ridge.scores(views, len(batch)), views, batch)
            yield from self.committee.probabilities(cases).numpy()

    def _cases(self, scores: np.ndarray, views: dict[View, Walks], entities: np.ndarray) -> Cases:
        votes = self._voters.votes(views, entities, self._along)
        dtype = torch.get_default_dtype()
        return Cases(torch.from_numpy(scores).to(dtype), torch.from_numpy(votes).to(dtype))


def _sample(classes: np.ndarray, count: int) -> np.ndarray:
    """Up to ``count`` labelled entities in random order, with each class among them."""
    labelled = np.flatnonzero(classes >= 0)
    shuffled = labelled[torch.randperm(len(labelled)).numpy()]
    is_first = np.zeros(len(shuffled), bool)
    is_first[np.unique(classes[shuffled], return_index=True)[1]] = True
    return shuffled[np.sort(np.argsort(~is_first, kind="stable")[:count])]
