"""Predicates with arguments that the caller binds, as in ``0.5 :: heads(C).``

Such a predicate has endlessly many facts, so only those that are called for are derived. Each call
becomes a fact of a hidden *demand* predicate, which guards the clauses that need it.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace

from graphattn.errors import InputError
from graphattn.logic.binding.clauses import Clause, Compiler, Subgoal
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.safety import is_ready
from graphattn.logic.language.syntax import (
    Atom,
    Condition,
    Signature,
    Term,
    Variable,
    located,
    variables_of,
)


class Callers:
    """``inputs`` has, for each such predicate, the arguments that a call must give."""

    def __init__(self, compiler: Compiler, clauses: list[Clause]) -> None:
        self._compiler = compiler
        self.inputs: dict[Signature, list[int]] = {}
        self._demands: dict[Signature, str] = {}
        before = None
        while before != self.inputs:
            before = dict(self.inputs)
            for clause in (clause for clause in clauses if not clause.is_constraint):
                known = self.inputs.get(clause.head.signature, [])
                needed = [i for i, t in enumerate(clause.head.terms) if isinstance(t, Variable)]
                for place in [place for place in reversed(needed) if place not in known]:
                    if self._can_run(clause, [clause.head.terms[i] for i in needed if i != place]):
                        needed.remove(place)
                if not {*known}.issuperset(needed):
                    self.inputs[clause.head.signature] = sorted({*known, *needed})

    def demand(self, atom: Atom) -> Atom:
        if atom.signature not in self._demands:
            self._demands[atom.signature] = self._compiler.hidden().predicate
        terms = tuple(atom.terms[place] for place in self.inputs[atom.signature])
        return Atom(self._demands[atom.signature], terms)

    def guarded(self, clause: Clause) -> Clause:
        if clause.head.signature not in self.inputs or self._can_run(clause, ()):
            return clause
        return replace(clause, guard=self.demand(clause.head), is_called=True)

    def calls(self, clause: Clause) -> Iterator[Clause]:
        """A clause for each demand that this one makes, from the conditions that run before it."""
        order, bound = self.ordered((*filter(None, [clause.guard]), *clause.body))
        missing = ((part, v) for part in clause.body for v in self._needs(part) if v not in bound)
        for part, variable in missing:
            problem = f"variable {variable.name} is unsafe: this call must give it a value."
            raise InputError(located(part.position, f"{problem} Bind it first, as by between/3."))
        for place, part in enumerate(order):
            if isinstance(part, Subgoal):
                call = self._compiler.hidden(part.arguments)
                guard = replace(call, terms=part.parameters)
                inner = [c for goal in part.clauses for c in self.calls(replace(goal, guard=guard))]
                yield from inner
                if not inner:
                    continue
            elif type(part) is Atom and part.signature in self.inputs:
                call = self.demand(part)
            else:
                continue
            yield Clause(call, order[:place], None, clause.written, Rule(call), is_demand=True)

    def without(self, demand: Clause, parts: Collection[Condition]) -> Clause:
        """A wider demand that does not wait for these conditions, if the others bind its terms."""
        order, bound = self.ordered(part for part in demand.body if part not in parts)
        return replace(demand, body=order) if bound >= {*variables_of(demand.head)} else demand

    def ordered(
        self, parts: Iterable[Condition], given: Iterable[Term] = ()
    ) -> tuple[Body, set[Term]]:
        """The conditions that can run, each as early as it is written, and what they bind."""
        waiting, order, bound = list(parts), [], set(given)
        while ready := [p for p in waiting if is_ready(p, bound) and bound >= {*self._needs(p)}]:
            waiting.remove(part := ready[0])
            order.append(part)
            bound.update(() if getattr(part, "negated", False) else variables_of(part))
        return tuple(order), bound

    def _needs(self, part: Condition) -> list[Variable]:
        if type(part) is not Atom:
            return []
        terms = (part.terms[place] for place in self.inputs.get(part.signature, ()))
        return [term for term in terms if isinstance(term, Variable)]

    def _can_run(self, clause: Clause, given: Iterable[Term]) -> bool:
        order, bound = self.ordered(clause.body, given)
        kept = (term for term in clause.kept if isinstance(term, Variable))
        return len(order) == len(clause.body) and bound.issuperset(kept)
