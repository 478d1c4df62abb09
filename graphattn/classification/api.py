"""``classify``: check the labels, fit, and predict."""

import os
import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from graphattn.classification.stated import StatedLabels
from graphattn.errors import InputError, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.kg.write.results import write_table

_MAX_LABELS = 1000


@dataclass(frozen=True)
class Classification:
    """What ``classify`` returns.

    Attributes:
        predictions: A label for each entity that was asked about, by its full name.
        confidences: The probability of each of those labels.
        validation_accuracy: On held-out training labels. They chose the model, so it runs high.
    """

    predictions: dict[str, str] = field(repr=False)
    confidences: dict[str, float] = field(repr=False)
    validation_accuracy: float
    _kg: KnowledgeGraph = field(repr=False, compare=False)

    def accuracy(self, labels: Mapping[str, str]) -> float:
        """The share of these entities whose label was predicted."""
        expected = _by_entity(self._kg, labels)
        hits = 0
        for entity, label in expected.items():
            name = self._kg.entities[entity]
            if name not in self.predictions:
                raise InputError(f"{name!r} has no prediction. List it in classify's entities=.")
            hits += self.predictions[name] == label
        return hits / len(expected)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write entity, label and confidence: as CSV if the name ends in ``.csv``, else as TSV."""
        rows = ((e, label, f"{self.confidences[e]:.4f}") for e, label in self.predictions.items())
        write_table(path, [("entity", "label", "confidence"), *rows])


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
        entities: The unlabelled entities to predict. By default those that share a class with a
            labelled one, or all of them if some labelled entity has no class.
        seed: Fixes the folds and the first weights, and with them the result.
    """
    task = Task(kg, labels)
    return task.solve(task.unlabelled() if entities is None else entities, seed=seed)


class Task:
    """A graph with some labels, checked."""

    def __init__(self, kg: KnowledgeGraph, labels: Mapping[str, str]) -> None:
        check_graph(kg)
        given = _by_entity(kg, labels)
        self._kg, self._labels = kg, _distinct_labels(given)
        places = {label: place for place, label in enumerate(self._labels)}
        self._classes = np.full(len(kg.entities), -1)
        self._classes[list(given)] = [places[label] for label in given.values()]
        self._stated = StatedLabels(kg, self._classes, self._labels)

    def unlabelled(self, *, any_class: bool = False) -> list[str]:
        """The entities to predict by default. Blank nodes have no name to report."""
        kg = self._stated.hidden  # A class that is the label would leave only the labelled.
        labelled = np.flatnonzero(self._classes >= 0)
        instances, kinds = kg._triples[kg._triples[:, 1] == kg.type_relation][:, ::2].T
        if any_class or not np.isin(labelled, instances).all():
            alike = np.arange(len(kg.entities))
        else:
            alike = instances[np.isin(kinds, kinds[np.isin(instances, labelled)])]
        names = (kg.entities[entity] for entity in np.setdiff1d(alike, labelled).tolist())
        return [name for name in names if not name.startswith("_:")]

    def solve(self, entities: Iterable[str], *, seed: int = 0, **parts: Any) -> Classification:
        """Fit, and predict ``entities``. With ``parts``, a benchmark leaves some out."""
        wanted = self._wanted(entities)
        seed = check_count("seed", seed, least=0) % 2**63
        visible = self._visible_graph(wanted)

        import torch  # Only now, so that a mistake is reported at once.

        from graphattn.classification.fitted import Classifier

        with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
            torch.default_generator.manual_seed(seed)
            model = Classifier(visible, self._classes, self._labels, **parts)
            rows = zip(wanted, model.probabilities(np.array(wanted, np.int64)), strict=True)
            answers = {self._kg.entities[entity]: self._answer(entity, row) for entity, row in rows}
        return Classification(
            {name: label for name, (label, _) in answers.items()},
            {name: confidence for name, (_, confidence) in answers.items()},
            model.committee.accuracy,
            self._kg,
        )

    def _wanted(self, entities: Iterable[str]) -> list[int]:
        listed = [entities] if isinstance(entities, str) else entities
        wanted = list(dict.fromkeys(map(self._kg.entities.index, listed)))
        if both := [entity for entity in wanted if self._classes[entity] >= 0]:
            others = f", as are {len(both) - 1:,} more" if len(both) > 1 else ""
            raise InputError(
                f"{self._kg.entities[both[0]]!r} is to be predicted, but is a training "
                f"entity{others}. Keep the two sets apart."
            )
        return wanted

    def _visible_graph(self, wanted: list[int]) -> KnowledgeGraph:
        lacking = sum(entity not in self._stated.of for entity in wanted)
        if not lacking or not self._stated.predicates:
            return self._kg
        warnings.warn(
            f"The graph states the labels by {' and '.join(map(repr, self._stated.predicates))}, "
            f"but not for {lacking:,} of the entities to predict. So the model learns, and is "
            "cross-validated, without those statements.",
            stacklevel=4,
        )
        return self._stated.hidden

    def _answer(self, entity: int, probabilities: np.ndarray) -> tuple[str, float]:
        """The likeliest label and its probability, among the stated ones if there are any."""
        if stated := self._stated.of.get(entity):
            allowed = np.isin(np.arange(len(probabilities)), stated)
            probabilities = allowed * probabilities.clip(min=1e-30)
        best = probabilities.argmax()
        return self._labels[best], float(probabilities[best] / probabilities.sum())


def _by_entity(kg: KnowledgeGraph, labels: Mapping[str, str]) -> dict[int, str]:
    if not isinstance(labels, Mapping):
        raise InputError(
            f"labels is a {type(labels).__name__}, but it must map entities to labels. "
            "read_labels(path, kg) reads a file."
        )
    if not labels:
        raise InputError("labels is empty. Give some entities a label.")
    known: dict[int, str] = {}
    for name, label in labels.items():
        if not isinstance(label, str):
            raise InputError(f"A label is text, but {name!r} has {label!r}. Pass {str(label)!r}.")
        if (other := known.setdefault(kg.entities.index(name), label)) != label:
            raise InputError(f"{name!r} is labelled both {other!r} and {label!r}. Keep one.")
    return known


def _distinct_labels(known: dict[int, str]) -> list[str]:
    names = sorted(set(known.values()))
    if len(names) == 1:
        raise InputError(f"Every label is {names[0]!r}. Label some entities that are not.")
    if len(names) == len(known) > 2:
        raise InputError(
            f"All {len(names):,} labels differ, so there is nothing to learn. Give each label two "
            "entities or more, or check that the right column was read."
        )
    if len(names) > _MAX_LABELS:
        raise InputError(
            f"There are {len(names):,} labels, and the limit is {_MAX_LABELS:,}. Merge rare ones."
        )
    return names
