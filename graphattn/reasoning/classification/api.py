"""``classify``: check the labels, fit, and predict."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

import numpy as np

from graphattn.errors import InputError, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph
from graphattn.reasoning.classification.labels import write_table

_MAX_LABELS = 1000


@dataclass(frozen=True)
class Classification:
    """What :func:`classify` returns.

    Attributes:
        predictions: A label for each entity that was asked about, by its full name.
        confidences: The probability of each of those labels.
        validation_accuracy: On held-out training labels. They chose the model, so it runs high.
        steps: How long training helped on those labels.
    """

    predictions: dict[str, str] = field(repr=False)
    confidences: dict[str, float] = field(repr=False)
    validation_accuracy: float
    steps: int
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
    concepts: bool = True,
    rules: bool = True,
    max_steps: int = 30,
) -> Classification:
    """Learn from the labelled entities of a graph, and label others.

    >>> teams = {"ann": "red", "bo": "red", "cy": "red", "di": "blue", "ed": "blue", "flo": "blue"}
    >>> kg = KnowledgeGraph.from_triples((who, "plays for", team) for who, team in teams.items())
    >>> labels = {"ann": "north", "bo": "north", "di": "south", "ed": "south"}
    >>> classify(kg, labels, entities=["cy", "flo"], max_steps=5).predictions
    {'cy': 'north', 'flo': 'south'}

    Args:
        labels: A label for each of some entities.
        entities: The unlabelled entities to predict. By default those that share a class with a
            labelled one, or all of them if some labelled entity has no class.
        seed: Fixes the folds and the first weights, and with them the result.
        concepts: Whether the network attends to the graph's classes.
        rules: Whether it learns rules of the kind "entities along this path share the label".
        max_steps: The most training steps that cross-validation may choose.
    """
    check_graph(kg)
    known = _by_entity(kg, labels)
    names = _distinct_labels(known)
    wanted = _wanted(kg, known, unlabelled(kg, labels) if entities is None else entities)
    max_steps = check_count("max_steps", max_steps, least=0)
    seed = check_count("seed", seed, least=0) % 2**63
    classes = np.full(len(kg.entities), -1)
    classes[list(known)] = list(map({name: i for i, name in enumerate(names)}.get, known.values()))

    import torch  # Only now, so that a mistake is reported at once.

    from graphattn.reasoning.classification.fitted import Classifier

    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(seed)
        model = Classifier(kg, classes, names, concepts=concepts, rules=rules, max_steps=max_steps)
        predicted, confidences = model.predict(np.array(wanted, np.int64))
    asked = [kg.entities[entity] for entity in wanted]
    return Classification(
        {entity: names[label] for entity, label in zip(asked, predicted, strict=True)},
        dict(zip(asked, confidences, strict=True)),
        model.committee.accuracy,
        model.committee.steps,
        kg,
    )


def unlabelled(kg: KnowledgeGraph, labels: Iterable[str], *, any_class: bool = False) -> list[str]:
    """The entities that ``classify`` predicts by default. Blank nodes have no name to report."""
    labelled = [kg.entities.index(name) for name in labels]
    instances, kinds = kg._triples[kg._triples[:, 1] == kg.type_relation][:, ::2].T
    if any_class or not np.isin(labelled, instances).all():
        alike = np.arange(len(kg.entities))
    else:
        alike = instances[np.isin(kinds, kinds[np.isin(instances, labelled)])]
    names = (kg.entities[entity] for entity in np.setdiff1d(alike, labelled).tolist())
    return [name for name in names if not name.startswith("_:")]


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


def _wanted(kg: KnowledgeGraph, known: dict[int, str], entities: Iterable[str]) -> list[int]:
    listed = [entities] if isinstance(entities, str) else entities
    wanted = list(dict.fromkeys(map(kg.entities.index, listed)))
    if both := [entity for entity in wanted if entity in known]:
        others = f", as are {len(both) - 1:,} more" if len(both) > 1 else ""
        raise InputError(
            f"{kg.entities[both[0]]!r} is to be predicted, but is a training entity{others}. "
            "Keep the two sets apart."
        )
    return wanted
