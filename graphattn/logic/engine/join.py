"""A plan's steps as nested loops over batches, so that no intermediate result is held whole."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.plan import Absence, Age, Match, Operand, Step, Test
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.store import BATCH, Pairs
from graphattn.logic.language.syntax import ANY, Variable

_TINY = 1e-300  # A long proof must not underflow to "false".
_COUNT_AFTER = 100  # A join that has used one in this many of its steps counts the rest.
_COUNTED_ROWS = 500_000
_COPIES = -1  # While counting, the column among the premises that says how many a row stands for.
_ORDERINGS = {
    "<": np.less,
    "=<": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
    "=:=": np.equal,
}


class TooManySteps(Exception):
    """The join has tried, or is sure to try, more facts than it may."""


@dataclass
class Batch:
    """Partial matches: the variables' values, the fact for each atom so far, and the truth."""

    values: dict[Variable, np.ndarray]
    premises: dict[int, np.ndarray]
    truth: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, operand: Operand) -> np.ndarray | int:
        return operand if isinstance(operand, int) else self.values[operand]

    def take(self, rows: np.ndarray) -> "Batch":
        return Batch(
            {variable: column.take(rows) for variable, column in self.values.items()},
            {atom: column.take(rows) for atom, column in self.premises.items()},
            self.truth.take(rows),
        )

    def where(self, keep: np.ndarray) -> "Batch":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def merged(self, steps: list[Step]) -> "Batch":
        """One row for all those that ``steps`` cannot tell apart, with their ``_COPIES`` summed."""
        needed = [v for v in self.values if any(v in step.terms for step in steps)]
        first, groups = np.arange(1), np.zeros(len(self), np.int64)
        for variable in needed:
            keys = groups << 32 | self.values[variable]
            _, first, groups = np.unique(keys, return_index=True, return_inverse=True)
        values = {variable: self.values[variable][first] for variable in needed}
        copies = np.bincount(groups, self.premises[_COPIES])
        return Batch(values, {_COPIES: copies}, np.ones(len(first)))

    def table(self, operands: list[Operand], width: int) -> np.ndarray:
        """``[len(self), width]``: a column for each operand, then zeros."""
        table = np.zeros((len(self), width), np.int32)
        for column, operand in enumerate(operands):
            table[:, column] = self[operand]
        return table


