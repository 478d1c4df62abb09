"""Partial matches of a clause, held as columns."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphattn.logic.engine import kernels
from graphattn.logic.engine.kernels import END
from graphattn.logic.language.syntax import Variable


@dataclass
class Batch:
    """The variables' values, the fact for each atom so far, and the truth."""

    values: dict[Variable, np.ndarray]
    premises: dict[int, np.ndarray]
    truth: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, operand: int | Variable) -> np.ndarray | int:
        return operand if isinstance(operand, int) else self.values[operand]

    def take(self, rows: np.ndarray) -> "Batch":
        return Batch(
            {variable: column.take(rows) for variable, column in self.values.items()},
            {atom: column.take(rows) for atom, column in self.premises.items()},
            self.truth.take(rows),
        )

    def where(self, keep: np.ndarray) -> "Batch":
        return self if keep.all() else self.take(np.flatnonzero(keep))

    def column(self, operand: int | Variable) -> np.ndarray:
        if isinstance(operand, int):
            return np.full(len(self), operand, np.int32)
        return self.values[operand]

    def table(self, operands: Sequence[int | Variable], width: int) -> np.ndarray:
        """``[len(self), width]``: a column for each operand, then zeros."""
        table = np.zeros((len(self), width), np.int32)
        for column, operand in enumerate(operands):
            table[:, column] = self[operand]
        return table

    def rows(self, head: Sequence[int | Variable], width: int) -> np.ndarray:
        """For the store: the head in ``width`` columns, then the premises."""
        rows = self.table(head, width + len(self.premises))
        for atom, facts in self.premises.items():
            rows[:, width + atom] = facts
        return rows

    def distinct(self, operands: Sequence[int | Variable]) -> tuple[np.ndarray, np.ndarray]:
        """The distinct rows of ``table(operands)``, and which of them each row has."""
        table = self.table(operands, len(operands))
        group, first = kernels.groups(table)
        return table[first], group

    def projected(self, keys: Sequence[Variable], unequal: Sequence[Variable]) -> "Batch":
        """For each value of ``keys`` the truest row, and enough others to pass the tests to come.

        ``unequal`` has a variable for each test ``A \\= Y`` whose ``Y`` has no value yet. Should
        the truest row fail one, a row that passes has another ``A``, so the truest of those is kept
        too, and so on for the other tests.
        """
        group, first = kernels.groups(self.table(keys, len(keys)))
        keep = np.zeros(len(self), bool)
        pending = [(np.arange(len(self)), list(unequal))]
        while pending:
            rows, tests = pending.pop()
            best = kernels.truest(rows, group, self.truth, len(first))
            keep[best[best != END]] = True
            for variable in set(tests):
                column, others = self.values[variable], list(tests)
                others.remove(variable)
                pending.append((rows[column[rows] != column[best][group[rows]]], others))
        values = {variable: self.values[variable] for variable in (*keys, *unequal)}
        return Batch(values, self.premises, self.truth).where(keep)


def joined(batches: Sequence[Batch]) -> Batch:
    first = batches[0]
    if len(batches) == 1:
        return first
    return Batch(
        {v: np.concatenate([batch.values[v] for batch in batches]) for v in first.values},
        {a: np.concatenate([batch.premises[a] for batch in batches]) for a in first.premises},
        np.concatenate([batch.truth for batch in batches]),
    )
