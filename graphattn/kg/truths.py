"""A statement's probability: 1 if it is stated, 0 if it is known to be false, else it is weak."""

from numbers import Real
from struct import Struct
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from graphattn.errors import InputError

MIN_TRUTH = 0.5  # What cannot weigh a statement counts it from here up.


class Truth(NamedTuple):
    """Of a weak statement. With ``stated``, RDF also has it as a plain triple.

    One that rules have concluded has in ``derivation`` the checksum of one of them, and in
    ``prior`` its probability without them. So those rules do not count it as a new cause.
    """

    probability: float
    approximate: bool = False
    stated: bool = False
    derivation: int = 0
    prior: float = 0.0

    @property
    def is_weak(self) -> bool:
        return self.approximate or self.probability < 1


CERTAIN = Truth(1.0)
# The NumPy type of a column of truths.
TRUTH = np.dtype(list(zip(Truth._fields, (float, bool, bool, np.int64, float), strict=True)))
pack = Struct("=d??qd").pack  # The bytes of one truth in such a column.


def truth_column(probability: ArrayLike, *others: ArrayLike) -> np.ndarray:
    """A column of truths, from the probability of each row and any further fields of ``Truth``."""
    truths = np.zeros(np.shape(probability), TRUTH)
    for name, values in zip(Truth._fields, (probability, *others), strict=False):
        truths[name] = values
    return truths


def or_certain(truths: np.ndarray | None, size: int) -> np.ndarray:
    """A graph whose statements are all certain has None in place of the column."""
    return truth_column(np.ones(size)) if truths is None else truths


def are_weak(truths: np.ndarray) -> np.ndarray:
    return truths["approximate"] | (truths["probability"] < 1)


def checked(given: ArrayLike, size: int) -> np.ndarray:
    """A column of ``size`` truths, from one or from plain probabilities."""
    truths = np.asarray(given)
    if truths.shape != (size,) or not (truths.dtype == TRUTH or truths.dtype.kind in "biuf"):
        raise InputError(
            f"Expected a probability for each of {size:,} statements, but got "
            f"{list(truths.shape)} of {truths.dtype}."
        )
    truths = truths if truths.dtype == TRUTH else truth_column(truths)
    values = truths["probability"]
    for value in values[~((values >= 0) & (values <= 1))][:1]:
        raise InputError(f"A probability is a number from 0 to 1, but one is {value}.")
    return truths


def check_probability(name: str, value: object) -> None:
    if not (isinstance(value, Real) and 0 <= float(value) <= 1):
        raise InputError(f"{name} is {value!r}, but it must lie between 0 and 1.")


def check_min_truth(min_truth: object) -> None:
    check_probability("min_truth", min_truth)


def settled(rows: np.ndarray, truths: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct rows in order, each with one truth.

    A row that is called false anywhere is false, so that a review overrules what it reviews.
    Otherwise its likeliest copy stands: the same claim twice is not two causes.
    """
    value = truths["probability"]
    order = np.lexsort((~truths["stated"], truths["approximate"], -value, value > 0, *rows.T[::-1]))
    rows, first = rows[order].astype(np.int64, copy=False), np.ones(len(rows), bool)
    first[1:] = (rows[1:] != rows[:-1]).any(axis=1)
    return rows[first], truths[order[first]]
