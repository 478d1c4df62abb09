"""Facts as rows of integers, with hash indexes that grow with them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from graphattn.logic.engine import kernels
from graphattn.logic.engine.kernels import END, FACT, HASH, PREDICATE

BATCH = 32768
_SMALL = 2**22
Pairs = tuple[np.ndarray, np.ndarray]


class View(NamedTuple):
    """A predicate's facts, less those that rule ``not_by`` derived.

    With ``columns``, a fact is left out if an earlier one agrees with it there and is as true.
    """

    predicate: int
    not_by: int | None = None
    columns: tuple[int, ...] | None = None


class _Run(NamedTuple):
    """Facts added together: of one predicate, by one rule, with a row of premises each."""

    start: int
    stop: int
    rule: int | None
    premises: np.ndarray


class Store:
    """An append-only list of facts. A fact's id is its place in the list.

    - A fact is a predicate and its terms, padded with zeros to ``width`` columns in all.
    - Its premises come before it, so a proof never runs in a circle.
    - A fact that is proved again with more truth is appended again, and the earlier record's
      truth turns negative: joins skip it, and proofs that rest on it can still read it.
    - A bucket's chain runs newest first.
    - Terms with one ``canonical`` id are the same, but a fact keeps those that it was added with.
    """

    def __init__(
        self, max_arity: int, canonical: Callable[[np.ndarray], np.ndarray] = np.asarray
    ) -> None:
        self._canonical = canonical
        self._own: np.ndarray | None = None  # Like the records, once a term is not canonical.
        self.width = max(1 + max_arity, kernels.NARROW)
        self.size = 0
        self.num_cells = 0  # The integers that the facts and their premises take.
        self.truth = np.ones(1)
        self.is_certain = True  # Whether every fact has been added with the truth 1.
        self.counts: Counter[int] = Counter()
        self._records = np.zeros((1, PREDICATE + self.width), np.int32)
        self._buckets = _buckets_for(0)
        self._runs: list[_Run] = []
        self._runs_of: dict[int, list[_Run]] = defaultdict(list)
        self._indexes: dict[tuple[View, tuple[int, ...]], Index] = defaultdict(Index)
        self._projections: dict[View, _Projection] = {}

    def widen(self, arity: int) -> None:
        """Make room for facts with this many terms."""
        if (more := 1 + arity - self.width) > 0:
            self.width += more
            self._records = np.pad(self._records[: self.size + 1], ((0, 0), (0, more)))
            if self._own is not None:
                self._own = np.pad(self._own[: self.size + 1], ((0, 0), (0, more)))
            self._rehash(self.size)

    def _rehash(self, capacity: int) -> None:
        self._buckets = _buckets_for(capacity)
        hashed = kernels.hashes(self._records[: self.size], PREDICATE, self.width)
        kernels.link(self._records, 0, hashed, self._buckets)

    def give(self, predicate: int, terms: np.ndarray, truth: float | np.ndarray = 1.0) -> None:
        """Add ``[n, arity]`` facts that need no proof."""
        self.add(self._rows(predicate, terms), np.full(len(terms), truth), None)

    def add(self, rows: np.ndarray, truths: np.ndarray, rule: int | None) -> np.ndarray:
        """Add what ``rule`` derived for one predicate: each row is a fact, then its premises.

        Returns the numbers of the rows that were new, or truer than before.
        """
        start = self.size
        self._records = _room(self._records, start, len(rows))
        self.truth = _room(self.truth, start, len(rows))
        if start + len(rows) > len(self._buckets):
            # While the table is small, room to spare costs less than linking all facts again.
            self._rehash((start + len(rows)) * (2 if start < _SMALL else 1))
        keys = self._keys(rows)
        taken, premises = kernels.insert(
            keys, truths, self._records, self.truth, self._buckets, start
        )
        if keys is not rows:
            self._own = _room(
                self._records[:start].copy() if self._own is None else self._own, start, len(taken)
            )
            self._own[start : start + len(taken), PREDICATE:] = rows[taken, : self.width]
        if len(taken):
            predicate = int(rows[0, 0])
            self.size += len(taken)
            self.is_certain &= bool(truths.min() == 1 or truths[taken].min() == 1)
            self.num_cells += len(taken) * rows.shape[1]
            self.counts[predicate] += len(taken)
            self._runs.append(_Run(start, self.size, rule, premises))
            self._runs_of[predicate].append(self._runs[-1])
        return taken

    def find(self, predicate: int | np.ndarray, terms: np.ndarray) -> np.ndarray:
        """The current id of each of ``[n, arity]`` facts, or END."""
        return self.find_rows(self._rows(predicate, terms))

    def find_rows(self, rows: np.ndarray) -> np.ndarray:
        return kernels.find(self._records, self._buckets, self._keys(rows))

    def _keys(self, rows: np.ndarray) -> np.ndarray:
        """The rows with canonical terms."""
        terms = rows[:, 1 : self.width]
        if (canonical := self._canonical(terms)) is terms:
            return rows
        return np.concatenate([rows[:, :1], canonical, rows[:, self.width :]], axis=1)

    def _rows(self, predicate: int | np.ndarray, terms: np.ndarray) -> np.ndarray:
        rows = np.zeros((len(terms), self.width), np.int32)
        rows[:, 0] = predicate
        rows[:, 1 : 1 + terms.shape[1]] = terms
        return rows

    def between(self, view: View, low: int, high: int) -> np.ndarray:
        """The view's facts from ``low`` to ``high``, two earlier sizes of the store."""
        if view.columns is not None:
            if view not in self._projections:
                self._projections[view] = _Projection(view.columns)
            projection = self._projections[view]
            if projection.covered < high:
                facts = self.between(view._replace(columns=None), projection.covered, high)
                projection.add(facts, self.terms(facts, self.width - 1), self.truth[facts])
                projection.covered = high
            return projection.between(low, high)
        runs = self._runs_of[view.predicate]
        first, last = (bisect_right(runs, size, key=attrgetter("stop")) for size in (low, high))
        return _ids(r for r in runs[first:last] if view.not_by is None or r.rule != view.not_by)

    def facts_of(self, predicate: int, *, not_by: Collection[int | None] = ()) -> np.ndarray:
        """The ids of a predicate's current facts, oldest first. None stands for the given ones."""
        runs = [run for run in self._runs_of[predicate] if run.rule not in not_by]
        facts = _ids(iter(runs))
        is_current = all(self.truth[run.start : run.stop].min() > 0 for run in runs)
        return facts if is_current else facts[self.truth[facts] > 0]

    def index(self, view: View, columns: tuple[int, ...], size: int) -> "Index":
        """An index by ``columns`` over the view's facts among the first ``size``."""
        index = self._indexes[view, columns]
        if index.covered < size:
            if len(facts := self.between(view, index.covered, size)):
                terms = kernels.columns(self._records, facts, self.width - 1)
                index.add(facts, terms.T.take(columns, axis=1))
            index.covered = size
        return index

    def rows(self, facts: np.ndarray) -> np.ndarray:
        """Each fact's predicate and its canonical terms."""
        return self._records[facts, PREDICATE:]

    def predicate(self, fact: int) -> int:
        return int(self._records[fact, PREDICATE])

    def terms(self, facts: np.ndarray | int, arity: int) -> np.ndarray:
        """``[arity]`` for one fact, or ``[n, arity]`` with contiguous columns."""
        records = self._records if self._own is None else self._own
        if isinstance(facts, int):
            return records[facts, PREDICATE + 1 : PREDICATE + 1 + arity]
        return kernels.columns(records, facts, arity).T

    def rule(self, fact: int) -> int | None:
        """The rule that derived a fact, or None for a given one."""
        return self._run_of(fact).rule

    def premises(self, fact: int) -> list[int]:
        """A fact for each atom of the rule's body; END for a negated atom that has none."""
        run = self._run_of(fact)
        return run.premises[fact - run.start].tolist()

    def _run_of(self, fact: int) -> _Run:
        return self._runs[bisect_right(self._runs, fact, key=attrgetter("stop"))]


