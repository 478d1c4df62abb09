"""Facts as rows of integers, with hash indexes that grow with them."""

from dataclasses import dataclass

import numpy as np

from graphattn.logic import kernels
from graphattn.logic.kernels import END, PREDICATE, PREMISES, RULE

_FIRST_CAPACITY = 1024


@dataclass
class _Index:
    number: int
    covered: int = 0  # The facts before this one have their entries.


class Store:
    """An append-only list of facts. A fact's id is its place in the list.

    - A fact is a predicate and its terms, padded with zeros to ``width`` columns in all.
    - Its premises come before it, so a proof never runs in a circle.
    - A fact that is proved again with more truth is appended again, and the earlier record's
      truth turns negative: joins skip it, and proofs that rest on it can still read it.
    - Every chain of links, by bucket, by predicate or within one index, runs newest first.
    """

    def __init__(self, max_arity: int) -> None:
        self.width = 1 + max_arity
        self.size = 0
        self.records = np.empty((_FIRST_CAPACITY, PREDICATE + self.width), np.int32)
        self.truth = np.empty(_FIRST_CAPACITY)
        self.buckets = np.full(_FIRST_CAPACITY, END, np.int32)
        self.newest = np.full(_FIRST_CAPACITY, END, np.int32)
        self.entries = np.empty((_FIRST_CAPACITY, 4), np.int32)
        self.entry_buckets = np.full(_FIRST_CAPACITY, END, np.int32)
        self._counts: dict[int, int] = {}
        self._premises = np.empty(_FIRST_CAPACITY, np.int32)
        self._num_premises = 0
        self._num_entries = 0
        self._indexes: dict[tuple[int, tuple[int, ...], int | None], _Index] = {}

    @property
    def num_cells(self) -> int:
        """How many integers the facts, their premises and their index entries take."""
        return self.size * self.records.shape[1] + self._num_premises + 4 * self._num_entries

    def count(self, predicate: int) -> int:
        return self._counts.get(predicate, 0)

    def declare(self, predicate: int) -> None:
        """Make room for a predicate's number before a kernel uses it."""
        if predicate >= len(self.newest):
            self.newest = np.append(self.newest, np.full(predicate + 1, END, np.int32))

    def give(self, predicate: int, terms: np.ndarray, truth: float = 1.0) -> None:
        """Add ``[n, arity]`` facts that need no proof."""
        rows = np.zeros((len(terms), self.width), np.int32)
        rows[:, 0] = predicate
        rows[:, 1 : 1 + terms.shape[1]] = terms
        self.add(predicate, rows, np.full(len(rows), truth), END)

    def add(self, predicate: int, rows: np.ndarray, truths: np.ndarray, rule: int) -> None:
        """Add what ``rule`` has derived: each row is a fact, then the ids of its premises."""
        before = self.size
        self.records = _room(self.records, before, len(rows))
        self.truth = _room(self.truth, before, len(rows))
        self._premises = _room(self._premises, self._num_premises, rows[:, self.width :].size)
        if before + len(rows) > len(self.buckets):
            self.buckets = _buckets_for(before + len(rows))
            kernels.rehash(self.records, before, self.buckets)
        arrays = (self.records, self.truth, self.buckets, self.newest, self._premises)
        self.size, self._num_premises = kernels.insert(
            rows, truths, rule, *arrays, before, self._num_premises
        )
        self._counts[predicate] = self.count(predicate) + self.size - before

    def index(self, predicate: int, columns: tuple[int, ...], not_by: int | None = None) -> int:
        """The number of an up-to-date index on ``columns``, less what rule ``not_by`` derived."""
        index = self._indexes.setdefault((predicate, columns, not_by), _Index(len(self._indexes)))
        if self.newest[predicate] >= index.covered:
            facts = self._since(predicate, index.covered)
            if not_by is not None:
                facts = facts[self.records[facts, RULE] != not_by]
            self._enter(facts, index.number, columns)
            index.covered = self.size
        return index.number

    def _enter(self, facts: np.ndarray, index: int, columns: tuple[int, ...]) -> None:
        start, stop = self._num_entries, self._num_entries + len(facts)
        self.entries = _room(self.entries, start, len(facts))
        is_key = np.zeros(self.width, np.int32)
        is_key[list(columns)] = 1
        kernels.describe_entries(self.records, facts, index, is_key, self.entries[start:stop])
        if stop > len(self.entry_buckets):
            start, self.entry_buckets = 0, _buckets_for(stop)
        kernels.link_entries(self.entries, start, stop, self.entry_buckets)
        self._num_entries = stop

    def _since(self, predicate: int, first: int) -> np.ndarray:
        out = np.empty(min(self.count(predicate), self.size - first), np.int32)
        count = kernels.facts_since(self.records, int(self.newest[predicate]), first, out)
        return out[:count][::-1].copy()

    def facts_of(self, predicate: int, *, first: int = 0) -> np.ndarray:
        """The ids of a predicate's current facts from ``first`` on, oldest first."""
        if not self.count(predicate):
            return np.empty(0, np.int32)
        facts = self._since(predicate, first)
        return facts[self.truth[facts] > 0]

    def find(self, rows: np.ndarray) -> np.ndarray:
        """The current id of each ``[predicate, *terms]`` row, or END."""
        padded = np.zeros((len(rows), self.width), np.int32)
        padded[:, : rows.shape[1]] = rows
        return kernels.find_all(self.records, self.buckets, padded)

    def predicate(self, fact: int) -> int:
        return int(self.records[fact, PREDICATE])

    def terms(self, facts: np.ndarray | int, arity: int) -> np.ndarray:
        return self.records.take(facts, axis=0)[..., PREDICATE + 1 : PREDICATE + 1 + arity]

    def rule(self, fact: int) -> int:
        """The rule that derived a fact, or END for a given one."""
        return int(self.records[fact, RULE])

    def premises(self, fact: int) -> list[int]:
        """A fact for each atom of the rule's body; END for a negated atom that has none."""
        last = fact + 1 == self.size
        stop = self._num_premises if last else self.records[fact + 1, PREMISES]
        return self._premises[self.records[fact, PREMISES] : stop].tolist()


def _room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(array):
        return array
    # Pages that are never written take no memory, so growing by a lot costs only fewer copies.
    larger = np.empty((3 * (used + more), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def _buckets_for(count: int) -> np.ndarray:
    return np.full(2 << count.bit_length(), END, np.int32)
