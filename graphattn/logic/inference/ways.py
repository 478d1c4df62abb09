"""Queries with variables that may be anything, so that an answer can hold in many ways."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from graphattn.errors import InputError
from graphattn.logic.binding.clauses import Clause
from graphattn.logic.binding.demand import known_places
from graphattn.logic.binding.program import Program
from graphattn.logic.engine.kernels import END
from graphattn.logic.inference.on_demand import derive_for
from graphattn.logic.inference.questions import Answer, Question
from graphattn.logic.inference.truths import Truths
from graphattn.logic.language.bodies import Body
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import (
    HIDDEN,
    QUERIED_STATEMENT,
    STATEMENT,
    Atom,
    Variable,
    is_class,
    variables_of,
)


class Projection(Question):
    """A question whose answers have only the variables ``shown``: by default, those that do not
    start with ``_``. Its ``steps`` are helpers that join the first atoms of its clauses."""

    def __init__(self, program: Program, body: Body, shown: Iterable[Variable] | None) -> None:
        super().__init__(program, body, strict=True)
        self.program, bound = program, self.clauses[0].witnesses
        kept = tuple(v for v in bound if v.name[0] != "_") if shown is None else tuple(shown)
        for variable in (variable for variable in kept if variable not in bound):
            raise InputError(
                f"?{variable.name[1:]} is selected, but has no value in some answers. Use it in a "
                "pattern, and on each side of a UNION."
            )
        answer, self.goals, self.steps = program.compiler.hidden(), list[Clause](), list[Clause]()
        for clause in self.clauses:
            head = replace(answer, terms=tuple(clause.head.terms[bound.index(v)] for v in kept))
            self.goals.append(replace(clause, head=head, witnesses=kept))
        self.clauses = list(map(self._in_steps, self.goals))

    def on_demand(self, truths: Truths) -> list[Answer]:
        """Truest first, deriving only the facts that they need."""
        derive_for(truths, self.program.clauses + self.helpers + self.demands, self.goals, [])
        return self.answers(truths, self.steps)

    def _in_steps(self, clause: Clause) -> Clause:
        """Each step forgets the variables that no later condition needs. So a chain has as many
        ground rules as it has facts, and not as many as it has paths."""
        waiting = [part for part in clause.body if type(part) is Atom and not part.negated]
        tests, joined = [part for part in clause.body if part not in waiting], list[Atom]()
        while len(waiting) > 1:
            bound = {*variables_of(*joined)}
            joined.append(max(waiting, key=lambda atom: len(known_places(atom.terms, bound))))
            waiting.remove(joined[-1])
            needed = variables_of(clause.head, *waiting, *tests)
            live = [variable for variable in variables_of(*joined) if variable in needed]
            if len(live) < len(variables_of(*joined)):
                head, body = self.program.compiler.hidden(live), tuple(joined)
                self.steps.append(Clause(head, body, None, clause.written, Rule(head, body)))
                joined = [head]
        rest = (*joined, *waiting, *tests)
        return replace(clause, body=rest, resolved=Rule(None, rest))


def counted_relations(program: Program, clauses: list[Clause]) -> Callable[[str], bool]:
    """Whether an aggregate or a table depends on a relation. Those take any fact at face value, so
    a guess would change what they call certain."""
    read = {a.signature for c in clauses for a, why in c.reads() if why == "an aggregate"}
    heads = program.dependencies(clauses).heads_for([*read, *program.tables])
    read |= heads | {
        a.signature for c in clauses if c.head.signature in heads for a, _ in c.reads()
    }
    names = {program.scope.type_name if is_class(each) else each[0] for each in read}
    return lambda name: name in names or not read.isdisjoint((STATEMENT, QUERIED_STATEMENT))


def premises(program: Program, answer: int) -> Iterator[tuple[int, bool]]:
    """The facts of an answer's likeliest way, each with whether it is negated."""
    for fact, negated in _below(program, answer):
        if program.signature(fact)[0].startswith(HIDDEN):
            yield from ((each, negated or inner) for each, inner in premises(program, fact))
        else:
            yield fact, negated


def weak_statements(program: Program, answer: int) -> dict[int, bool]:
    """The same way, down to its given facts that are not certain."""
    store, found, seen = program.store, {}, set()
    pending = [(answer, False)]
    while pending:
        fact, negated = each = pending.pop()
        if each not in seen and abs(store.truth[fact]) < 1:
            seen.add(each)
            if store.rule(fact) is None:
                found[fact] = negated
            pending += ((f, negated != inner) for f, inner in reversed(_below(program, fact)))
    return found


def _below(program: Program, fact: int) -> list[tuple[int, bool]]:
    if (number := program.store.rule(fact)) is None:
        return []
    clause = program.ran[number]
    atoms = clause.atoms[: -1 if clause.guard else None]
    pairs = zip(program.store.premises(fact), atoms, strict=False)
    return [(premise, atom.negated) for premise, atom in pairs if premise != END]
