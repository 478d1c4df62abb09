"""Semi-naive evaluation: each round joins only what the last one found."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from numbers import Real
from operator import attrgetter
from typing import Any

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import ANY_RELATION, Program
from graphattn.logic.evaluation.batch import Batch
from graphattn.logic.evaluation.join import Join, too_large
from graphattn.logic.evaluation.plan import Step, plan
from graphattn.logic.evaluation.tables import Best
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import STATEMENT, Atom, Signature, is_class, located
from graphattn.logic.values.reading import is_number

_LARGEST_MAX_SIZE = 100_000_000  # Keeps every id within 31 bits.
_CELLS_PER_ITEM = 16  # A fact wider than this counts as several.
# A counter makes one fact a round, and would take an hour to reach the limit on facts.
_ITEMS_PER_ROUND, _LEAST_ROUNDS = 200, 60_000

Matches = Iterator[tuple[np.ndarray, Batch]]
Readers = dict[Signature, list[tuple[int, int]]]  # For a head: clauses, and places in their bodies.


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
        self._num_weak: int = 0
        self._num_derived: int = 0
        self._num_cells: int = 0
        self._tables: dict[Signature, Best] = {}
        self._inhabited: set[str] | None = None  # The classes that may have members; None for all.

    def run(
        self, clauses: Sequence[Clause], weight: Callable[[Rule], float] = attrgetter("weight")
    ) -> None:
        """Derive all that follows from these clauses alone. Proofs find them in ``program.ran``."""
        program, first = self._program, len(self._program.ran)
        program.ran += clauses
        if not clauses:
            return
        dependencies = program.dependencies(clauses)
        strata = dependencies.strata()
        # Given facts come first, so that no round takes them for new.
        atoms = [a for c in clauses for goal in c.with_goals() for a in goal.atoms]
        for atom in {a.signature: a for a in (*atoms, *(c.head for c in clauses))}.values():
            program.pattern(atom)
        for clause in clauses:
            if (head := clause.head.signature) in program.tables and head not in self._tables:
                self._tables[head] = Best(program, clause, program.tables[head])
        if (types := program.predicates.get((program.scope.type_name, 2))) is not None:
            kinds = np.unique(program.store.terms(program.store.facts_of(types), 2)[:, 1])
            self._inhabited = {str(program.terms[kind]) for kind in kinds.tolist()}
        for stratum in strata:
            running = {first + i: w for i in stratum if (w := weight(clauses[i].resolved))}
            readers = defaultdict(list)
            for number in running:
                for place, atom in enumerate(program.ran[number].atoms):
                    for source in dependencies.sources(atom.signature):
                        readers[source].append((number, place))
            self._run_stratum(running, readers)

    def _run_stratum(self, weights: dict[int, float], readers: Readers) -> None:
        program, store = self._program, self._program.store
        plans: dict[tuple[int, int | None], list[Step]] = {}
        jobs: Sequence[tuple[int, int | None]] = [(number, None) for number in weights]
        first_new, rounds_left = 0, max(self._max_size // _ITEMS_PER_ROUND, _LEAST_ROUNDS)
        while jobs:
            stop, grown, inventor = store.size, set[Signature](), None
            for number, new in jobs:
                clause = program.ran[number]
                if any(map(self._is_empty, clause.atoms)):
                    continue
                if (number, new) not in plans:
                    keep = clause.kept
                    plans[number, new] = plan(program, clause, keep=keep, new=new, number=number)
                steps, before, terms = plans[number, new], store.size, program.terms.new_size
                for rows, batch in self._join(clause, steps, weights[number], first_new, stop):
                    self._add(clause, number, rows, batch.truth)
                if store.size > before:
                    grown.add(clause.head.signature)
                    self._note_members(clause.head)
                if program.terms.new_size > terms:
                    inventor = clause
                    self._num_derived += program.terms.new_size - terms
            if inventor and (rounds_left := rounds_left - 1) < 0:
                raise too_large(inventor, self._max_size, "a recursion keeps computing new values")
            jobs = sorted({job for head in grown for job in readers.get(head, ())})
            first_new = stop

    def _is_empty(self, atom: Atom) -> bool:
        """Most rules of an ontology have nothing to act on, and so need no plan."""
        if atom.negated:
            return False
        if is_class(signature := atom.signature):
            return self._inhabited is not None and atom.predicate not in self._inhabited
        number = self._program.predicates.get(signature)
        return number is not None and not self._program.store.counts[number]

    def _note_members(self, head: Atom) -> None:
        if head.signature in (STATEMENT, (self._program.scope.type_name, 2)):
            self._inhabited = None
        elif self._inhabited is not None:
            self._inhabited.add(head.predicate)

    def _add(self, clause: Clause, number: int, rows: np.ndarray, truths: np.ndarray) -> None:
        store = self._program.store
        size, cells = store.size, store.num_cells
        if table := self._tables.get(clause.head.signature):
            table.add(clause, number, rows, truths)
        else:
            store.add(rows, np.ones(len(rows)) if clause.is_demand else truths, number)
        self._num_derived += store.size - size
        self._num_cells += store.num_cells - cells
        if max(self._num_derived, self._num_cells // _CELLS_PER_ITEM) > self._max_size:
            raise too_large(clause, self._max_size, "there are too many derived facts")
        self._num_weak += int(np.count_nonzero(truths < 1))
        self.check_weak(clause, self._num_weak)

    def matches(self, clause: Clause) -> Matches:
        """Every ground instance of the clause, in batches, each beside its rows.

        A row is the head, padded to the store's width, then a premise for each of ``clause.atoms``.
        """
        self._program.pattern(clause.head)
        steps = plan(self._program, clause, keep=None)
        return self._join(clause, steps, 1.0, 0, self._program.store.size)

    def _join(
        self, clause: Clause, steps: list[Step], weight: float, first_new: int, stop: int
    ) -> Matches:
        program = self._program
        predicate, terms = program.pattern(clause.head)
        join = Join(program, clause, self._max_size, first_new, stop, weakest=self._weakest)
        for batch in join.run(steps, Batch({}, {}, np.full(1, weight))):
            if clause.weight_from is not None:
                weights = self.weights_of(clause, batch)
                truth = (np.minimum if self._weakest else np.multiply)(batch.truth, weights)
                batch = Batch(batch.values, batch.premises, truth).where(truth > 0)
            if predicate != ANY_RELATION:
                yield batch.rows([predicate, *terms], program.store.width), batch
                continue
            relations = batch.column(terms[2])
            for term in np.unique(relations).tolist():
                if (number := program.relation_named(term)) is not None:
                    some = batch.where(relations == term)
                    yield some.rows([number, *terms[:2]], program.store.width), some

    def weights_of(self, clause: Clause, batch: Batch) -> np.ndarray:
        """For each match, the value of ``P`` in ``P :: head``."""
        assert clause.weight_from is not None
        program = self._program
        terms, group = batch.distinct(program.encode([clause.weight_from]))
        weights: list[Any] = [program.terms.value(term) for term in terms[:, 0].tolist()]
        for weight in weights:
            if not (is_number(weight) and 0 <= weight <= 1):
                shown = getattr(weight, "text", weight)
                problem = f"a weight is between 0 and 1, but it is {shown} in `{clause.written}`"
                raise InputError(located(clause.written.position, problem))
        return np.array(weights, float)[group]

    def check_weak(self, clause: Clause, count: int, other_cure: str = "") -> None:
        """``count`` is that of the uncertain ground rules, each of which has to be weighed."""
        if count > self._max_size:
            cure = (
                "Weighted rules that feed on each other's conclusions, as mined ones do, soon have "
                f"that many. Keep only the strongest{other_cure}"
            )
            raise too_large(clause, self._max_size, "too many uncertain ground rules", cure)
