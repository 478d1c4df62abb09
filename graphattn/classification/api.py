"""``classify``: check the labels, hide what gives them away, train, and predict."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import torch

from graphattn.classification.classifier import Classification, Classifier
from graphattn.classification.ensemble import HeldOut, train
from graphattn.classification.given import by_entity, distinct_labels, to_predict
from graphattn.classification.graphs import for_training
from graphattn.classification.leakage import Comparison, predicates_of, spelled_labels
from graphattn.classification.paths import PathGraph
from graphattn.classification.population import types_of_labelled, unlabelled
from graphattn.classification.storage import State
from graphattn.errors import check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.kg.truths import MIN_TRUTH

_NAMED = 8  # Predicates in one warning.


def classify(
    kg: KnowledgeGraph,
    labels: Mapping[str, str],
    *,
    entities: Iterable[str] | None = None,
    seed: int = 0,
    min_truth: float = MIN_TRUTH,
) -> Classification:
    """Learn from the labelled entities of a graph, and label others.

    >>> teams = {"ann": "red", "bo": "red", "cy": "red", "di": "blue", "ed": "blue", "flo": "blue"}
    >>> kg = KnowledgeGraph.from_triples((who, "plays for", team) for who, team in teams.items())
    >>> labels = {"ann": "north", "bo": "north", "di": "south", "ed": "south"}
    >>> classify(kg, labels, entities=["cy", "flo"]).predictions
    {'cy': 'north', 'flo': 'south'}

    Args:
        labels: A label for each of some entities.
        entities: The unlabelled entities to predict. By default those that are in a class of a
            labelled one or in a subclass, or all of them if some labelled entity has no class.
        seed: Fixes the folds and the first weights, and with them the result.
        min_truth: A statement that is less probable is not read, here or in a later graph.
    """
    task = Task(kg, labels, min_truth)
    return task.solve(task.unlabelled() if entities is None else entities, seed=seed)


class Task:
    """A graph with some labels, checked."""

    def __init__(
        self, kg: KnowledgeGraph, labels: Mapping[str, str], min_truth: float = MIN_TRUTH
    ) -> None:
        check_graph(kg)
        given = by_entity(kg, labels)
        self._kg, self._min_truth = for_training(kg, min_truth), float(min_truth)
        self._labels = distinct_labels(given)
        places = {label: place for place, label in enumerate(self._labels)}
        self._classes = np.full(len(kg.entities), -1, np.int64)
        self._classes[list(given)] = [places[label] for label in given.values()]
        self._spelled = spelled_labels(self._kg, self._classes, self._labels)
        # A class that states the label must not limit what is predicted, so it is hidden first.
        self._visible = self._spelled.hidden_in(self._kg, self._classes)
        self._types = types_of_labelled(self._visible, self._classes)

    def unlabelled(self, *, any_class: bool = False) -> list[str]:
        """The entities to predict by default."""
        found = unlabelled(self._kg, self._classes, self._types[:0] if any_class else self._types)
        return [self._kg.entities[entity] for entity in found.tolist()]

    def solve(self, entities: Iterable[str], *, seed: int = 0, **network: int) -> Classification:
        """Train for ``entities``, and predict them."""
        names = [entities] if isinstance(entities, str) else list(entities)
        with torch.inference_mode(False):
            state, _ = self.train(names, seed=seed, **network)
            return Classifier(state).predict(entities=names)

    def train(self, entities: list[str], *, seed: int = 0, **network: int) -> tuple[State, HeldOut]:
        """``network`` are options of ``Network``, for a benchmark's ablations."""
        kg, classes = self._kg, self._classes
        seed = check_count("seed", seed, least=0) % 2**63
        comparison = Comparison(self._visible, classes, to_predict(kg, classes, entities))
        leaks = self._spelled._replace(absent=comparison.absent)
        self._warn(
            leaks.stating,
            "The graph states labels by {}. They are read off where they exist, and the model "
            "learns, and is cross-validated, without those statements.",
        )
        self._warn(
            comparison.rarer,
            "The entities to predict have statements by {} less often than the labelled ones, "
            "or never. The cross-validated accuracy allows for that.",
        )
        graph = PathGraph(leaks.hidden_in(kg, classes))
        comparable = graph.on(comparison.thinned(graph.kg, np.random.default_rng(seed)))
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            learned, held_out = train(graph, comparable, classes, **network)
        found = leaks, learned, held_out.accuracy()
        return State(kg, self._labels, classes, self._types, *found, self._min_truth), held_out

    def _warn(self, kinds: np.ndarray, message: str) -> None:
        if names := predicates_of(self._kg, kinds):
            more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
            warnings.warn(message.format(", ".join(map(repr, names[:_NAMED])) + more), stacklevel=5)
