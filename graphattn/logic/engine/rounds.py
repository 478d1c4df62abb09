"""Semi-naive evaluation: each round joins only what the last one found."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.engine.batch import Batch
from graphattn.logic.engine.clauses import Clause
from graphattn.logic.engine.join import Join, TooLarge
from graphattn.logic.engine.plan import Step, plan
from graphattn.logic.engine.program import ANY_RELATION, Program
from graphattn.logic.engine.tables import Best
from graphattn.logic.language.syntax import STATEMENT, Atom, Signature, is_class, located
from graphattn.logic.values.reading import is_number

_LARGEST_MAX_SIZE = 100_000_000  # Keeps every id within 31 bits.
_CELLS_PER_ITEM = 16  # A fact or ground rule wider than this counts as several.
# A counter makes one fact a round, and would take an hour to reach the limit on facts.
_ITEMS_PER_ROUND, _LEAST_ROUNDS = 200, 60_000
# Mined rules prove each fact in thousands of ways, and would take hours to reach that limit.
_MANY_WEAK_RULES, _LEAST_TRIES, _TRIES_PER_FACT, _TRIES_PER_JOIN = 20, 20_000_000, 200, 1000

Matches = Iterator[tuple[np.ndarray, Batch]]
Readers = dict[Signature, list[tuple[int, int]]]  # For a head: clauses, and places in their bodies.


class SizeError(InputError):
    """The rules derive more than ``max_size`` allows."""


class WeakRecursionError(SizeError):
    """Many weighted rules feed on each other's conclusions."""


