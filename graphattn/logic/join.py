"""A plan's steps as nested loops over batches, so that no intermediate result is held whole."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

import numpy as np

from graphattn.logic.kernels import END
from graphattn.logic.plan import Absence, Age, Match, Operand, Step, Test
from graphattn.logic.program import Program
from graphattn.logic.store import BATCH, Pairs
from graphattn.logic.syntax import ANY, Variable

_TINY = 1e-300  # A long proof must not underflow to "false".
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
    steps_left: int

    def run(self, steps: list[Step], weight: float) -> Iterator[Batch]:
        if len(unrelated := _unrelated(steps)) > 1:  # Refuse a huge product without making it.
            sizes = [sum(map(len, self.run([step], 1.0))) for step in unrelated]
            if math.prod(sizes) > self.steps_left:
                raise TooManySteps
        pending = [iter([Batch({}, {}, np.full(1, weight))])]
        while pending:
            if (batch := next(pending[-1], None)) is None:
                pending.pop()
            elif len(batch) and len(pending) > len(steps):
                yield batch
            elif len(batch):
                pending.append(self._apply(steps[len(pending) - 1], batch))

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
                self.steps_left -= len(facts)
                if self.steps_left < 0:
                    raise TooManySteps
                yield self._extend(step, batch.take(rows), facts)

    def _holds(self, test: Test, batch: Batch) -> np.ndarray:
        left, right = batch.table(test.terms, 2).T
        if test.operator in ("=", "\\="):
            return (left == right) == (test.operator == "=")
        kind, rank = self.program.terms.order().T
        compare = _ORDERINGS.get(test.operator, np.equal)
        holds = (kind[left] == kind[right]) & compare(rank[left], rank[right])
        return ~holds if test.operator == "=\\=" else holds

    def _find(self, step: Match | Absence, batch: Batch) -> np.ndarray:
        store = self.program.store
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


def _unrelated(steps: list[Step]) -> list[Step]:
    """The first steps, as long as each finds its facts whatever the others have found."""

    def stands_alone(step: Step) -> bool:
        return isinstance(step, Match) and all(isinstance(step.terms[k], int) for k in step.keys)

    return list(takewhile(stands_alone, steps))


def _all_pairs(num_rows: int, facts: np.ndarray) -> Iterator[Pairs]:
    for start in range(0, len(facts), BATCH):
        some = facts[start : start + BATCH]
        at_once = BATCH // len(some)
        for first in range(0, num_rows, at_once):
            rows = np.arange(first, min(first + at_once, num_rows))
            yield rows.repeat(len(some)), some if len(rows) == 1 else np.tile(some, len(rows))
