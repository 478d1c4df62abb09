"""Checks on the labels and the entities that a user gives."""

import math
import warnings
from collections.abc import Iterable, Mapping

import numpy as np

from graphattn.classification.labels import read_labels
from graphattn.errors import InputError
from graphattn.files.frame import is_frame
from graphattn.kg import KnowledgeGraph
from graphattn.kg.literals import parse_number

_MAX_LABELS = 1000
_FEW_LABELS = 10  # Up to so many numbers, such as ratings, are plausible classes.


def to_predict(kg: KnowledgeGraph, classes: np.ndarray, entities: Iterable[str]) -> np.ndarray:
    """The ids of ``entities``, once each. None may be labelled."""
    listed = [entities] if isinstance(entities, str) else entities
    wanted = list(dict.fromkeys(map(kg.entities.index, listed)))
    if both := [entity for entity in wanted if classes[entity] >= 0]:
        others = f", as are {len(both) - 1:,} more" if len(both) > 1 else ""
        raise InputError(
            f"{kg.entities[both[0]]!r} is to be predicted, but is a training entity{others}. Keep "
            "the two sets apart."
        )
    return np.array(wanted, np.int64)


def by_entity(kg: KnowledgeGraph, labels: Mapping[str, str]) -> dict[int, str]:
    if is_frame(labels):
        labels = read_labels(labels, kg)
    if not isinstance(labels, Mapping):
        raise InputError(
            f"labels is a {type(labels).__name__}, but it must map entities to labels, "
            "or be a data frame. read_labels(path, kg) reads a file."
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


def distinct_labels(known: dict[int, str]) -> list[str]:
    names = sorted(set(known.values()))
    if len(names) == 1:
        raise InputError(f"Every label is {names[0]!r}. Label some entities that are not.")
    numbers = sum(math.isfinite(parse_number(name.replace(",", "."))) for name in names)
    if numbers > max(_FEW_LABELS, math.sqrt(len(known))):
        warnings.warn(
            f"The labels look like numbers: {len(known):,} entities have {numbers:,} different "
            "ones. Each is learned as a class of its own, however near it is to another. Group "
            "them into ranges, or choose another column with --label-column.",
            stacklevel=4,
        )
    if len(names) == len(known) > 2:
        raise InputError(
            f"All {len(names):,} labels differ, so there is nothing to learn. Give each label two "
            "entities or more, or choose another column with --label-column."
        )
    if len(names) > _MAX_LABELS:
        raise InputError(
            f"There are {len(names):,} labels, and the limit is {_MAX_LABELS:,}. Merge rare ones."
        )
    return names
