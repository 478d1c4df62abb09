"""Ids for millions of byte strings, most of which repeat, without a Python object for each.

A dictionary has the last word, but every lookup in it waits for main memory several times. So a
cache of NumPy arrays stands in front: a hash picks one known token, and if its bytes are equal, its
id is the answer. A collision therefore costs time, never correctness.
"""

from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from graphattn.kg.statements import numbering

_WORDS = 16  # Longer tokens, mostly literals that never repeat, go straight to the dictionary.
PADDING = bytes(8 * _WORDS)
# For each length, the words that keep that many bytes.
_MASKS = (255 * np.tri(len(PADDING) + 1, len(PADDING), -1, np.uint8)).view(np.uint64)
_MULTIPLIERS = np.random.default_rng(0).integers(2**64, size=_WORDS, dtype=np.uint64) | np.uint64(1)


class TokenIds:
    """Numbers tokens from 0, in order of arrival. No token may hold a zero byte.

    >>> ids = TokenIds(cache_bytes=1024)
    >>> ids.of(b"to be or to" + PADDING, np.array([0, 3, 6, 9]), np.array([2, 5, 8, 11]))
    array([0, 1, 2, 0])
    """

    def __init__(self, cache_bytes: int) -> None:
        self._ids = numbering()
        self._reported = 0
        self._cache_bytes = cache_bytes
        self._slot_ids = np.zeros(0, np.int64)
        self._slot_words = np.zeros((0, 0), np.uint64)

    def of(self, block: bytes, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """The id of each non-empty ``block[start:end]``. The block must end in ``PADDING``."""
        lengths = ends - starts
        if not len(self._slot_ids):
            self._make_cache(lengths)
        width = self._slot_words.shape[1]
        words = sliding_window_view(np.frombuffer(block, np.uint8), 8 * width)[starts]
        words = words.view(np.uint64)
        words &= _MASKS[:, :width].take(lengths, axis=0, mode="clip")
        slots = self._slots(words)
        ids = self._slot_ids.take(slots)

        fits = lengths <= 8 * width
        differs = (self._slot_words.take(slots, axis=0) != words).any(axis=1)
        missed = np.flatnonzero(differs | ~fits)
        spans = zip(starts[missed].tolist(), ends[missed].tolist(), strict=True)
        ids[missed] = [self._ids[block[start:end]] for start, end in spans]

        missed = missed[fits[missed]]
        # Of the tokens that share a slot, only the first is stored, so its id and words agree.
        missed = missed[np.unique(slots[missed], return_index=True)[1]]
        self._slot_ids[slots[missed]], self._slot_words[slots[missed]] = ids[missed], words[missed]
        return ids

    def take_new(self) -> list[bytes]:
        """The tokens that have got their ids since the last call, in order."""
        new = list(islice(reversed(self._ids), len(self._ids) - self._reported))
        self._reported = len(self._ids)
        return new[::-1]

    def _make_cache(self, lengths: np.ndarray) -> None:
        """As wide as most of the first tokens need, with a word to spare for later ones."""
        width = min(int(np.quantile(lengths, 0.9)) // 8 + 2, _WORDS)
        slots = max(self._cache_bytes // (8 * width), 1)
        self._slot_ids = np.zeros(slots, np.int64)
        self._slot_words = np.zeros((slots, width), np.uint64)

    def _slots(self, words: np.ndarray) -> np.ndarray:
        mixed = (words ^ (words >> np.uint64(29))) @ _MULTIPLIERS[: words.shape[1]]
        return (mixed >> np.uint64(32)).astype(np.int64) * len(self._slot_ids) >> 32
