"""Semi-naive evaluation: each round joins only what the last one found."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from graphattn.errors import InputError
from graphattn.logic import kernels
from graphattn.logic.plan import Plan, plan
from graphattn.logic.program import Clause, Program
from graphattn.logic.syntax import Signature, located

_LARGEST_MAX_SIZE = 100_000_000  # Keeps every offset within 31 bits.
_CELLS_PER_ITEM = 16  # A fact or ground rule wider than this counts as several.
_STEPS_PER_ITEM = 50
_ROWS_AT_ONCE = 8192
_NO_ORDER = np.empty((0, 2), np.int32)

Matches = Iterator[tuple[np.ndarray, np.ndarray]]


class Engine:
    """Runs a program's clauses, within ``max_size``.

    A match is as true as the product of its weight and its parts, or with ``weakest`` as the least
    of them. A fact is as true as its best match.
    """

    def __init__(self, program: Program, max_size: int, *, weakest: bool = False) -> None:
        if not 1 <= max_size <= _LARGEST_MAX_SIZE:
            raise InputError(
                f"max_size is {max_size!r}, but must be from 1 to {_LARGEST_MAX_SIZE:,}."
            )
        self._program = program
        self._max_size = max_size
        self._weakest = weakest
        self._num_derived = 0
        self._num_cells = 0

    def saturate(self, weights: dict[int, float]) -> None:
        """Derive all that follows from the clauses with these numbers and weights."""
        program = self._program
        dependencies = program.dependencies()
        strata = dependencies.strata()
        for number in weights:  # Given facts come first, so that no round takes them for new.
            for atom in (program.clauses[number].head, *program.clauses[number].atoms):
                program.pattern(atom)
            for test in program.clauses[number].comparisons:
                program.encode(test)
        for stratum in strata:
            running = {number: weights[number] for number in stratum if weights.get(number)}
            readers = defaultdict(list)
            for number in running:
                for place, atom in enumerate(program.clauses[number].atoms):
                    for source in dependencies.sources(atom.signature):
                        readers[source].append((number, place))
            self._run_stratum(running, readers)

    def _run_stratum(
        self, weights: dict[int, float], readers: dict[Signature, list[tuple[int, int]]]
    ) -> None:
        program, store = self._program, self._program.store
        plans: dict[tuple[int, int | None], Plan] = {}
        jobs: Sequence[tuple[int, int | None]] = [(number, None) for number in weights]
        first_new = 0
        while jobs:
            stop, grown = store.size, set()
            for number, new in jobs:
                clause = program.clauses[number]
                if (number, new) not in plans:
                    plans[number, new] = plan(program, clause, new=new, number=number)
                join = plans[number, new]
                before = store.size
                for rows, truths in self._join(clause, join, weights[number], first_new, stop):
                    self._add(clause, number, join.predicate, rows, truths)
                if store.size > before:
                    grown.add(clause.head.signature)
            jobs = sorted({job for head in grown for job in readers.get(head, ())})
            first_new = stop

    def _add(
        self, clause: Clause, number: int, predicate: int, rows: np.ndarray, truths: np.ndarray
    ) -> None:
        store = self._program.store
        size, cells = store.size, store.num_cells
        store.add(predicate, rows, truths, number)
        self._num_derived += store.size - size
        self._num_cells += store.num_cells - cells
        self.check_size(clause, self._num_derived, self._num_cells, "derived facts")

    def derive(self, clause: Clause) -> None:
        """Add the facts of one clause that is not recursive."""
        join = plan(self._program, clause, new=None, number=None)
        for rows, truths in self._join(clause, join, 1.0, 0, self._program.store.size):
            self._program.store.add(join.predicate, rows, truths, kernels.END)

    def matches(self, clause: Clause) -> Matches:
        """Every ground instance of the clause, in batches of rows (see ``plan``) and truths."""
        join = plan(self._program, clause, new=None, number=None)
        return self._join(clause, join, 1.0, 0, self._program.store.size)

    def _join(
        self, clause: Clause, join: Plan, weight: float, first_new: int, stop: int
    ) -> Matches:
        store = self._program.store
        order = self._program.terms.order() if join.needs_order else _NO_ORDER
        for step, index in join.indexes.items():
            join.steps[step, kernels.SOURCE] = store.index(*index)
        cursors = np.full(len(join.steps) + 1, kernels.FRESH, np.int32)
        partial = np.full(len(join.steps) + 1, weight)
        steps_left = _STEPS_PER_ITEM * (self._max_size + stop)
        depth = 0
        while depth >= 0:
            rows = np.empty((_ROWS_AT_ONCE, len(join.outputs)), np.int32)
            truths = np.empty(_ROWS_AT_ONCE)
            found, steps, depth = kernels.join(
                (join.steps, join.operands, join.uses, join.outputs, join.registers),
                (store.records, store.truth, store.buckets, store.newest),
                (store.entries, store.entry_buckets, order),
                (cursors, partial, rows, truths),
                depth,
                first_new,
                stop,
                self._weakest,
            )
            if found:
                yield rows[:found], truths[:found]
            if (steps_left := steps_left - steps) < 0:
                raise self._too_large(clause, "a join tries too many combinations")

    def check_size(self, clause: Clause, count: int, cells: int, what: str) -> None:
        if count > self._max_size or cells > _CELLS_PER_ITEM * self._max_size:
            raise self._too_large(clause, f"there are too many {what}")

    def _too_large(self, clause: Clause, why: str) -> InputError:
        message = (
            f"the grounding grows past max_size={self._max_size:,} ({why}) in the rule "
            f"`{clause.written}` Check that its conditions share variables, or raise max_size."
        )
        return InputError(located(clause.written.position, message))
