"""A clause as nested index look-ups, in the arrays that ``kernels.join`` runs."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np

from graphattn.logic import kernels
from graphattn.logic.kernels import ANY_AGE, CHECK, KEY, NEW, OLD, READ
from graphattn.logic.program import Clause, Program
from graphattn.logic.syntax import ANY, OPERATORS, Comparison, Variable


@dataclass(frozen=True)
class Plan:
    """One row of ``steps``, ``operands`` and ``uses`` for each condition, in running order.

    ``operands`` and ``outputs`` name registers, which hold constants, variables and premises.
    ``indexes`` has, for each step that needs one, the arguments of ``Store.index``.
    """

    predicate: int
    steps: np.ndarray
    operands: np.ndarray
    uses: np.ndarray
    outputs: np.ndarray
    registers: np.ndarray
    indexes: dict[int, tuple[int, tuple[int, ...], int | None]]
    needs_order: bool


def plan(program: Program, clause: Clause, *, new: int | None, number: int | None) -> Plan:
    """Plan a join whose rows are the head, then a premise for each atom of the body.

    With ``new``, that atom reads only the last round's facts, and those before it only older ones,
    so that each match is found once. ``number`` is what the store calls this clause; with None
    every ground instance is wanted, and not only every head.
    """
    return _Planner(program, clause, new, number).finish()


class _Planner:
    def __init__(self, program: Program, clause: Clause, new: int | None, number: int | None):
        self._program = program
        self._clause = clause
        self._new = new
        self._number = number
        self._patterns = [program.pattern(atom) for atom in clause.atoms]
        self._register_of: dict[Hashable, int] = {}
        self._bound: set[Variable] = set()
        self._steps: list[list[int]] = []
        self._operands: list[list[int]] = []
        self._uses: list[list[int]] = []
        self._indexes: dict[int, tuple[int, tuple[int, ...], int | None]] = {}

    def finish(self) -> Plan:
        atoms = self._clause.atoms
        to_join = [i for i, atom in enumerate(atoms) if not atom.negated]
        tests: list[Comparison | int] = [i for i, atom in enumerate(atoms) if atom.negated]
        tests[:0] = self._clause.comparisons
        while True:
            tests = [test for test in tests if not self._add_test(test)]
            if not to_join:
                return self._arrays()
            chosen = min(to_join, key=self._cost)
            to_join.remove(chosen)
            self._add_atom(chosen)

    def _cost(self, atom: int) -> tuple[int, ...]:
        """New facts first, then checks, then what shares a variable, then the narrowest."""
        predicate, terms = self._patterns[atom]
        free = sum(not self._is_known(term) for term in terms)
        connected = any(term in self._bound for term in terms)
        size = self._program.store.count(predicate)
        return atom != self._new, free > 0, not connected, free, size

    def _is_known(self, term: object) -> bool:
        return not isinstance(term, Variable) or term in self._bound

    def _add_test(self, test: Comparison | int) -> bool:
        """Add a comparison or a negated atom as soon as its variables have values."""
        terms = test.terms if isinstance(test, Comparison) else self._clause.atoms[test].terms
        if not all(map(self._is_known, terms)):
            return False
        if isinstance(test, Comparison):
            step = [kernels.COMPARE, OPERATORS.index(test.operator), ANY_AGE, self._register(ANY)]
            self._add(step, self._program.encode(test), [])
        else:
            predicate, ids = self._patterns[test]
            step = [kernels.ABSENT, 0, ANY_AGE, self._register(("premise", test))]
            self._add(step, [predicate, *ids], [])
        return True

    def _add_atom(self, atom: int) -> None:
        predicate, terms = self._patterns[atom]
        uses = [KEY] + [KEY if self._is_known(term) else READ for term in terms]
        for column, term in enumerate(terms, 1):
            if isinstance(term, Variable) and term != ANY and uses[column] == READ:
                uses[column] = CHECK if term in self._bound else READ
                self._bound.add(term)
        keys = tuple(column for column in range(1, len(uses)) if uses[column] == KEY)
        not_by = self._number if atom == 0 and _is_transitivity(self._clause) else None
        if len(keys) == len(terms):
            kind = kernels.LOOKUP
        elif keys or not_by is not None:
            kind = kernels.INDEXED
            self._indexes[len(self._steps)] = (predicate, keys, not_by)
        else:
            kind = kernels.SCAN
        age = ANY_AGE if self._new is None or atom > self._new else OLD if atom < self._new else NEW
        self._add([kind, 0, age, self._register(("premise", atom))], [predicate, *terms], uses)

    def _add(self, step: list[int], operands: list[int | Variable], uses: list[int]) -> None:
        self._steps.append(step)
        self._operands.append(self._padded(operands))
        self._uses.append(uses + [KEY] * (self._program.store.width - len(uses)))

    def _padded(self, operands: list[int | Variable]) -> list[int]:
        padding = [0] * (self._program.store.width - len(operands))
        return [self._register(operand) for operand in (*operands, *padding)]

    def _register(self, what: Hashable) -> int:
        return self._register_of.setdefault(what, len(self._register_of))

    def _arrays(self) -> Plan:
        predicate, terms = self._program.pattern(self._clause.head)
        premises = [self._register(("premise", atom)) for atom in range(len(self._patterns))]
        outputs = self._padded([predicate, *terms]) + premises
        width = self._program.store.width
        return Plan(
            predicate,
            np.array(self._steps, np.int32).reshape(-1, 4),
            np.array(self._operands, np.int32).reshape(-1, width),
            np.array(self._uses, np.int32).reshape(-1, width),
            np.array(outputs, np.int32),
            np.array([key if isinstance(key, int) else 0 for key in self._register_of], np.int32),
            self._indexes,
            any(test.operator not in ("=", "\\=") for test in self._clause.comparisons),
        )


def _is_transitivity(clause: Clause) -> bool:
    """Whether it is ``p(X, Z) :- p(X, Y), p(Y, Z)``, with ``X \\= Z`` or without.

    Every path is one step and a shorter path, so one atom can leave out what the rule itself has
    derived. That makes the closure of a chain quadratic, like its size, and not cubic.
    """
    head, atoms = clause.head, clause.atoms
    if len(atoms) != 2 or len(head.terms) != 2:
        return False
    if any(atom.negated or atom.signature != head.signature for atom in atoms):
        return False
    first, last = head.terms
    if any(t.operator != "\\=" or set(t.terms) != {first, last} for t in clause.comparisons):
        return False
    middle = atoms[0].terms[1] if atoms[0].terms[0] == first else atoms[0].terms[0]
    named = {term for term in (first, middle, last) if isinstance(term, Variable) and term != ANY}
    return len(named) == 3 and {atom.terms for atom in atoms} == {(first, middle), (middle, last)}
