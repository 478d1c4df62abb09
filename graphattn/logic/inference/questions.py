"""Queries and constraints, and their answers with proofs."""

import warnings
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import compress
from typing import Self

from graphattn.errors import InputError
from graphattn.kg import Literal
from graphattn.logic.engine.plan import plan
from graphattn.logic.engine.program import Program
from graphattn.logic.engine.rounds import Engine
from graphattn.logic.engine.store import Store
from graphattn.logic.inference.proofs import Proof
from graphattn.logic.inference.truths import Truths, shown_truth
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.parser import parse_query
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
        approximate: whether ``truth`` comes from the best proofs alone.
    """

    def __init__(
        self,
        terms: dict[Variable, int],
        truths: Truths,
        truth: float,
        approximate: bool,
        facts: list[int],
    ) -> None:
        super().__init__(_values(terms, truths.program))
        self._terms = terms
        self.truth, self.approximate = truth, approximate
        self._truths = truths
        self._facts = facts

    @property
    def proofs(self) -> list[Proof]:
        """One for each atom of the query that is not negated."""
        return [Proof(self._truths, fact) for fact in self._facts]

    def __str__(self) -> str:
        """As in ``X = ann, A = 7  [truth 0.9]``."""
        program, truth = self._truths.program, shown_truth(self.truth, self.approximate)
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
        """Whether ``truth`` comes from the best proofs alone."""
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
        finally:
            scope.relations_are_terms = before

    @classmethod
    def parse(cls, program: Program, text: str, *, strict: bool) -> Self:
        return cls(program, parse_query(text, program.rules.prefixes), strict=strict)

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

    def answers(self, engine: Engine, truths: Truths) -> list[Answer]:
        """From the facts that the store has, truest first."""
        program, variables = self._program, self.clauses[0].witnesses
        found = Store(len(variables))  # Keeps each answer's best proof.
        for number, clause in enumerate(self.clauses):
            steps = plan(program, clause, keep=clause.head.terms)
            head = [0, *program.encode(clause.head.terms)]
            for batch in engine.batches(clause, steps, 1.0, 0, program.store.size):
                found.add(batch.rows(head, found.width), batch.truth, number)
                if found.size > _MAX_ANSWERS:
                    raise InputError(f"The query has over {_MAX_ANSWERS:,} answers. Narrow it.")

        ids = found.facts_of(0)
        weighed = truths.of_answers(self.helpers, self.clauses, found, ids)
        terms = found.terms(ids, len(variables)).tolist()
        values, approximate = (array.tolist() for array in weighed)
        keys = {term: sort_key(program.terms[term]) for term in set().union(*terms)}
        positive = [[not atom.negated for atom in clause.atoms] for clause in self.clauses]
        return [
            Answer(
                dict(zip(variables, terms[i], strict=True)),
                truths,
                values[i],
                approximate[i],
                list(compress(found.premises(ids[i]), positive[found.rule(ids[i]) or 0])),
            )
            for i in sorted(range(len(ids)), key=lambda i: (-values[i], *map(keys.get, terms[i])))
            if values[i] > 0 or approximate[i]
        ]


def violations(truths: Truths) -> list[Violation]:
    """Those that the store has, in the order of the constraints."""
    program, found = truths.program, []
    constraints = {c.head.signature: c for c in program.clauses if c.is_constraint}
    for signature, clause in constraints.items():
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
