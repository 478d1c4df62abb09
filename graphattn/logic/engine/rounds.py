"""Semi-naive evaluation: each round joins only what the last one found."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Real

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.engine.join import Join, TooManySteps
from graphattn.logic.engine.plan import Step, plan
from graphattn.logic.engine.program import Clause, Program
from graphattn.logic.language.syntax import Signature, located

_LARGEST_MAX_SIZE = 100_000_000  # Keeps every id within 31 bits.
_CELLS_PER_ITEM = 16  # A fact or ground rule wider than this counts as several.
_STEPS_PER_ITEM = 20

Matches = Iterator[tuple[np.ndarray, np.ndarray]]


class Engine:
    """Runs a program's clauses, within ``max_size``.

    A match is as true as the product of its weight and its parts, or with ``weakest`` as the least
    of them. A fact is as true as its best match.
    """

    def __init__(self, program: Program, max_size: int, *, weakest: bool = False) -> None:
        if not (isinstance(max_size, Real) and 1 <= max_size <= _LARGEST_MAX_SIZE):
            raise InputError(
                f"max_size is {max_size!r}, but must be from 1 to {_LARGEST_MAX_SIZE:,}."
            )
        self._program: Program = program
        self._max_size: int = max_size
        self._weakest: bool = weakest
        self._num_derived: int = 0
        self._num_cells: int = 0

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
        plans: dict[tuple[int, int | None], list[Step]] = {}
        jobs: Sequence[tuple[int, int | None]] = [(number, None) for number in weights]
        first_new = 0
        while jobs:
            stop, grown = store.size, set()
            for number, new in jobs:
                clause = program.clauses[number]
                if (number, new) not in plans:
                    plans[number, new] = plan(program, clause, new=new, number=number)
                steps, before = plans[number, new], store.size
                for rows, truths in self._join(clause, steps, weights[number], first_new, stop):
                    self._add(clause, number, rows, truths)
                if store.size > before:
                    grown.add(clause.head.signature)
            jobs = sorted({job for head in grown for job in readers.get(head, ())})
            first_new = stop

    def _add(self, clause: Clause, number: int, rows: np.ndarray, truths: np.ndarray) -> None:
        store = self._program.store
        size, cells = store.size, store.num_cells
        store.add(rows, truths, number)
        self._num_derived += store.size - size
        self._num_cells += store.num_cells - cells
        self.check_size(clause, self._num_derived, self._num_cells, "derived facts")

    def derive(self, clause: Clause) -> None:
        """Add the facts of one clause that is not recursive."""
        for rows, truths in self.matches(clause):
            self._program.store.add(rows, truths, None)

    def matches(self, clause: Clause) -> Matches:
        """Every ground instance of the clause, in batches of rows and truths.

        A row is the head, padded to the store's width, then a premise for each atom of the body.
        """
        steps = plan(self._program, clause, new=None, number=None)
        return self._join(clause, steps, 1.0, 0, self._program.store.size)

    def _join(
        self, clause: Clause, steps: list[Step], weight: float, first_new: int, stop: int
    ) -> Matches:
        predicate, terms = self._program.pattern(clause.head)
        width = max(self._program.store.width, 1 + len(terms))  # A query's head is never stored.
        limit = _STEPS_PER_ITEM * (self._max_size + stop)
        try:
            for batch in Join(self._program, first_new, stop, self._weakest, limit).run(
                steps, weight
            ):
                rows = batch.table([predicate, *terms], width + len(clause.atoms))
                for atom, facts in batch.premises.items():
                    rows[:, width + atom] = facts
                yield rows, batch.truth
        except TooManySteps:
            raise self._too_large(clause, "a join tries too many combinations") from None

    def check_size(self, clause: Clause, count: int, cells: int, what: str) -> None:
        if count > self._max_size or cells > _CELLS_PER_ITEM * self._max_size:
            raise self._too_large(clause, f"there are too many {what}")

    def _too_large(self, clause: Clause, why: str) -> InputError:
        message = (
            f"the grounding grows past max_size={self._max_size:,} ({why}) in the rule "
            f"`{clause.written}` Check that its conditions share variables, or raise max_size."
        )
        return InputError(located(clause.written.position, message))
