"""Why a fact holds, read from the store on demand: no proof is ever built whole or recursively."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np

from graphattn.kg import Literal
from graphattn.logic.binding.clauses import Clause, Subgoal, premise_of
from graphattn.logic.binding.program import ANY_RELATION
from graphattn.logic.evaluation.batch import Batch
from graphattn.logic.evaluation.join import Join
from graphattn.logic.evaluation.plan import Compute, plan
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.bodies import filled_in
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.rule_set import MAX_SIZE
from graphattn.logic.language.syntax import (
    ANY,
    Atom,
    Comparison,
    Term,
    Variable,
    variables_of,
)
from graphattn.render import Tree

_MAX_AGGREGATED = 20  # The facts that are printed for one aggregate.
_MAX_INDENT = 16


class Proof:
    """The best proof of a fact. ``str(proof)`` is a tree that ends in given facts."""

    def __init__(self, truths: Truths, fact: int) -> None:
        self._truths, self._program = truths, truths.program
        self._id = fact

    @property
    def fact(self) -> Atom:
        """What is proved, with full names."""
        return self._program.decode(self._id)

    @property
    def truth(self) -> float:
        """That of the fact, to which its other proofs add."""
        return self._truths.of_one(self._id).truth

    @property
    def approximate(self) -> bool:
        """Whether ``truth`` is an estimate, or with ``"top-k"`` a lower bound."""
        return self._truths.of_one(self._id).approximate

    @property
    def interval(self) -> tuple[float, float]:
        """It holds the probability in 95% of cases. Both ends are ``truth`` where that is exact."""
        return self._truths.of_one(self._id)[1:]

    @property
    def rule(self) -> Rule | None:
        """The rule that derived the fact, or None for one that the graph states."""
        return self._clause.written if self._clause else None

    @property
    def axiom(self) -> str:
        """The axiom behind ``rule``, as in ``cax-sco: Dog rdfs:subClassOf Pet``, or else ""."""
        return self.rule.axiom if self.rule else ""

    @property
    def premises(self) -> list[Proof]:
        """The proofs of the rule's atoms that are not negated, and of what it aggregates."""
        return [reason for reason in self._reasons() if isinstance(reason, Proof)]

    def given(self) -> list[tuple[str, str, str | Literal]]:
        """The graph's statements that the proof rests on, each once, from left to right."""
        pending, seen, statements = [self], set(), []
        while pending:
            proof = pending.pop()
            if proof._id not in seen:
                seen.add(proof._id)
                pending += reversed(proof.premises)
                if proof.rule is None:
                    statements.append(self._program.statement(proof._id))
        return statements

    @property
    def _clause(self) -> Clause | None:
        number = self._program.store.rule(self._id)
        return None if number is None else self._program.ran[number]

    def _reasons(self, limit: int | None = None) -> Iterator[Proof | str]:
        """For each condition of the rule, its proof, or in words the check that it passed."""
        program, clause = self._program, self._clause
        if clause is None:
            return
        premises = program.store.premises(self._id)
        ids = self._binding(clause, premises)
        values: dict[Term, Term] = {variable: program.terms[term] for variable, term in ids.items()}
        facts = iter(premises)
        for part, shown in zip(clause.body, clause.resolved.body, strict=True):
            if type(part) is Atom and not part.negated:
                yield Proof(self._truths, next(facts))
                continue
            text = program.show(filled_in(shown, values))
            if premise_of(part):
                weighed = self._truths.of_one(next(facts))
                note = weighed.negated() if weighed.high else "not known"
                yield f"{text}  [{str(note) or 'truth 1'}]"
            elif isinstance(part, Subgoal):
                yield text
                aggregated = self._aggregated(clause, part, ids)
                yield from (Proof(self._truths, fact) for fact in islice(aggregated, limit))
                if limit is not None and len(aggregated) > limit:
                    yield f"and {len(aggregated) - limit:,} more facts"
            elif not (isinstance(part, Comparison) and part.operator == "="):
                yield text

    def _binding(self, clause: Clause, premises: list[int]) -> dict[Variable, int]:
        """The store has the values of the atoms' variables. The others are computed again."""
        program, ids = self._program, dict[Variable, int]()
        for atom, fact in zip((clause.head, *clause.atoms), (self._id, *premises), strict=True):
            if not atom.negated:
                predicate, terms = program.pattern(atom)
                values = program.store.terms(
                    fact, len(terms) - (predicate == ANY_RELATION)
                ).tolist()
                if predicate == ANY_RELATION:
                    values.append(program.terms.add(program.signature(fact)[0]))
                ids |= {t: v for t, v in zip(terms, values, strict=True) if isinstance(t, Variable)}
        ids.pop(ANY, None)
        if any(
            type(part) is not Atom and set(variables_of(part)) - set(ids) for part in clause.body
        ):
            rest = [part for part in clause.body if type(part) is not Atom or part.negated]
            steps = plan(
                program, replace(clause, body=tuple(rest), guard=None), keep=None, given=[*ids]
            )
            start = Batch(
                {v: np.full(1, term, np.int32) for v, term in ids.items()}, {}, np.ones(1)
            )
            for batch in islice(Join(program, clause, MAX_SIZE).run(steps, start), 1):
                ids = {variable: int(column[0]) for variable, column in batch.values.items()}
        return ids

    def _aggregated(self, clause: Clause, part: Subgoal, ids: dict[Variable, int]) -> list[int]:
        """The facts in the solutions of an aggregate's goal."""
        program = self._program
        (step,) = plan(program, replace(clause, body=(part,), guard=None), keep=None, given=[*ids])
        assert isinstance(step, Compute)
        call = [ids[t] if isinstance(t, Variable) else t for t in program.encode(part.arguments)]
        facts: dict[int, None] = {}
        for number, batch in Join(program, clause, MAX_SIZE).solutions(
            step, np.array([call], np.int32)
        ):
            atoms = part.clauses[number].atoms
            columns = [batch.premises[i] for i, atom in enumerate(atoms) if not atom.negated]
            rows = sorted(zip(*(column.tolist() for column in columns), strict=True))
            facts |= dict.fromkeys(fact for row in rows for fact in row)
        return list(facts)

    def _headline(self) -> str:
        program, clause = self._program, self._clause
        truth = str(self._truths.of_one(self._id))
        truth += ", " * bool(truth)
        if clause is None:
            return f"{program.show(self.fact)}  [{truth}given]"
        fact = "violated" if clause.is_constraint else program.show(self.fact)
        return f"{fact}  [{truth}by {program.show(clause.written)}]"

    def __str__(self) -> str:
        """Shared parts are shown once and deep ones go on at the margin, so the text is linear."""
        lines: list[str] = []
        shown: set[int] = set()
        sections = deque([self])
        while sections:
            if (root := sections.popleft())._id not in shown:
                lines += [""] if lines else []
                lines += root._tree(shown, sections)
        return "\n".join(lines)

    def _tree(self, shown: set[int], sections: deque[Proof]) -> Iterator[str]:
        pending: list[tuple[Proof | str, str, str]] = [(self, "", "")]
        while pending:
            reason, branch, indent = pending.pop()
            if isinstance(reason, str):
                yield branch + reason
                continue
            below = list(reason._reasons(_MAX_AGGREGATED))
            if below and reason._id in shown:
                yield f"{branch}{self._program.show(reason.fact)}  [proved above]"
            elif below and len(indent) >= 3 * _MAX_INDENT:
                sections.append(reason)
                yield f"{branch}{self._program.show(reason.fact)}  [proved below]"
            else:
                shown.add(reason._id)
                yield branch + reason._headline()
                for place, child in enumerate(reversed(below)):
                    twig, trunk = ("|- ", "|  ") if place else ("`- ", "   ")
                    pending.append((child, indent + twig, indent + trunk))

    def _repr_html_(self) -> str:
        return Tree(str(self))._repr_html_()

    def __repr__(self) -> str:
        return f"<Proof: {self._headline()}>"
