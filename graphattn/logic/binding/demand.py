"""Magic sets: clauses rewritten so that they derive only what a goal asks for.

A call of a predicate with some arguments known is a fact of a hidden *demand* predicate. Each of
the predicate's clauses gets a copy that this fact guards, and that makes demands in turn. The
copies keep their heads, so facts and proofs are those of the rules as they were written.
"""

from collections.abc import Container, Iterable, Sequence
from dataclasses import replace

from graphattn.logic.binding.clauses import Clause, Subgoal
from graphattn.logic.binding.program import Program
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.safety import is_ready
from graphattn.logic.language.syntax import (
    Atom,
    Comparison,
    Condition,
    Signature,
    Term,
    Variable,
    variables_of,
)

Adornment = tuple[int, ...]  # The arguments that are known in a call.
Lookup = tuple[Clause, Atom, Body]  # An atom of a clause, and the conditions joined before it.


def rewritten(
    program: Program, rules: Sequence[Clause], goals: Sequence[Clause]
) -> tuple[list[Clause], list[Lookup]]:
    """The clauses that derive, from ``rules``, all that the bodies of ``goals`` can match.

    The second result has each place at which they or the goals read facts.
    """
    original = program.dependencies(rules)
    original.strata()
    whole: set[Signature] = set()  # Derived for all arguments.
    while True:
        rewriting = _Rewriting(program, rules, whole)
        clauses = rewriting.run(goals)
        if rewriting.wanted_whole & rewriting.wanted_in_part:
            whole |= rewriting.wanted_whole
            continue
        # Demands may close a cycle through what must be complete before it is read.
        new = program.dependencies(clauses)
        early = {source for _, source, _, _ in new.cycles()}
        early |= {
            source
            for clause in clauses
            if program.tables and not clause.is_demand
            for atom in clause.atoms
            for source in new.sources(atom.signature)
            if source in program.tables
            and new.stratum_of[source] == new.stratum_of[clause.head.signature]
            and original.stratum_of[source] != original.stratum_of[clause.head.signature]
        }
        if not early:
            return clauses, rewriting.lookups
        whole |= original.heads_for(early)


class _Rewriting:
    def __init__(self, program: Program, rules: Sequence[Clause], whole: set[Signature]) -> None:
        self._program = program
        self._rules = rules
        self._dependencies = program.dependencies(rules)
        self._whole = whole
        self._demands: dict[tuple[Signature, Adornment], str] = {}
        self._pending: list[tuple[Signature, Adornment]] = []
        self._clauses: list[Clause] = []
        self.lookups: list[Lookup] = []
        self.wanted_whole: set[Signature] = set()
        self.wanted_in_part: set[Signature] = set()

    def run(self, goals: Sequence[Clause]) -> list[Clause]:
        for goal in goals:
            self._pass_on(goal, goal.guard)
        while self._pending:
            head, known = call = self._pending.pop()
            (self.wanted_in_part if known else self.wanted_whole).add(head)
            for clause in (self._rules[number] for number in self._dependencies.writers[head]):
                guard = self._demand(call, clause.head.terms) if known else None
                self._clauses.append(replace(clause, guard=guard) if guard else clause)
                self._pass_on(clause, guard)
        return self._clauses

    def _pass_on(self, clause: Clause, guard: Atom | None) -> None:
        """Make the demands of a clause's conditions, each from the atoms that are joined before."""
        before: list[Condition] = [guard] if guard else []
        bound: set[Term] = set(variables_of(*before))
        atoms = [part for part in clause.body if type(part) is Atom and not part.negated]
        tests = [part for part in clause.body if isinstance(part, Comparison) and not part.computes]
        while atoms:
            atom = max(atoms, key=lambda atom: self._promise(atom, bound))
            atoms.remove(atom)
            self._call(clause, atom, tuple(before), bound)
            before.append(atom)
            bound.update(variables_of(atom))
            for test in [test for test in tests if is_ready(test, bound)]:
                tests.remove(test)
                before.append(test)
                bound.update(variables_of(test))
        for part in clause.body:
            if type(part) is Atom and part.negated:
                self._call(clause, part, tuple(before), bound)
            elif isinstance(part, Subgoal):
                known = known_places(part.arguments, bound)
                call = self._program.compiler.hidden(part.arguments[i] for i in known)
                if known:
                    self._add(clause, call, tuple(before))
                inner = replace(call, terms=tuple(part.parameters[i] for i in known))
                for goal in part.clauses:
                    self._pass_on(goal, inner if known else None)

    def _promise(self, atom: Atom, bound: set[Term]) -> tuple[bool, bool, int]:
        """First what shares a variable or has a constant, then what the graph alone supplies."""
        known = len(known_places(atom.terms, bound))
        return known > 0, not self._dependencies.sources(atom.signature), known

    def _call(self, clause: Clause, atom: Atom, before: Body, bound: set[Term]) -> None:
        self.lookups.append((clause, atom, before))
        for source in self._dependencies.sources(atom.signature):
            # A class, a relation and rdf/3 have at least their subjects in common.
            known = known_places(atom.terms if source == atom.signature else atom.terms[:1], bound)
            if table := self._program.tables.get(source):
                known = tuple(place for place in known if place != table.column)
            call = source, () if source in self._whole else known
            if call not in self._demands:
                self._demands[call] = self._program.compiler.hidden().predicate
                self._pending.append(call)
            if call[1]:
                self._add(clause, self._demand(call, atom.terms), before)

    def _demand(self, call: tuple[Signature, Adornment], terms: Sequence[Term]) -> Atom:
        return Atom(self._demands[call], tuple(terms[place] for place in call[1]))

    def _add(self, clause: Clause, head: Atom, body: Body) -> None:
        if body != (head,):
            demand = Clause(head, body, None, clause.written, Rule(head), is_demand=True)
            self._clauses.append(demand)


def known_places(terms: Iterable[Term], bound: Container[Term]) -> Adornment:
    return tuple(
        i for i, term in enumerate(terms) if not isinstance(term, Variable) or term in bound
    )