class Engine:
    """Runs a program's clauses, within ``max_size``.

    A match is as true as the product of its weight and its parts, or with ``weakest`` as the least
    of them. A fact is as true as its best match.

    With a ``floor``, weaker matches are dropped, and a recursion through many weighted rules is
    given up early. Without one, the weights only stand in for those that a layer will get.
    """

    def __init__(
        self, program: Program, max_size: int, *, weakest: bool = False, floor: float | None = None
    ) -> None:
        if not (isinstance(max_size, Real) and 1 <= max_size <= _LARGEST_MAX_SIZE):
            raise InputError(
                f"max_size is {max_size!r}, but must be from 1 to {_LARGEST_MAX_SIZE:,}."
            )
        self._program: Program = program
        self._max_size: int = max_size
        self._weakest: bool = weakest
        self._floor: float | None = floor
        self._tries_left: float = math.inf
        self._num_derived: int = 0
        self._num_cells: int = 0
        self._tables: dict[Signature, Best] = {}
        self._inhabited: set[str] | None = None  # The classes that may have members; None for all.

    def run(self, clauses: Sequence[Clause]) -> None:
        """Add clauses to the program, where proofs can find them, and run those alone."""
        first = len(self._program.clauses)
        self._program.clauses += clauses
        self.saturate({n: clause.resolved.weight for n, clause in enumerate(clauses, first)})

    def saturate(self, weights: dict[int, float]) -> None:
        """Derive all that follows from the clauses with these numbers and weights."""
        if not weights:
            return
        program, numbers = self._program, list(weights)
        clauses = [program.clauses[number] for number in numbers]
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
            running = {numbers[i]: weights[numbers[i]] for i in stratum}
            running = {n: w for n, w in running.items() if w and w >= (self._floor or 0)}
            readers = defaultdict(list)
            for number in running:
                for place, atom in enumerate(program.clauses[number].atoms):
                    for source in dependencies.sources(atom.signature):
                        readers[source].append((number, place))
            self._tries_left = self._tries_for(running, readers)
            self._run_stratum(running, readers)
        self._tries_left = math.inf

    def _tries_for(self, weights: dict[int, float], readers: Readers) -> float:
        clauses = [self._program.clauses[number] for number in weights]
        heads = {clause.head.signature for clause in clauses}
        recursive = {number for head in heads for number, _ in readers.get(head, ())}
        if self._floor is None or sum(weights[n] < 1 for n in recursive) <= _MANY_WEAK_RULES:
            return math.inf
        tries = max(self._max_size, _LEAST_TRIES) + _TRIES_PER_FACT * self._program.store.size
        if any(clause.guard for clause in clauses):  # A query can still turn to the whole closure.
            return tries / 4
        return 3 * tries if self._floor else tries

    def _run_stratum(self, weights: dict[int, float], readers: Readers) -> None:
        program, store = self._program, self._program.store
        plans: dict[tuple[int, int | None], list[Step]] = {}
        jobs: Sequence[tuple[int, int | None]] = [(number, None) for number in weights]
        first_new, rounds_left = 0, max(self._max_size // _ITEMS_PER_ROUND, _LEAST_ROUNDS)
        while jobs:
            stop, grown, inventor = store.size, defaultdict[Signature, float](float), None
            for number, new in jobs:
                clause = program.clauses[number]
                if any(map(self._is_empty, clause.atoms)):
                    continue
                self._count_tries(_TRIES_PER_JOIN)
                if (number, new) not in plans:
                    keep = clause.kept
                    plans[number, new] = plan(program, clause, keep=keep, new=new, number=number)
                steps, before, terms = plans[number, new], store.size, program.terms.new_size
                for rows, batch in self._join(clause, steps, weights[number], first_new, stop):
                    self._add(clause, number, rows, batch.truth)
                if store.size > before:
                    best = store.truth[before : store.size].max() if self._floor else 1
                    grown[clause.head.signature] = max(grown[clause.head.signature], best)
                    self._note_members(clause.head)
                if program.terms.new_size > terms:
                    inventor = clause
                    self._num_derived += program.terms.new_size - terms
            if inventor and (rounds_left := rounds_left - 1) < 0:
                raise self._too_large(inventor, "a recursion keeps computing new values")
            jobs = sorted(
                {
                    (number, place)
                    for head, best in grown.items()
                    for number, place in readers.get(head, ())
                    if self._weakest or weights[number] * best >= (self._floor or 0)
                }
            )
            first_new = stop

    def _count_tries(self, tries: int) -> None:
        self._tries_left -= tries
        if self._tries_left < 0:
            raise WeakRecursionError(
                "These weighted rules feed on each other's conclusions, and have more proofs than "
                f"max_size={self._max_size:,} allows. {self._cure()}"
            )

    def _cure(self) -> str:
        """Names the least tenth above which the rules have not yet doubled the facts."""
        program, store = self._program, self._program.store
        truths, given = store.truth[: store.size], store.size - self._num_derived
        tenths = [tenth / 10 for tenth in range(1, 10) if tenth / 10 > (self._floor or 0)]
        floors = [floor for floor in tenths if (truths >= floor).sum() <= 2 * given] or tenths[-1:]
        if not (floors and program.rules.is_monotonic):
            return "Use fewer rules, or raise max_size."
        return (
            f"Leave out the weak proofs with infer(kg, min_truth={floors[0]}) or --min-truth "
            f"{floors[0]}. Or use fewer rules, or raise max_size."
        )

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
        self.check_size(clause, self._num_derived, self._num_cells, "derived facts")

    def matches(self, clause: Clause) -> Matches:
        """Every ground instance of the clause, in batches, each beside its rows.

        A row is the head, padded to the store's width, then a premise for each of ``clause.atoms``.
        """
        self._program.pattern(clause.head)
        steps = plan(self._program, clause, keep=None)
        return self._join(clause, steps, 1.0, 0, self._program.store.size)

    def batches(
        self, clause: Clause, steps: list[Step], weight: float, first_new: int, stop: int
    ) -> Iterator[Batch]:
        join = Join(
            self._program,
            clause,
            self._max_size,
            first_new=first_new,
            stop=stop,
            weakest=self._weakest,
            floor=self._floor or 0,
            report=self._count_tries,
        )
        try:
            yield from join.run(steps, Batch({}, {}, np.full(1, weight)))
        except TooLarge as why:
            raise self._too_large(clause, str(why)) from None

    def _join(
        self, clause: Clause, steps: list[Step], weight: float, first_new: int, stop: int
    ) -> Matches:
        program = self._program
        predicate, terms = program.pattern(clause.head)
        for batch in self.batches(clause, steps, weight, first_new, stop):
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

    def check_size(self, clause: Clause, count: int, cells: int, what: str) -> None:
        if count > self._max_size or cells > _CELLS_PER_ITEM * self._max_size:
            raise self._too_large(clause, f"there are too many {what}")

    def _too_large(self, clause: Clause, why: str) -> SizeError:
        computes = any(getattr(part, "computes", False) for part in clause.body)
        check = "its recursion has a bound" if computes else "its conditions share variables"
        message = (
            f"the grounding grows past max_size={self._max_size:,} ({why}) in the rule "
            f"`{clause.written}` Check that {check}, or raise max_size."
        )
        return SizeError(located(clause.written.position, message))
