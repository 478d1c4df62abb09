"""One number an entity, from the statements under one predicate. NaN stands for none."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.kg.literals import parse_number

if TYPE_CHECKING:
    from graphattn.kg.graph import KnowledgeGraph


def typed_numbers(kg: KnowledgeGraph) -> Iterator[tuple[str, np.ndarray]]:
    """Each attribute that has a literal of a numeric datatype, with its values."""
    subjects, properties, literals = kg.attributes.numpy().T
    numbers = kg.literals.numbers[literals]
    for i in np.unique(properties[np.isfinite(numbers)]).tolist():
        chosen = properties == i
        yield kg.properties[i], _means(len(kg.entities), subjects[chosen], numbers[chosen])


def predicate_named(kg: KnowledgeGraph, name: str) -> str:
    """The full name of an attribute, or else of a relation."""
    for names in (kg.properties, kg.relations):
        if (found := names.find(name)) is not None:
            return names[found]
    advice = kg.properties.suggest(name) or kg.relations.suggest(name)
    raise InputError(f"{name!r} is not an attribute or a relation of the graph.{advice}")


def numbers_named(kg: KnowledgeGraph, name: str) -> np.ndarray:
    """The values under ``name``, counting all text that spells a number."""
    predicate = predicate_named(kg, name)
    subjects, texts = [], []
    if (found := kg.properties.exact(predicate)) is not None:
        for subject, _, literal in kg.attributes[kg.attributes[:, 1] == found].tolist():
            subjects.append(subject)
            texts.append(kg.literals[literal].text)
    if (found := kg.relations.exact(predicate)) is not None:
        for subject, _, tail in kg.triples[kg.triples[:, 1] == found].tolist():
            subjects.append(subject)
            texts.append(kg.entities[tail])
    numbers = np.array(list(map(parse_number, texts)))
    if texts and np.isnan(numbers).all():
        raise InputError(f"{name!r} has no numbers: its values are like {texts[0][:60]!r}.")
    return _means(len(kg.entities), np.array(subjects, np.int64), numbers)


def chosen_numbers(
    kg: KnowledgeGraph, names: Iterable[str] | None
) -> Iterator[tuple[str, np.ndarray]]:
    if names is None:
        return typed_numbers(kg)
    predicates = [
        predicate_named(kg, name) for name in ([names] if isinstance(names, str) else names)
    ]
    return ((predicate, numbers_named(kg, predicate)) for predicate in dict.fromkeys(predicates))


def as_tensors(
    numbers: np.ndarray, fill: float, dtype: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    """Values and mask. A number too large for ``dtype`` counts as missing."""
    dtype = dtype or torch.get_default_dtype()
    if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise InputError(f"dtype is {dtype!r}, but must be a floating-point type of torch's.")
    if not isinstance(fill, Real):
        raise InputError(f"fill is {fill!r}, but must be a number, such as 0 or math.nan.")
    values = torch.from_numpy(numbers).to(dtype)
    mask = values.isfinite()
    return values.masked_fill(~mask, fill), mask


def _means(size: int, subjects: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    finite = np.isfinite(numbers)
    counts = np.bincount(subjects[finite], minlength=size)
    sums = np.bincount(subjects[finite], numbers[finite], minlength=size)
    return np.where(counts > 0, sums / counts.clip(min=1), np.nan)
