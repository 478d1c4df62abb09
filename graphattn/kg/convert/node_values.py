"""One number an entity, from the statements under one predicate. NaN stands for none."""

from collections.abc import Iterable, Iterator
from numbers import Real

import numpy as np
import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.kg.literals import parse_number
from graphattn.kg.view import GraphView


def predicate_named(kg: GraphView, name: str) -> str:
    """The full name of an attribute, or else of a relation."""
    for names in (kg.properties, kg.relations):
        if (found := names.find(name)) is not None:
            return names[found]
    advice = kg.properties.suggest(name) or kg.relations.suggest(name)
    raise InputError(f"{name!r} is not an attribute or a relation of the graph.{advice}")


def numbers_named(kg: GraphView, name: str) -> np.ndarray:
    """The values under ``name``, counting all text that spells a number."""
    predicate, attributes, triples = predicate_named(kg, name), kg.attribute_array, kg.triple_array
    attributes = attributes[attributes[:, 1] == kg.properties.exact(predicate)]
    triples = triples[triples[:, 1] == kg.relations.exact(predicate)]
    texts = [kg.literals[i].text for i in attributes[:, 2]]
    texts += [kg.entities[i] for i in triples[:, 2]]
    numbers = np.array(list(map(parse_number, texts)))
    if texts and np.isnan(numbers).all():
        raise InputError(f"{name!r} has no numbers: its values are like {texts[0][:60]!r}.")
    return means(len(kg.entities), np.r_[attributes[:, 0], triples[:, 0]], numbers)


def chosen_numbers(kg: GraphView, names: Iterable[str] | None) -> Iterator[tuple[str, np.ndarray]]:
    """Each of ``names`` with its values; by default, each attribute that has a typed number."""
    if names is None:
        subjects, properties, literals = kg.attribute_array.T
        numbers = kg.literals.numbers[literals]
        for i in np.unique(properties[np.isfinite(numbers)]).tolist():
            chosen = properties == i
            yield kg.properties[i], means(len(kg.entities), subjects[chosen], numbers[chosen])
    else:
        for name in dict.fromkeys([names] if isinstance(names, str) else names):
            yield predicate_named(kg, name), numbers_named(kg, name)


def as_tensors(
    numbers: np.ndarray, fill: float, dtype: torch.dtype | None
) -> tuple[Tensor, Tensor]:
    """Values and mask. A number too large for a given ``dtype`` counts as missing."""
    values = torch.from_numpy(numbers)
    if dtype is None:  # Past 2 / eps, the default type rounds whole numbers: ids and dates.
        dtype = torch.get_default_dtype()
        large = values[values.abs() > 2 / torch.finfo(dtype).eps]
        dtype = dtype if (large.to(dtype) == large).all() else torch.float64
    dtype = checked_dtype(dtype)
    if not isinstance(fill, Real):
        raise InputError(f"fill is {fill!r}, but must be a number, such as 0 or math.nan.")
    mask = values.to(dtype).isfinite()
    return values.to(dtype).masked_fill(~mask, fill), mask


def checked_dtype(dtype: object) -> torch.dtype:
    if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise InputError(f"dtype is {dtype!r}, but must be a floating-point type of torch's.")
    return dtype


def means(size: int, subjects: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """``[size]``: the mean of each subject's finite numbers, or NaN."""
    finite = np.isfinite(numbers)
    counts = np.bincount(subjects[finite], minlength=size)
    sums = np.bincount(subjects[finite], numbers[finite], minlength=size)
    return np.where(counts > 0, sums / counts.clip(min=1), np.nan)
