"""The order in which a clause's conditions are tried, and how each atom finds its facts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from graphattn.logic.binding.clauses import VALUE, Clause, Subgoal, premise_of
from graphattn.logic.binding.program import ANY_RELATION, Operand, Program
from graphattn.logic.engine.store import View
from graphattn.logic.language.safety import bound_by, is_ready
from graphattn.logic.language.syntax import (
    ANY,
    IDENTITY,
    NONE,
    STATEMENT,
    Atom,
    Call,
    Comparison,
    Condition,
    Term,
    Variable,
    is_class,
    variables_of,
)

GROUP = Variable("_group\u0300")  # In the goal of an aggregate: which of its calls a row is for.
_MAX_UNEQUAL = 4  # A projection takes a pass for each order of so many tests.


class Age(Enum):
    """Which facts an atom reads, in a round of semi-naive evaluation."""

    ALL = auto()
    OLD = auto()
    NEW = auto()


@dataclass(frozen=True)
class Match:
    """Find the facts of atom number ``atom``. The terms in ``keys`` have their values by then.

    The variables in ``binds`` stand here first, so they take this fact's spelling of their value.
    """

    atom: int
    view: View
    terms: list[Operand]
    keys: tuple[int, ...]
    age: Age
    binds: set[Variable]
    skips_unseen: bool = False


@dataclass(frozen=True)
class Absence:
    atom: int
    predicate: int
    terms: list[Operand]


@dataclass(frozen=True)
class Compute:
    """A comparison, a built-in or an aggregate, which may give values to ``outputs``.

    An output in ``as_names`` meets a table's numbers, which are names, and so becomes one too.
    """

    part: Comparison | Call | Subgoal
    inputs: list[Variable]
    outputs: list[Variable]
    as_names: frozenset[Variable]
    goals: list[list[Step]]
    known: dict[tuple[int, ...], int] = field(default_factory=dict)  # Aggregates so far.


@dataclass(frozen=True)
class Project:
    """Forget all variables but these. See ``Batch.projected``."""

    keys: list[Variable]
    unequal: list[Variable]


Step = Match | Absence | Compute | Project


def plan(
    program: Program,
    clause: Clause,
    *,
    keep: Iterable[Term] | None,
    given: Sequence[Variable] = (),
    new: int | None = None,
    number: int | None = None,
) -> list[Step]:
    """Join greedily, run each test as soon as it can run, and forget what is no longer needed.

    Args:
        keep: the terms whose distinct values are wanted; with None, every ground instance is.
        given: the variables that have values from the start.
        new: this atom reads only the last round's facts, and those before it only older ones, so
            that each match is found once.
        number: what the store calls this clause.
    """
    order = _order(program, clause, given, _first(clause, None if given else keep, new))
    places = {place: atom for atom, place in enumerate(_places_of_atoms(clause))}
    parts = [*clause.body, *filter(None, [clause.guard])]
    uses = Counter(term for part in parts for term in part.terms)
    uses.update([*(keep or ()), *given])
    wanted = set(keep or ())
    first_place = {
        v: i
        for i in sorted(places, reverse=True)
        for v in parts[i].terms
        if not getattr(parts[i], "negated", False)
    }
    live = dict.fromkeys(given)
    steps: list[Step] = []
    has_duplicates = False
    for done, place in enumerate(order):
        part, atom = parts[place], places.get(place, -1)
        if type(part) is not Atom:
            steps.append(_compute(program, clause, part, live))
        if (read := premise_of(part)) and read.negated:
            steps.append(Absence(atom, *program.pattern(read)))
        elif type(part) is Atom:
            predicate, terms = program.pattern(part)
            keys = tuple(i for i, t in enumerate(terms) if isinstance(t, int) or t in live)
            columns = None
            if keep is not None and done and len(keys) < len(terms):
                if live or has_duplicates:
                    later = [parts[each] for each in order[done:]]
                    if project := _projection(live, wanted, later, has_duplicates):
                        steps.append(project)
                        live, has_duplicates = dict.fromkeys(project.keys + project.unequal), False
                used = [isinstance(t, int) or (t != ANY and uses[t] > 1) for t in terms]
                # A table drops facts, so one of them cannot stand for the others.
                if not all(used) and predicate != ANY_RELATION and not _is_tabled(program, part):
                    columns = tuple(i for i, is_used in enumerate(used) if is_used)
            if keep is not None and atom == 1 and _makes_a_clique(program, clause):
                columns = tuple(i for i, term in enumerate(terms) if term not in clause.head.terms)
            has_duplicates |= ANY in terms and columns is None
            age = Age.ALL if new is None or atom > new else Age.OLD if atom < new else Age.NEW
            not_by = number if atom == 0 and _is_transitivity(clause) else None
            view = View(predicate, not_by, columns)
            binds = {v for v in variables_of(part) if first_place[v] == place}
            steps.append(Match(atom, view, terms, keys, age, binds, part.signature == STATEMENT))
            if columns is not None:
                live |= dict.fromkeys(v for v in variables_of(part) if uses[v] > 1)
                continue
        if not getattr(part, "negated", False):
            live |= dict.fromkeys(variables_of(part))
    return steps


def _makes_a_clique(program: Program, clause: Clause) -> bool:
    """Whether it makes all the same that share a value, so that a link to one of them is enough."""
    is_sharing = clause.written.axiom.name == "prp-ifp" and not clause.is_constraint
    return is_sharing and any(rule.axiom.name == "eq-trans" for rule in program.rules)


def _is_tabled(program: Program, atom: Atom) -> bool:
    if atom.signature == (program.scope.type_name, 2):
        return any(map(is_class, program.tables))
    return atom.signature in program.tables


def _places_of_atoms(clause: Clause) -> list[int]:
    """Where each of ``clause.atoms`` stands in the body. The guard comes after it."""
    return [i for i, part in enumerate((*clause.body, clause.guard)) if premise_of(part)]


def _first(clause: Clause, keep: Iterable[Term] | None, new: int | None) -> int | None:
    """The place of the atom to start from, if the sizes of the relations should not decide.

    A branch that the head does not need is joined from its far end. Each step towards the head can
    then forget the variable behind it, so a hub on the way multiplies nothing.
    """
    if new is not None:
        return _places_of_atoms(clause)[new]
    if clause.guard:
        return len(clause.body)
    if keep is None or len(clause.atoms) < 2:
        return None
    atoms = {i: p for i, p in enumerate(clause.body) if type(p) is Atom and not p.negated}
    if any(not isinstance(term, Variable) for atom in atoms.values() for term in atom.terms):
        return None
    variables, reached = {i: set(variables_of(atom)) for i, atom in atoms.items()}, set(keep)
    uses = Counter([*reached, *(v for each in variables.values() for v in each)])
    far, ends = set(atoms), list[int]()
    while near := {i for i in far if not variables[i].isdisjoint(reached)}:
        far -= near
        reached.update(*(variables[i] for i in near))
        ends = [i for i in sorted(far) if sum(uses[v] > 1 for v in variables[i]) < 2] or ends
    return ends[0] if ends else None


def _order(
    program: Program, clause: Clause, given: Sequence[Variable], first: int | None
) -> list[int]:
    """The places of the conditions, in the order in which they run."""
    parts = [*clause.body, *filter(None, [clause.guard])]
    to_join = [i for i, part in enumerate(parts) if type(part) is Atom and not part.negated]
    tests = [i for i in range(len(parts)) if i not in to_join]
    sizes = {i: program.store.counts[program.pattern(parts[i])[0]] for i in to_join}  # type: ignore[arg-type]
    free = {i: [t for t in parts[i].terms if isinstance(t, Variable)] for i in to_join}
    bound, supported = set(given), set(given)  # The second leaves out what only the guard binds.
    order: list[int] = []

    def cost(place: int) -> tuple[int, ...]:
        """``first``, then checks, then what shares a variable, then the narrowest."""
        unbound = sum(variable not in bound for variable in free[place])
        return place != first, unbound > 0, unbound == len(free[place]), unbound, sizes[place]

    def can_run(place: int) -> bool:
        """What can raise waits for the atoms before it, which may be there to prevent that."""
        part = parts[place]
        if type(part) is Atom:
            return bound.issuperset(variables_of(part))
        if not _can_raise(part):  # An order would warn of a goal's constant that no fact has.
            return is_ready(part, bound if _is_identity(part) else supported)
        return is_ready(part, supported) and not (to_join and to_join[0] < place)

    while to_join or tests:
        if ready := list(filter(can_run, tests)):
            place = min(ready, key=lambda i: _can_raise(parts[i]))
        elif to_join:
            place = min(to_join, key=cost)
        else:  # What is left has its values through the guard and an `=`.
            place = next(i for i in tests if is_ready(parts[i], bound))
        (tests if place in tests else to_join).remove(place)
        order.append(place)
        if not getattr(parts[place], "negated", False):
            bound.update(variables_of(parts[place]))
            is_support = place < len(clause.body) or clause.is_called
            supported.update(variables_of(parts[place]) if is_support else ())
    return order


def _is_identity(part: Condition) -> bool:
    return isinstance(part, Comparison) and part.operator in IDENTITY


def _can_raise(part: Condition) -> bool:
    return isinstance(part, Call | Subgoal) or (isinstance(part, Comparison) and part.computes)


def _projection(
    live: Collection[Variable], wanted: set[Term], later: list[Condition], has_duplicates: bool
) -> Project | None:
    """The step that forgets what neither the head nor the ``later`` conditions need."""
    needed, unequal = set(wanted), []
    for part in later:
        is_unequal = isinstance(part, Comparison) and part.operator == "\\=" and not part.negated
        held = [term for term in part.terms if isinstance(term, Variable) and term in live]
        if is_unequal and len(held) == 1:
            unequal += held
        else:
            needed.update(held)
    unequal = [variable for variable in unequal if variable not in needed]
    while len(unequal) > _MAX_UNEQUAL:
        needed.add(unequal[-1])
        unequal = [variable for variable in unequal if variable not in needed]
    keys = [variable for variable in live if variable in needed]
    return Project(keys, unequal) if has_duplicates or len(keys) < len(live) else None


def _compute(
    program: Program, clause: Clause, part: Condition, live: Collection[Variable]
) -> Compute:
    assert isinstance(part, Comparison | Call | Subgoal)
    inputs = [variable for variable in variables_of(part) if variable in live]
    outputs = [variable for variable in variables_of(part) if variable not in live]
    as_names = frozenset(
        term
        for atom in (clause.atoms if outputs else ())
        for term, kind in zip(
            atom.terms, program.scope.argument_kinds(*atom.signature), strict=True
        )
        if kind is str and isinstance(term, Variable)
    )
    goals = []
    if isinstance(part, Subgoal):
        keep = [GROUP] if part.function == NONE else None
        given = [GROUP, *part.parameters]
        goals = [plan(program, goal, keep=keep, given=given) for goal in part.clauses]
    return Compute(part, inputs, outputs, as_names, goals)


def solution_variables(part: Subgoal) -> list[Variable]:
    """Those that tell the solutions of an aggregate's goal apart."""
    found = {v: None for goal in part.clauses for v in bound_by(goal.body, part.parameters)}
    return [variable for variable in found if variable != VALUE]


def _is_transitivity(clause: Clause) -> bool:
    """Whether it is ``p(X, Z) :- p(X, Y), p(Y, Z)``, with ``X \\= Z`` or without.

    Every path is one step and a shorter path, so one atom can leave out what the rule itself has
    derived. That makes the closure of a chain quadratic, like its size, and not cubic.
    """
    head, atoms = clause.head, [part for part in clause.body if type(part) is Atom]
    if len(atoms) != 2 or len(head.terms) != 2:
        return False
    if any(atom.negated or atom.signature != head.signature for atom in atoms):
        return False
    first, last = head.terms
    allowed = (*atoms, Comparison(first, "\\=", last), Comparison(last, "\\=", first))
    if any(part not in allowed for part in clause.body):
        return False
    middle = atoms[0].terms[1] if atoms[0].terms[0] == first else atoms[0].terms[0]
    named = {term for term in (first, middle, last) if isinstance(term, Variable) and term != ANY}
    return len(named) == 3 and {atom.terms for atom in atoms} == {(first, middle), (middle, last)}
