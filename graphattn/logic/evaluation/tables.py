"""``:- table distance(_, _, min).``: a better fact takes the place of the one before."""

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import Program
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.syntax import Table, located
from graphattn.logic.values.reading import compare, kind_of


class Best:
    """The best fact so far for each value of the other arguments. The others' truth is negative."""

    def __init__(self, program: Program, clause: Clause, table: Table) -> None:
        self._program = program
        self._table = table
        self._sign = 1 if table.mode == "max" else -1
        self._best: dict[tuple[int, ...], tuple[int, int]] = {}  # The value and the fact.
        predicate, terms = program.pattern(clause.head)
        store = program.store
        facts = store.facts_of(predicate)
        if table.arity == 1:
            facts = facts[store.terms(facts, 2)[:, 1] == terms[1]]
        truths = store.truth[facts]
        winners = self._winners(clause, store.terms(facts, table.arity), truths)
        store.truth[facts] = -truths
        for key, (value, row) in winners.items():
            self._best[key] = value, int(facts[row])
            store.truth[facts[row]] = truths[row]

    def add(self, clause: Clause, number: int, rows: np.ndarray, truths: np.ndarray) -> None:
        store = self._program.store
        winners = self._winners(clause, rows[:, 1 : 1 + self._table.arity], truths)
        chosen = [row for _, row in winners.values()]
        store.add(rows[chosen], truths[chosen], number)
        facts = store.find_rows(rows[chosen]).tolist()
        for (key, (value, _)), fact in zip(winners.items(), facts, strict=True):
            if key in self._best:
                store.truth[self._best[key][1]] *= -1
            self._best[key] = value, fact

    def _winners(
        self, clause: Clause, terms: np.ndarray, truths: np.ndarray
    ) -> dict[tuple[int, ...], tuple[int, int]]:
        """The value and the row that improve on each key."""
        if (truths < 1).any():
            raise self._error(
                clause, "keeps one value, so its facts must be certain. Drop the weights"
            )
        column, value_of = self._table.column, self._program.terms.value
        keys = map(tuple, self._program.terms.canonical(np.delete(terms, column, axis=1)).tolist())
        winners: dict[tuple[int, ...], tuple[int, int]] = {}
        for row, (key, value) in enumerate(zip(keys, terms[:, column].tolist(), strict=True)):
            before = winners.get(key) or self._best.get(key)
            sign = self._sign if before is None else compare(value_of(value), value_of(before[0]))
            if sign is None and before:
                kinds = f"{kind_of(value_of(value))} and {kind_of(value_of(before[0]))}"
                raise self._error(clause, f"has met {kinds}, which have no order")
            if sign == self._sign:
                winners[key] = value, row
        return winners

    def _error(self, clause: Clause, problem: str) -> InputError:
        message = f"`{Printer().table(self._table)}` {problem}. The rule is `{clause.written}`"
        return InputError(located(clause.written.position, message))
