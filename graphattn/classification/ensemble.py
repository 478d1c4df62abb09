"""The three models, their cross-validation, and the decoder that weighs them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from graphattn.classification.network import Network, neighbourhood, shared_nodes
from graphattn.classification.paths import PathGraph, Walks
from graphattn.classification.ridge import Hyperparameters, Ridge, tune
from graphattn.classification.rules import LabelRules
from graphattn.classification.views import View, batches, of_rows, surroundings

MODELS = ("ridge", "network", "rules")
_PRIOR_WEIGHTS = np.array([5.0, 0.3, 0.3])  # Ridge scores lie near 0 to 1; the others are logits.
_FOLDS = 5
_MAX_FITTED = 4000  # The cost of the ridge grows with the cube of these two.
_MAX_TUNED = 400


class Learned(NamedTuple):
    """All that training finds. The ridge and the rules follow from it and the graph in a moment.

    Attributes:
        entities: The labelled entities that were fitted.
        embedded: The nodes that the networks have an embedding for.
        networks: One from each fold.
        weights: The decoder's, for each of ``MODELS``.
    """

    entities: np.ndarray
    hyperparameters: Hyperparameters
    embedded: np.ndarray
    networks: Sequence[Network]
    weights: np.ndarray = _PRIOR_WEIGHTS


class HeldOut(NamedTuple):
    """Scores ``[N, classes, models]`` from models that saw no label of the entity's fold.

    The decoder learns from ``scores``. The accuracy is that of ``comparable``, which come from a
    graph in which the entity has no more to go by than those to predict.
    """

    y: np.ndarray
    fold: np.ndarray
    scores: np.ndarray
    comparable: np.ndarray

    def weights(self, models: Sequence[str] = MODELS, without_fold: int = -1) -> np.ndarray:
        """The decoder: the likeliest weights, none negative, under a Gaussian prior."""
        rows = self.fold != without_fold
        scores, y = self.scores[rows], self.y[rows]
        own = scores[np.arange(len(y)), y].sum(axis=0)

        def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
            log_p, offset = log_softmax(scores @ weights, axis=1), weights / _PRIOR_WEIGHTS - 1
            gradient = np.einsum("nc,ncm->m", np.exp(log_p), scores) - own + offset / _PRIOR_WEIGHTS
            return offset @ offset / 2 - log_p[np.arange(len(y)), y].sum(), gradient

        # Never quite 0, or all labels would tie where nothing can be learned.
        least = dict(zip(MODELS, _PRIOR_WEIGHTS / 100, strict=True))
        bounds = [(least[name], None) if name in models else (0, 0) for name in MODELS]
        return minimize(loss, _PRIOR_WEIGHTS, jac=True, bounds=bounds).x

    def accuracy(self, models: Sequence[str] = MODELS) -> float:
        """Each fold is decoded with the weights that the other folds give."""
        weights = np.stack([self.weights(models, fold) for fold in range(self.fold.max() + 1)])
        logits = np.einsum("ncm,nm->nc", self.comparable, weights[self.fold])
        return float((logits.argmax(axis=1) == self.y).mean())


def train(
    graph: PathGraph, comparable: PathGraph, classes: np.ndarray, **network: int
) -> tuple[Learned, HeldOut]:
    """Fit every model to each four fifths of the labels, all choices included.

    ``classes`` holds each entity's class, or -1. ``network`` are options of ``Network``.
    """
    entities = _sample(classes, _MAX_FITTED)
    y, targets = classes[entities], np.eye(classes.max() + 1)[classes[entities]]
    fold = np.argsort(np.argsort(y, kind="stable")) % _FOLDS  # Each class is shared out evenly.
    views = surroundings(graph, entities)
    embedded = shared_nodes(views)
    around = [neighbourhood(graph, batch, embedded) for batch in batches(entities)]
    networks, (scores, thinned) = [], np.zeros((2, *targets.shape, len(MODELS)))
    for held in (fold == each for each in np.unique(fold)):
        known = classes.copy()
        known[entities[held]] = -1
        seen = of_rows(views, ~held)
        net = Network(graph.kg, len(embedded), targets.shape[1], **network)
        net.fit(around, [torch.from_numpy(known[batch]) for batch in batches(entities)])
        networks.append(net)
        tuned = _tuned(seen, targets[~held])
        models = Models(Learned(entities[~held], tuned, embedded, [net]), seen, known)
        scores[held] = thinned[held] = models.scores(graph, entities[held])
        if comparable is not graph:
            thinned[held] = models.scores(comparable, entities[held])
    held_out = HeldOut(y, fold, scores, thinned)
    learned = Learned(entities, _tuned(views, targets), embedded, networks, held_out.weights())
    return learned, held_out


class Models:
    """The networks of ``learned``, and the ridge and the rules fitted to its entities, whose
    surroundings are ``views``."""

    def __init__(self, learned: Learned, views: dict[View, Walks], classes: np.ndarray) -> None:
        self._num_classes, self._weights = learned.networks[0].lin_out.out_features, learned.weights
        targets = np.eye(self._num_classes)[classes[learned.entities]]
        self._ridge = Ridge(learned.hyperparameters, views, targets)
        self.rules = LabelRules(views, targets, classes)
        self.embedded, self.networks = learned.embedded, learned.networks

    @torch.no_grad()
    def scores(self, graph: PathGraph, entities: np.ndarray) -> np.ndarray:
        """``[entities, classes, models]``."""
        found = [np.empty((0, self._num_classes, len(MODELS)))]
        for batch in batches(entities):
            views, around = surroundings(graph, batch), neighbourhood(graph, batch, self.embedded)
            attended = torch.stack([net(around).log_softmax(dim=1) for net in self.networks])
            columns = self._ridge.scores(views, len(batch)), attended.mean(dim=0).numpy()
            found.append(np.stack([*columns, self.rules.scores(views, len(batch))], axis=2))
        return np.concatenate(found)

    def probabilities(self, graph: PathGraph, entities: np.ndarray) -> np.ndarray:
        """``[entities, classes]``."""
        return softmax(self.scores(graph, entities) @ self._weights, axis=1)


def _tuned(views: dict[View, Walks], targets: np.ndarray) -> Hyperparameters:
    return tune(of_rows(views, np.arange(len(targets)) < _MAX_TUNED), targets[:_MAX_TUNED])


def _sample(classes: np.ndarray, count: int) -> np.ndarray:
    """Up to ``count`` labelled entities in random order, with each class among them."""
    labelled = np.flatnonzero(classes >= 0)
    shuffled = labelled[torch.randperm(len(labelled)).numpy()]
    is_first = np.zeros(len(shuffled), bool)
    is_first[np.unique(classes[shuffled], return_index=True)[1]] = True
    return shuffled[np.sort(np.argsort(~is_first, kind="stable")[:count])]