@dataclass
class Join:
    """Facts before ``first_new`` are old, and those from ``stop`` on are not seen.

    A match's truth is the product of its parts, or with ``weakest`` their minimum.
    """

    program: Program
    first_new: int
    stop: int
    weakest: bool
    max_steps: int
    _tried: int = 0

    def run(self, steps: list[Step], weight: float) -> Iterator[Batch]:
        pending = [iter([Batch({}, {}, np.full(1, weight))])]
        counted = False
        while pending:
            if (batch := next(pending[-1], None)) is None:
                pending.pop()
            elif len(batch) and len(pending) > len(steps):
                yield batch
            elif len(batch):
                pending.append(self._apply(steps[len(pending) - 1], batch))
            if self._tried > self.max_steps:
                raise TooManySteps
            if not counted and self._tried > self.max_steps // _COUNT_AFTER:
                counted = True
                replace(self)._count(steps)

    def _count(self, steps: list[Step]) -> None:
        """Raise if the join is sure to take too many steps, without taking them.

        Rows that agree on all that later steps read are tried once, and counted as often as they
        occur. Rows past ``_COUNTED_ROWS`` are dropped, so the count may be too low, never too high.
        """
        while not isinstance(steps[-1], Match):
            steps = steps[:-1]
        batch, total = Batch({}, {_COPIES: np.ones(1)}, np.ones(1)), 0.0
        for number, step in enumerate(steps):
            if isinstance(step, Match):
                keys = batch.merged([step])
                copies = keys.premises[_COPIES]
                total += sum(copies[rows].sum() for rows, _ in self._candidates(step, keys))
            if total > self.max_steps:
                raise TooManySteps
            if number + 1 < len(steps):
                if not (parts := _first_rows(self._apply(step, batch))):
                    return
                batch = _joined(parts).merged(steps[number + 1 :])

    def _apply(self, step: Step, batch: Batch) -> Iterator[Batch]:
        if isinstance(step, Test):
            yield batch.where(self._holds(step, batch))
        elif isinstance(step, Absence):
            facts = self._find(step, batch)
            absence = np.where(
                facts == END, 1, 1 - self.program.store.truth.take(facts, mode="clip")
            )
            yield self._with_premise(batch, step.atom, facts, absence).where(absence > 0)
        else:
            for rows, facts in self._candidates(step, batch):
                self._tried += len(facts)
                yield self._extend(step, batch.take(rows), facts)

    def _holds(self, test: Test, batch: Batch) -> np.ndarray:
        left, right = batch.table(test.terms, 2).T
        if (operator := test.written.operator) in ("=", "\\="):
            return (left == right) == (operator == "=")
        kind, rank = self.program.terms.order()
        alike = kind[left] == kind[right]
        if not alike.all():
            self.program.note_unlike(test.written, left[alike.argmin()], right[alike.argmin()])
        holds = alike & _ORDERINGS.get(operator, np.equal)(rank[left], rank[right])
        return ~holds if operator == "=\\=" else holds

    def _find(self, step: Match | Absence, batch: Batch) -> np.ndarray:
        store = self.program.store
        if len(step.terms) >= store.width:  # Only a query can name a predicate that no rule has.
            return np.full(len(batch), END)
        return store.find_rows(batch.table([step.predicate, *step.terms], store.width))

    def _candidates(self, step: Match, batch: Batch) -> Iterator[Pairs]:
        """Rows of the batch, each beside a fact that may fit it."""
        store = self.program.store
        low = self.first_new if step.age is Age.NEW else 0
        high = self.first_new if step.age is Age.OLD else self.stop
        if len(step.keys) == len(step.terms):
            facts = self._find(step, batch)
            rows = np.flatnonzero((facts >= low) & (facts < high))
            yield rows, facts[rows].astype(np.int64)
        elif step.keys:
            keys = batch.table([step.terms[key] for key in step.keys], len(step.keys))
            index = store.index(step.predicate, step.keys, step.not_by, self.stop)
            yield from index.search(keys, low, high)
        else:
            yield from _all_pairs(len(batch), store.between(step.predicate, low, high, step.not_by))

    def _extend(self, step: Match, batch: Batch, facts: np.ndarray) -> Batch:
        store = self.program.store
        truth = store.truth.take(facts)
        fits = truth > 0
        for term, column in zip(step.terms, store.terms(facts, len(step.terms)).T, strict=True):
            if isinstance(term, int) or term in batch.values:
                fits &= column == batch[term]
            elif term != ANY:
                batch.values[term] = column
        return self._with_premise(batch, step.atom, facts, truth).where(fits)

    def _with_premise(self, batch: Batch, atom: int, facts: np.ndarray, truth: np.ndarray) -> Batch:
        both = (
            np.minimum(batch.truth, truth)
            if self.weakest
            else np.maximum(batch.truth * truth, _TINY)
        )
        return Batch(batch.values, batch.premises | {atom: facts}, both)


def _first_rows(batches: Iterator[Batch]) -> list[Batch]:
    """Those of the first batches that are not empty. An empty one takes time too, so it counts."""
    kept, rows = [], 0
    for batch in batches:
        kept += [batch] if len(batch) else []
        rows += max(len(batch), BATCH // 8)
        if rows > _COUNTED_ROWS:
            break
    return kept


def _joined(batches: list[Batch]) -> Batch:
    values = {v: np.concatenate([batch.values[v] for batch in batches]) for v in batches[0].values}
    copies = np.concatenate([batch.premises[_COPIES] for batch in batches])
    return Batch(values, {_COPIES: copies}, np.ones(len(copies)))


def _all_pairs(num_rows: int, facts: np.ndarray) -> Iterator[Pairs]:
    for start in range(0, len(facts), BATCH):
        some = facts[start : start + BATCH]
        at_once = BATCH // len(some)
        for first in range(0, num_rows, at_once):
            rows = np.arange(first, min(first + at_once, num_rows))
            yield rows.repeat(len(some)), some if len(rows) == 1 else np.tile(some, len(rows))
