"""The order in which a clause's conditions are tried, and how each atom finds its facts."""

from dataclasses import dataclass
from enum import Enum, auto

from graphattn.logic.engine.program import Clause, Program
from graphattn.logic.language.syntax import ANY, Comparison, Variable

Operand = int | Variable


class Age(Enum):
    """Which facts an atom reads, in a round of semi-naive evaluation."""

    ALL = auto()
    OLD = auto()
    NEW = auto()


@dataclass(frozen=True)
class Match:
    """Find the facts of atom number ``atom``. The terms in ``keys`` have their values by then."""

    atom: int
    predicate: int
    terms: list[Operand]
    keys: tuple[int, ...]
    age: Age
    not_by: int | None


@dataclass(frozen=True)
class Absence:
    atom: int
    predicate: int
    terms: list[Operand]


@dataclass(frozen=True)
class Test:
    written: Comparison
    terms: list[Operand]


Step = Match | Absence | Test


def plan(program: Program, clause: Clause, *, new: int | None, number: int | None) -> list[Step]:
    """Join greedily, and run each test as soon as its variables have values.

    With ``new``, that atom reads only the last round's facts, and those before it only older ones,
    so that each match is found once. ``number`` is what the store calls this clause; with None
    every ground instance is wanted, and not only every head.
    """
    patterns = [program.pattern(atom) for atom in clause.atoms]
    to_join = [i for i, atom in enumerate(clause.atoms) if not atom.negated]
    tests: list[Test | Absence] = [Test(t, program.encode(t)) for t in clause.comparisons]
    tests += [Absence(i, *patterns[i]) for i, atom in enumerate(clause.atoms) if atom.negated]
    bound: set[Operand] = set()
    steps: list[Step] = []

    def known(terms: list[Operand]) -> tuple[int, ...]:
        return tuple(i for i, term in enumerate(terms) if isinstance(term, int) or term in bound)

    def cost(atom: int) -> tuple[int, ...]:
        """New facts first, then checks, then what shares a variable, then the narrowest."""
        predicate, terms = patterns[atom]
        free = len(terms) - len(known(terms))
        return atom != new, free > 0, bound.isdisjoint(terms), free, program.store.counts[predicate]

    while True:
        ready = [test for test in tests if len(known(test.terms)) == len(test.terms)]
        steps += ready
        tests = [test for test in tests if test not in ready]
        if not to_join:
            return steps
        atom = min(to_join, key=cost)
        to_join.remove(atom)
        predicate, terms = patterns[atom]
        age = Age.ALL if new is None or atom > new else Age.OLD if atom < new else Age.NEW
        not_by = number if atom == 0 and _is_transitivity(clause) else None
        steps.append(Match(atom, predicate, terms, known(terms), age, not_by))
        bound.update(term for term in terms if isinstance(term, Variable) and term != ANY)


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