class _Projection:
    """The facts of a ``View`` that has ``columns``."""

    def __init__(self, columns: tuple[int, ...]) -> None:
        self.covered = 0
        self._columns = list(columns)
        self._seen = Store(len(columns))
        self._facts = np.empty(0, np.int64)

    def add(self, facts: np.ndarray, terms: np.ndarray, truths: np.ndarray) -> None:
        current, start = np.flatnonzero(truths > 0), self._seen.size
        rows = self._seen._rows(0, terms[current][:, self._columns])
        taken = current[self._seen.add(rows, truths[current], None)]
        self._facts = _room(self._facts, start, len(taken))
        self._facts[start : self._seen.size] = facts[taken]

    def between(self, low: int, high: int) -> np.ndarray:
        facts = self._facts[: self._seen.size]
        return facts[slice(*facts.searchsorted((low, high)))]


class Index:
    """Facts by the hash of some of their terms, so a search may also find a few that differ."""

    def __init__(self) -> None:
        self.covered = 0  # The store's facts before this one have been looked at.
        self._size = 0
        self._entries = np.empty((0, 3), np.int32)
        self._buckets = _buckets_for(0)

    def add(self, facts: np.ndarray, keys: np.ndarray) -> None:
        start, self._size = self._size, self._size + len(facts)
        self._entries = _room(self._entries, start, len(facts))
        self._entries[start : self._size, FACT] = facts
        self._entries[start : self._size, HASH] = kernels.hashes(keys, 0, keys.shape[1])
        if self._size > len(self._buckets):
            start, self._buckets = 0, _buckets_for(self._size)
        hashed = self._entries[start : self._size, HASH].copy()
        kernels.link(self._entries, start, hashed, self._buckets)

    def search(self, keys: np.ndarray, low: int, high: int) -> Iterator[Pairs]:
        """In batches: rows of ``keys``, each beside a fact in ``range(low, high)`` that may fit."""
        hashed = kernels.hashes(keys, 0, keys.shape[1])
        rows, cursors = kernels.chains(self._buckets, hashed)
        while len(rows):
            pairs = np.empty((2, max(len(rows), BATCH)), np.int64)
            found, left = kernels.search(self._entries, hashed, cursors, rows, low, high, pairs)
            rows = rows[:left]
            yield pairs[0, :found], pairs[1, :found]


def _ids(runs: Iterator[_Run]) -> np.ndarray:
    spans: list[list[int]] = []
    for run in runs:  # Most runs are adjacent, and so become one span.
        if spans and spans[-1][1] == run.start:
            spans[-1][1] = run.stop
        else:
            spans.append([run.start, run.stop])
    if len(spans) == 1:
        return np.arange(*spans[0])
    return np.concatenate([np.arange(0), *(np.arange(*span) for span in spans)])


def _room(array: np.ndarray, used: int, more: int) -> np.ndarray:
    if used + more <= len(array):
        return array
    # Pages that are never written take no memory, so growing by a lot costs only fewer copies.
    larger = np.empty((4 * (used + more), *array.shape[1:]), array.dtype)
    larger[:used] = array[:used]
    return larger


def _buckets_for(count: int) -> np.ndarray:
    return np.full(2 << count.bit_length(), END, np.int32)
