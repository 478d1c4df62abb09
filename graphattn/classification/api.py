"""``classify``: check the labels, hide what gives them away, train, and predict."""

import warnings
from collections.abc import Iterable, Mapping

import numpy as np
import torch

from graphattn.classification.classifier import Classification, Classifier
from graphattn.classification.ensemble import HeldOut, train
from graphattn.classification.given import by_entity, distinct_labels, to_predict
from graphattn.classification.leakage import Comparison, Leaks, owners_of, predicates_of
from graphattn.classification.paths import PathGraph
from graphattn.classification.population import types_of_labelled, unlabelled
from graphattn.classification.storage import State
from graphattn.errors import check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph

_NOTABLE = 0.05  # A loss of accuracy that is worth a warning.
_NAMED = 8  # Predicates in one warning.


def classify(
    kg: KnowledgeGraph,
    labels: Mapping[str, str],
    *,
    entities: Iterable[str] | None = None,
    seed: int = 0,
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
    """
    task = Task(kg, labels)
    return task.solve(task.unlabelled() if entities is None else entities, seed=seed)


class Task:
    """A graph with some labels, checked."""

    def __init__(self, kg: KnowledgeGraph, labels: Mapping[str, str]) -> None:
        check_graph(kg)
        given = by_entity(kg, labels)
        self._kg, self._labels = kg, distinct_labels(given)
        places = {label: place for place, label in enumerate(self._labels)}
        self._classes = np.full(len(kg.entities), -1, np.int64)
        self._classes[list(given)] = [places[label] for label in given.values()]
        # A class that is the label would leave out the entities that lack it.
        spelled = Comparison(kg, self._classes, np.empty(0, np.int64)).leaks(self._labels)
        self._types = types_of_labelled(spelled.hidden_in(kg, self._classes), self._classes)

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
        wanted = to_predict(kg, classes, entities)
        comparison = Comparison(kg, classes, wanted)
        seed = check_count("seed", seed, least=0) % 2**63
        leaks = comparison.leaks(self._labels)
        graph = PathGraph(leaks.hidden_in(kg, classes))
        owners = owners_of(graph.kg, np.append(np.flatnonzero(classes >= 0), wanted))
        beyond, thinned = Comparison(graph.kg, classes, wanted, owners), graph.kg
        for each in (comparison, beyond):
            thinned = each.thinned(thinned, np.random.default_rng(seed))
        comparable = graph if thinned is graph.kg else PathGraph(thinned, graph.thresholds)
        with torch.random.fork_rng(devices=[]), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            learned, held_out = train(graph, comparable, classes, **network)
        accuracy = held_out.accuracy(held_out.comparable)
        rarer = np.append(comparison.rarer, beyond.rarer)
        self._warn(leaks, rarer, accuracy, held_out.accuracy(held_out.scores))
        return State(kg, self._labels, classes, self._types, leaks, learned, accuracy), held_out

    def _warn(self, leaks: Leaks, rarer: np.ndarray, accuracy: float, with_all: float) -> None:
        stating = predicates_of(self._kg, leaks.stating)
        absent = [name for name in predicates_of(self._kg, leaks.absent) if name not in stating]
        notes = []
        if stating:
            notes.append(
                f"The graph states labels by {_listed(stating)}. They are read off where they "
                "exist, and the model learns, and is measured, without those statements."
            )
        if absent:
            notes.append(
                f"Labelled entities have statements by {_listed(absent)} that none of the entities "
                "to predict has. The model learns, and is measured, without those."
            )
        if with_all - accuracy >= _NOTABLE:
            names = predicates_of(self._kg, rarer)
            notes.append(
                f"The entities to predict have statements by {_listed(names)} less often than the "
                f"labelled ones. That takes the accuracy from {with_all:.1%} to {accuracy:.1%}."
            )
        for note in notes:
            warnings.warn(note, stacklevel=5)


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED:,} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more
