"""Queries and constraints, and their answers with proofs."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass

from graphattn.errors import InputError
from graphattn.kg import Literal
from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.program import Program
from graphattn.logic.inference.proofs import Proof
from graphattn.logic.inference.truths import Truths, Weighed
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.syntax import RDF, Atom, Comparison, Variable
from graphattn.logic.values.reading import python_value, sort_key

Value = str | int | float | Literal
_MAX_ANSWERS = 5_000_000


class Answer(dict[str, Value]):
    """A value for each variable: a full name, a number, or another ``Literal``.

    Attributes:
        truth: the probability that the query holds with these values.
        approximate, interval: as for a ``Proof``.
    """

    def __init__(
        self, terms: dict[Variable, int], truths: Truths, fact: int, weighed: Weighed
    ) -> None:
        super().__init__(_values(terms, truths.program))
        self._terms, self._truths, self._fact = terms, truths, fact
        self.truth, self.interval = weighed.truth, weighed[1:]
        self.approximate = weighed.approximate

    @property
    def proofs(self) -> list[Proof]:
        """One for each atom of the query that is not negated."""
        program = self._truths.program
        atoms = program.ran[program.store.rule(self._fact) or 0].atoms
        premises = zip(atoms, program.store.premises(self._fact), strict=True)
        return [Proof(self._truths, fact) for atom, fact in premises if not atom.negated]

    def __str__(self) -> str:
        """As in ``X = ann, A = 7  [truth 0.9]``."""
        program, truth = self._truths.program, str(Weighed(self.truth, *self.interval))
        parts = (program.show(Comparison(v, "=", program.terms[t])) for v, t in self._terms.items())
        return (", ".join(parts) or "yes") + (f"  [{truth}]" if truth else "")


@dataclass(frozen=True)
class Violation:
    """A constraint that does not hold, for the values in ``witnesses``.

    ``proof.given()`` lists the graph's statements that lead to it.
    """

    constraint: Rule
    witnesses: dict[str, Value]
    truth: float
    proof: Proof

    @property
    def axiom(self) -> str:
        """The ontology's axiom, as in ``cax-dw: Plant owl:disjointWith Animal``, or else ""."""
        return self.constraint.axiom

    @property
    def approximate(self) -> bool:
        """Whether ``truth`` is an estimate. ``proof.interval`` says how far off it may be."""
        return self.proof.approximate

    @property
    def facts(self) -> list[Atom]:
        """Those that break the constraint together, whether given or derived."""
        return [premise.fact for premise in self.proof.premises]

    def __str__(self) -> str:
        return str(self.proof)

    def __repr__(self) -> str:
        return f"<Violation of `{self.constraint}` by {self.witnesses}>"


class Question:
    """A checked query: a clause for each of its alternatives, and the helpers that they negate."""

    def __init__(self, program: Program, body: Body, *, strict: bool) -> None:
        written, scope = Rule(None, body), program.scope
        check_safety(written)
        self._program = program
        before = scope.relations_are_terms
        scope.relations_are_terms |= any(atom.signature == RDF for atom in written.atoms())
        try:
            self.helpers, self.clauses = program.compiler.rule(written, None)
            self._check(written, strict)
            self.demands = (
                program.calls(self.helpers + self.clauses) if program.callers.inputs else []
            )
        finally:
            scope.relations_are_terms = before

    def _check(self, written: Rule, strict: bool) -> None:
        """A name that nobody knows is an error in a question, where "no" would mislead."""
        diagnostics = self._program.diagnostics
        doubts = [
            *diagnostics.singletons(written, is_query=True),
            *diagnostics.misreadings(written),
        ]
        for clause in (*self.clauses, *self.helpers):
            for resolved in (goal.resolved for goal in clause.with_goals()):
                for atom in (part for part in resolved.body if strict and type(part) is Atom):
                    diagnostics.check_predicate(atom)
                if unknown := diagnostics.unknown_entities(resolved):
                    raise InputError(unknown[0])
                doubts += diagnostics.misfit_values(resolved)
        for doubt in dict.fromkeys(doubts):
            warnings.warn(doubt, stacklevel=5)

    def answers(self, truths: Truths, helpers: list[Clause]) -> list[Answer]:
        """Truest first, from the facts that the store has and those that ``helpers`` add."""
        program, variables = self._program, self.clauses[0].witnesses
        truths.engine().run(clauses := [*helpers, *self.clauses])
        facts = program.store.facts_of(program.number(self.clauses[0].head.signature))
        if len(facts) > _MAX_ANSWERS:
            raise InputError(f"The query has over {_MAX_ANSWERS:,} answers. Narrow it.")
        weighed = map(Weighed._make, truths.of_answers(clauses, facts).T.tolist())
        terms = program.store.terms(facts, len(variables)).tolist()
        keys = {term: sort_key(program.terms[term]) for term in set().union(*terms)}
        rows = zip(terms, facts.tolist(), weighed, strict=True)
        return [
            Answer(dict(zip(variables, row, strict=True)), truths, fact, truth)
            for row, fact, truth in sorted(rows, key=lambda r: (-r[2][0], *map(keys.get, r[0])))
            if truth.high > 0
        ]


def violations(truths: Truths) -> list[Violation]:
    """Those that the store has, in the order of the constraints."""
    program, found = truths.program, []
    for signature, clause in program.constraints.items():
        if not program.store.counts[number := program.number(signature)]:
            continue
        facts = truths.possible(program.store.facts_of(number))
        witnesses = program.store.terms(facts, len(clause.witnesses)).tolist()
        for terms, fact in sorted(zip(witnesses, facts.tolist(), strict=True)):
            proof = Proof(truths, fact)
            values = _values(dict(zip(clause.witnesses, terms, strict=True)), program)
            found.append(Violation(clause.written, values, proof.truth, proof))
    return found


def _values(terms: Mapping[Variable, int], program: Program) -> dict[str, Value]:
    values = {variable.name: program.terms[term] for variable, term in terms.items()}
    return {name: v if isinstance(v, str) else python_value(v) for name, v in values.items()}
