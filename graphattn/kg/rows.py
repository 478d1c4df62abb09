"""Sets of ``[n, 3]`` id rows, checked and held sorted."""

import numpy as np
from numpy.typing import ArrayLike

from graphattn.errors import InputError

Sizes = tuple[int, int, int]
_BLOCK = 16384  # Rows that stay in the cache from one column to the next.


def as_rows(rows: ArrayLike, sizes: Sizes, what: str) -> np.ndarray:
    """``rows`` as an ``[n, 3]`` array of ids, checked to lie in ``range(size)`` by column."""
    array = np.asarray(rows)
    if array.size == 0:
        return np.empty((0, 3), np.int64)
    if array.ndim != 2 or array.shape[1] != 3 or array.dtype.kind not in "iu":
        raise InputError(
            f"{what} must be [n, 3] integer ids, but is {list(array.shape)} of {array.dtype}."
        )
    for column, size in enumerate(sizes):
        ids = array[:, column]
        if ids.min() < 0 or ids.max() >= size:
            row = np.flatnonzero((ids < 0) | (ids >= size))[0]
            raise InputError(f"{what}[{row}, {column}] is {ids[row]}, but there are {size} names.")
    return array if array.dtype == np.int32 else array.astype(np.int64, copy=False)


def sorted_unique(rows: np.ndarray, sizes: Sizes) -> np.ndarray:
    """The distinct rows in lexicographic order, in a new array."""
    bits = [size.bit_length() for size in sizes]
    if sum(bits) > 63:
        return np.unique(rows, axis=0).astype(np.int64)
    keys = np.empty(len(rows), np.int64)  # One number a row sorts much faster.
    for some, key in _blocks(rows, keys):
        key[:] = some[:, 0]
        for column in (1, 2):
            key <<= bits[column]
            key += some[:, column]
    keys.sort()
    first = np.ones(len(keys), bool)
    first[1:] = keys[1:] != keys[:-1]
    keys = keys if first.all() else keys[first]
    unique = np.empty((len(keys), 3), np.int64)
    for some, key in _blocks(unique, keys):
        for column in (2, 1):
            np.bitwise_and(key, 2 ** bits[column] - 1, out=some[:, column])
            key >>= bits[column]
        some[:, 0] = key
    return unique


def find(rows: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The position of each of ``rows`` in ``among``, which is sorted and distinct, or else -1."""
    if not (len(rows) and len(among)):
        return np.full(len(rows), -1)
    sizes = np.maximum(rows.max(axis=0), among.max(axis=0)) + 1
    wanted, keys = (np.ravel_multi_index(each.T, sizes) for each in (rows, among))
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.where(keys[places] == wanted, places, -1)


def _blocks(rows: np.ndarray, keys: np.ndarray) -> list[tuple[np.ndarray, np.ndarray]]:
    return [(rows[at : at + _BLOCK], keys[at : at + _BLOCK]) for at in range(0, len(rows), _BLOCK)]
