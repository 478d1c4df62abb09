"""A plan's steps as nested loops over batches, so that no large result is held whole."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.binding.clauses import VALUE, Clause, Subgoal
from graphattn.logic.binding.program import ANY_RELATION, Program
from graphattn.logic.binding.terms import TERM_SIZE
from graphattn.logic.engine import kernels
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.store import BATCH, Pairs
from graphattn.logic.evaluation.batch import Batch, joined
from graphattn.logic.evaluation.compute import Binding, Calculator
from graphattn.logic.evaluation.plan import (
    GROUP,
    Absence,
    Age,
    Compute,
    Match,
    Project,
    Step,
    solution_variables,
)
from graphattn.logic.language.syntax import ANY, NONE, Variable, is_class, is_relation, located
from graphattn.logic.values.reading import compare

_STEPS_PER_ITEM = 20
_HELD = 8 * BATCH  # The rows that a projection gathers before it drops duplicates.


class SizeError(InputError):
    """The rules derive more than ``max_size`` allows."""


def too_large(clause: Clause, max_size: int, why: str, cure: str = "") -> SizeError:
    computes = any(getattr(part, "computes", False) for part in clause.body)
    check = "its recursion has a bound" if computes else "its conditions share variables"
    if clause.written.axiom:  # The user has not written this rule.
        check, cure = "no placeholder links many entities, leave out that kind of axiom", ""
    message = (
        f"the grounding grows past max_size={max_size:,} ({why}) in the rule `{clause.written}` "
        f"{cure or f'Check that {check}'}, or raise max_size."
    )
    return SizeError(located(clause.written.position, message))


class Join:
    """Facts before ``first_new`` are old, and those from ``stop`` on are not seen.

    A match's truth is the product of its parts, or with ``weakest`` their minimum.
    """

    def __init__(
        self,
        program: Program,
        clause: Clause,
        max_size: int,
        first_new: int = 0,
        stop: int | None = None,
        *,
        weakest: bool = False,
    ) -> None:
        self._program = program
        self._clause = clause
        self._max_size = max_size
        self._first_new = first_new
        self._stop = program.store.size if stop is None else stop
        self._weakest = weakest
        self._steps_left = _STEPS_PER_ITEM * (max_size + self._stop)
        self._max_terms = program.terms.new_size + max_size
        self._calculator = Calculator(program, clause, self._spend)

    def _spend(self, steps: int, values: int = 0) -> None:
        self._steps_left -= steps
        if self._steps_left < 0:
            raise too_large(self._clause, self._max_size, "a join tries too many combinations")
        if self._program.terms.new_size + TERM_SIZE * values > self._max_terms:
            raise too_large(self._clause, self._max_size, "it computes too many values")

    def run(self, steps: list[Step], start: Batch) -> Iterator[Batch]:
        pending: list[tuple[int, Iterator[Batch]]] = [(0, iter([start]))]
        held: dict[int, list[Batch]] = defaultdict(list)  # What waits at each projection.
        while pending or held:
            if not pending:
                place = min(held)
                pending.append((place + 1, _pieces(_projected(steps[place], held.pop(place)))))
            place, batches = pending[-1]
            if (batch := next(batches, None)) is None:
                pending.pop()
            elif not len(batch):
                continue
            elif place == len(steps):
                yield batch
            elif isinstance(step := steps[place], Project):
                waiting = held[place]
                waiting.append(batch)
                if sum(map(len, waiting[1:])) > max(_HELD, len(waiting[0])):
                    held[place] = [_projected(step, waiting)]
                    if len(held[place][0]) > 4 * _HELD:
                        pending.append((place + 1, _pieces(held.pop(place)[0])))
            else:
                pending.append((place + 1, self._apply(step, batch)))

    def _apply(self, step: Match | Absence | Compute, batch: Batch) -> Iterator[Batch]:
        store = self._program.store
        if isinstance(step, Compute):
            is_aggregate = isinstance(step.part, Subgoal)
            yield from _pieces(
                (self._aggregate if is_aggregate else self._calculator.apply)(step, batch)
            )
        elif isinstance(step, Absence):
            facts = store.find_rows(batch.table([step.predicate, *step.terms], store.width))
            # A table has dropped a fact whose truth is negative.
            truth = np.maximum(store.truth.take(facts, mode="clip"), 0)
            absence = np.where(facts == END, 1, 1 - truth)
            both = kernels.conjoined(batch.truth, absence, np.arange(len(batch)), self._weakest)
            yield Batch(batch.values, batch.premises | {step.atom: facts}, both).where(both > 0)
        elif step.view.predicate == ANY_RELATION:
            yield from self._statements(step, batch)
        else:
            for rows, facts in self._candidates(step, batch):
                self._spend(len(facts))
                yield self._extend(step, batch.take(rows), facts)

    def _candidates(self, step: Match, batch: Batch) -> Iterator[Pairs]:
        """Rows of the batch, each beside a fact that may fit it."""
        store = self._program.store
        low = self._first_new if step.age is Age.NEW else 0
        high = self._first_new if step.age is Age.OLD else self._stop
        if len(step.keys) == len(step.terms):
            facts = store.find_rows(batch.table([step.view.predicate, *step.terms], store.width))
            rows = np.flatnonzero((facts >= low) & (facts < high))
            yield rows, facts[rows].astype(np.int64)
        elif step.keys:
            keys = batch.table([step.terms[key] for key in step.keys], len(step.keys))
            index = store.index(step.view, step.keys, self._stop)
            yield from index.search(self._program.terms.canonical(keys), low, high)
        else:
            yield from _all_pairs(len(batch), store.between(step.view, low, high))

    def _extend(self, step: Match, batch: Batch, facts: np.ndarray) -> Batch:
        store, canonical = self._program.store, self._program.terms.canonical
        truth = kernels.conjoined(batch.truth, store.truth, facts, self._weakest)
        fits = truth > 0
        for term, column in zip(step.terms, store.terms(facts, len(step.terms)).T, strict=True):
            if isinstance(term, int) or term in batch.values:
                fits &= canonical(column) == canonical(np.asarray(batch[term]))
            if (
                isinstance(term, Variable)
                and term != ANY
                and (term in step.binds or term not in batch.values)
            ):
                batch.values[term] = column
        return Batch(batch.values, batch.premises | {step.atom: facts}, truth).where(fits)

    def _statements(self, step: Match, batch: Batch) -> Iterator[Batch]:
        """``rdf/3``, relation by relation."""
        program, relation = self._program, step.terms[2]
        unseen = program.unseen if step.skips_unseen else set()
        unseen_classes = [program.terms.add(name) for name, _ in filter(is_class, unseen)]
        keys = tuple(key for key in step.keys if key < 2)
        if 2 in step.keys:
            column = batch.column(relation)
            choices = [(term, batch.where(column == term)) for term in np.unique(column).tolist()]
        else:
            names = [name for name, _ in filter(is_relation, program.predicates)]
            choices = [(program.terms.add(name), batch) for name in names]
        for term, rows in choices:
            name = program.terms[term]
            number = (
                program.relation_named(term) if 2 in step.keys else program.predicates[str(name), 2]
            )
            if number is None or (name, 2) in unseen or not program.store.counts[number]:
                continue
            if isinstance(relation, Variable) and relation != ANY:
                rows = replace(rows, values=rows.values | {relation: rows.column(term)})
            view = step.view._replace(predicate=number)
            for found in self._apply(
                replace(step, view=view, terms=step.terms[:2], keys=keys), rows
            ):
                if unseen_classes and name == program.scope.type_name:
                    classes = program.store.terms(found.premises[step.atom], 2)[:, 1]
                    found = found.where(~np.isin(classes, unseen_classes))
                yield found

    def solutions(self, step: Compute, calls: np.ndarray) -> Iterator[tuple[int, Batch]]:
        """The solutions of an aggregate's goal for each row of arguments, by alternative."""
        assert isinstance(step.part, Subgoal)
        values = dict(zip(step.part.parameters, calls.T, strict=True))
        start = Batch(values | {GROUP: np.arange(len(calls))}, {}, np.ones(len(calls)))
        for alternative, steps in enumerate(step.goals):
            for batch in self.run(steps, start):
                if step.part.function != NONE and (batch.truth < 1).any():
                    message = (
                        f"`{self._program.show(step.part)}` runs over facts that are not certain, "
                        "so it has no single value. Give it facts that have no weights."
                    )
                    raise InputError(located(step.part.position, message))
                yield alternative, batch

    def _aggregate(self, step: Compute, batch: Batch) -> Batch:
        part, terms = step.part, self._program.terms
        assert isinstance(part, Subgoal)
        calls, group = batch.distinct(self._program.encode(part.arguments))
        if part.function == NONE:  # The next step negates the facts that this one adds.
            predicate = self._program.number(part.clauses[0].head.signature)
            for _, found in self.solutions(step, calls):
                self._program.store.give(predicate, calls[found.values[GROUP]], found.truth)
            return batch
        keys = list(map(tuple, calls.tolist()))
        if new := [place for place, key in enumerate(keys) if key not in step.known]:
            counted = self._tally(step, calls[new])
            for place, (values, counts) in zip(new, counted, strict=True):
                binding: Binding = dict(zip(part.parameters, keys[place], strict=True))
                step.known[keys[place]] = self._calculator.reduce(step, binding, values, counts)
        results = [step.known[key] for key in keys]
        if part.result in step.as_names:
            named = (
                self._calculator.term_for(step, part.result, terms[r]) for r in results if r != END
            )
            results = [END if result == END else next(named) for result in results]
        column = np.array(results, np.int32)[group]
        batch, column = batch.where(column != END), column[column != END]
        if step.outputs:
            return replace(batch, values=batch.values | {step.outputs[0]: column})
        if part.result == ANY:
            return batch
        wanted = batch.column(*self._program.encode([part.result]))
        signs = terms.signs(column, wanted)
        for row in np.flatnonzero(np.isnan(signs)).tolist():
            signs[row] = compare(terms.value(int(column[row])), terms.value(int(wanted[row]))) != 0
        return batch.where(signs == 0)

    def _tally(self, step: Compute, calls: np.ndarray) -> list[tuple[list[int], list[int]]]:
        """For each call: the distinct values of its solutions, and how many have each."""
        part = step.part
        assert isinstance(part, Subgoal)
        columns = [GROUP, 0 if part.value is None else VALUE]
        if len(step.goals) > 1:  # Two alternatives may have the same solution, which counts once.
            columns += solution_variables(part)
        tables, counts, size = [np.empty((0, len(columns)), np.int32)], [np.empty(0, np.int64)], 0
        for _, batch in self.solutions(step, calls):
            operands = [c if isinstance(c, int) or c in batch.values else END for c in columns]
            table, group = batch.distinct(operands)
            tables.append(table)
            counts.append(np.bincount(group))
            if (size := size + len(table)) > self._max_size:
                raise too_large(self._clause, self._max_size, "an aggregate has too many solutions")
        table, weights = np.concatenate(tables), np.concatenate(counts)
        if len(columns) > 2:
            table = np.ascontiguousarray(table[kernels.groups(table)[1], :2])
            weights = np.ones(len(table), np.int64)
        group, first = kernels.groups(table)
        tally: list[tuple[list[int], list[int]]] = [([], []) for _ in calls]
        totals = np.bincount(group, weights).astype(np.int64).tolist()
        for (call, value), total in zip(table[first].tolist(), totals, strict=True):
            tally[call][0].append(value)
            tally[call][1].append(total)
        return tally


def _projected(step: Step, batches: list[Batch]) -> Batch:
    assert isinstance(step, Project)
    kept = (*step.keys, *step.unequal)
    narrow = [replace(batch, values={v: batch.values[v] for v in kept}) for batch in batches]
    return joined(narrow).projected(step.keys, step.unequal)


def _pieces(batch: Batch) -> Iterator[Batch]:
    if len(batch) <= BATCH:
        yield batch
    else:
        for start in range(0, len(batch), BATCH):
            yield batch.take(np.arange(start, min(start + BATCH, len(batch))))


def _all_pairs(num_rows: int, facts: np.ndarray) -> Iterator[Pairs]:
    for start in range(0, len(facts), BATCH):
        some = facts[start : start + BATCH]
        at_once = BATCH // len(some)
        for first in range(0, num_rows, at_once):
            rows = np.arange(first, min(first + at_once, num_rows))
            yield rows.repeat(len(some)), some if len(rows) == 1 else np.tile(some, len(rows))
