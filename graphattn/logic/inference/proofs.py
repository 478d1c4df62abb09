"""Why a fact holds, read from the store on demand: no proof is ever built whole or recursively."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from graphattn.kg import Literal
from graphattn.logic.engine.kernels import END
from graphattn.logic.engine.program import Clause, Program
from graphattn.logic.language.safety import substitute
from graphattn.logic.language.syntax import ANY, Atom, Rule, Term, Variable
from graphattn.logic.notebook import proof_html

_MAX_INDENT = 16


class Proof:
    """The best proof of a fact. ``str(proof)`` is a tree that ends in given facts."""

    def __init__(self, program: Program, fact: int) -> None:
        self._program = program
        self._id = fact

    @property
    def fact(self) -> Atom:
        """What is proved, with full names."""
        return self._program.decode(self._id)

    @property
    def truth(self) -> float:
        return abs(float(self._program.store.truth[self._id]))

    @property
    def rule(self) -> Rule | None:
        """The rule that derived the fact, or None for one that the graph states."""
        return self._clause.written if self._clause else None

    @property
    def premises(self) -> list[Proof]:
        """The proofs of the rule's atoms that are not negated."""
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
        return None if number is None else self._program.clauses[number]

    def _reasons(self) -> Iterator[Proof | str]:
        """For each condition of the rule, its proof, or in words the check that it passed."""
        program, clause = self._program, self._clause
        if clause is None:
            return
        premises = program.store.premises(self._id)
        values: dict[Term, Term] = {}
        for atom, fact in zip(clause.atoms, premises, strict=True):
            if not atom.negated:
                terms = program.store.terms(fact, len(atom.terms)).tolist()
                pairs = zip(atom.terms, terms, strict=True)
                values |= {v: program.terms[t] for v, t in pairs if isinstance(v, Variable)}
        values.pop(ANY, None)
        facts = iter(premises)
        for part in clause.resolved.body:
            if isinstance(part, Atom) and not part.negated:
                yield Proof(program, next(facts))
            elif isinstance(part, Atom):
                fact = next(facts)
                note = "not known" if fact == END else f"truth {1 - program.store.truth[fact]:.4g}"
                yield f"{program.show(substitute(part, values))}  [{note}]"
            elif part.operator != "=":
                yield program.show(substitute(part, values))

    def _headline(self) -> str:
        program, clause = self._program, self._clause
        if clause is None:
            return f"{program.show(self.fact)}  [given]"
        fact = "violated" if clause.is_constraint else program.show(self.fact)
        truth = "" if self.truth == 1 else f"truth {self.truth:.4g}, "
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
            below = list(reason._reasons())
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
        return proof_html(str(self))

    def __repr__(self) -> str:
        return f"<Proof: {self._headline()}>"
