"""From rules as they are written to the clauses that the engine runs."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count

from graphattn.logic.binding.scope import Scope
from graphattn.logic.language.bodies import Body, alternatives, map_terms
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.safety import bound_by, is_ready, left_to_callers
from graphattn.logic.language.syntax import (
    ANY,
    HIDDEN,
    NONE,
    QUERIED_STATEMENT,
    STATEMENT,
    Aggregate,
    Atom,
    Comparison,
    Condition,
    Disjunction,
    Term,
    Variable,
    variables_of,
)

VALUE = Variable("_value\u0300")  # In the goal of an aggregate: what is summed or compared.


@dataclass(frozen=True)
class Clause:
    """One alternative of a rule, in full names. It has a head, and no negated atom holds ``_``.

    A constraint or a query gets a hidden head over its ``witnesses``, so each answer is a fact.
    ``\\+ p(_, X)`` and ``\\+ (p(X, Y), q(Y))`` negate a hidden predicate with clauses of its own.
    """

    head: Atom
    body: Body  # Part for part, `resolved.body` as the engine runs it.
    origin: int | None  # The rule's place among the user's rules; None for helpers and queries.
    written: Rule  # As the user wrote it, for messages.
    resolved: Rule
    witnesses: tuple[Variable, ...] = ()
    guard: Atom | None = None  # The clause applies only where this hidden fact holds.
    is_demand: bool = False
    is_called: bool = False  # Whether the guard gives values that the body cannot.
    weight_from: Term | None = None
    # Where clauses share a weight's random choice: the terms that tell its ground instances apart.
    instance: tuple[Term, ...] | None = None
    atoms: tuple[Atom, ...] = field(init=False)  # Each has a premise in the store, in this order.

    def __post_init__(self) -> None:
        atoms = tuple(filter(None, map(premise_of, (*self.body, self.guard))))
        object.__setattr__(self, "atoms", atoms)

    @property
    def is_constraint(self) -> bool:
        return self.resolved.head is None

    @property
    def kept(self) -> tuple[Term, ...]:
        """The terms that a match's fact and truth depend on."""
        return self.head.terms if self.weight_from is None else (*self.head.terms, self.weight_from)

    def with_goals(self) -> Iterator[Clause]:
        """This clause, and those inside its aggregates."""
        yield self
        for part in self.body:
            for goal in part.clauses if isinstance(part, Subgoal) else ():
                yield from goal.with_goals()

    def reads(self) -> list[tuple[Atom, str]]:
        """Like ``syntax.reads``."""
        found = [(atom, "negation" if atom.negated else "") for atom in self.atoms]
        for part in (part for part in self.body if isinstance(part, Subgoal)):
            why = "negation" if part.function == NONE else "an aggregate"
            found += [(atom, why) for goal in part.clauses for atom, _ in goal.reads()]
        return found


@dataclass(frozen=True)
class Subgoal(Aggregate):
    """An aggregate with a clause for each alternative of its goal.

    Under negation, the goal's solutions become facts of those clauses' head, which can be weighed.
    """

    clauses: tuple[Clause, ...] = field(default=(), kw_only=True, compare=False)


def premise_of(part: Condition | None) -> Atom | None:
    """The atom whose fact a match of this condition records, if there is one."""
    if isinstance(part, Subgoal) and part.function == NONE:
        return Atom(part.clauses[0].head.predicate, part.arguments, negated=True)
    return part if type(part) is Atom else None


class Compiler:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._num_hidden = 0
        self.has_callers = False  # Whether a rule leaves a variable to its callers.

    def hidden(self, terms: Iterable[Term] = ()) -> Atom:
        """An atom of a new predicate, which users never see."""
        self._num_hidden += 1
        return Atom(f"{HIDDEN}{self._num_hidden}", tuple(terms))

    def disjunction(self, rules: dict[int, Rule]) -> list[Clause]:
        """For one rule, or for the heads of an annotated disjunction, by their numbers."""
        heads = (_with_named_inputs(rule.head) for rule in rules.values() if rule.head)
        inputs = variables_of(*heads) if len(rules) > 1 else None
        return [c for n, rule in rules.items() for part in self.rule(rule, n, inputs) for c in part]

    def rule(
        self, rule: Rule, origin: int | None, of_heads: Sequence[Variable] | None = None
    ) -> tuple[list[Clause], list[Clause]]:
        """The helper clauses, and the rule's own. A rule with no origin is a query.

        In an annotated disjunction, ``of_heads`` has the variables of all heads.
        """
        helpers: list[Clause] = []
        written = rule
        given = [] if rule.axiom else left_to_callers(rule, self._scope.with_sure_calls(rule.body))
        if rule.head and given:
            self.has_callers = True
            rule = replace(rule, head=_with_named_inputs(rule.head))
        clauses, bodies = [], alternatives(rule.body, given)
        witnesses: tuple[Variable, ...] = ()
        if rule.head is None:
            everywhere = set.intersection(*map(bound_by, bodies))
            witnesses = tuple(v for v in variables_of(*bodies[0]) if v in everywhere)
            answer = self.hidden()
        shared = None
        if of_heads is not None or (rule.is_weighted and len(bodies) > 1):
            fresh = (Variable(f"_{number}\u0301") for number in count())
            bodies = alternatives(tuple(_named(part, fresh) for part in rule.body), given)
            own = variables_of(*filter(None, [rule.head])) if of_heads is None else of_heads
            shared = [*variables_of(*(part for body in bodies for part in body)), *own]
        for body in bodies:
            head, body, same = self._scope.resolve(rule.head, body, given)
            is_same = head is rule.head and body == rule.body
            resolved = rule if is_same else replace(rule, head=head, body=body)
            head = head or replace(answer, terms=tuple(same.get(v, v) for v in witnesses))
            parts = self._parts(body, given, _Context(written, origin is None, helpers))
            clause = Clause(head, parts, origin, written, resolved, witnesses)
            if rule.weight_from is not None:
                clause = replace(clause, weight_from=same.get(rule.weight_from, rule.weight_from))
            if shared is not None:
                clause = replace(clause, instance=tuple(same.get(v, v) for v in shared))
            clauses.append(clause)
        return helpers, clauses

    def _parts(self, body: Body, given: Sequence[Variable], context: _Context) -> Body:
        parts: list[Condition] = []
        for part in body:
            if isinstance(part, Aggregate):
                part = self._aggregate(part, context)
            elif type(part) is Atom:
                if context.is_query and part.signature == STATEMENT:
                    part = replace(part, predicate=QUERIED_STATEMENT[0])
                if part.negated:
                    part = self._negation(part, bound_by(body, given), context)
            parts.append(part)
        return tuple(parts)

    def _negation(self, atom: Atom, bound: set[Variable], context: _Context) -> Atom:
        is_ground = all(term in bound for term in atom.terms if isinstance(term, Variable))
        if is_ground and not atom.predicate.startswith(HIDDEN):
            return atom
        some = self.hidden(variable for variable in variables_of(atom) if variable in bound)
        body = (replace(atom, negated=False),)
        context.helpers.append(Clause(some, body, None, context.written, Rule(some, body)))
        return replace(some, negated=True, position=atom.position)

    def _aggregate(self, part: Aggregate, context: _Context) -> Condition:
        given, goal = part.parameters, part.goal
        if part.value is not None:
            operator = "=" if isinstance(part.value, Term) else "is"
            goal = (*goal, Comparison(VALUE, operator, part.value, position=part.position))
        bodies = [
            self._scope.resolve(None, body, given, is_goal=True)[1]
            for body in alternatives(goal, given)
        ]
        if part.function != NONE and len(bodies) > 1:  # Their solutions are told apart by these.
            fresh = (Variable(f"_{number}\u0300") for number in count())
            bodies = [tuple(_named(each, fresh) for each in body) for body in bodies]
        head = self.hidden(given)
        clauses = tuple(
            Clause(head, self._parts(body, given, context), None, context.written, Rule(head, body))
            for body in bodies
        )
        if part.function == NONE and all(_stands_alone(body, given) for body in bodies):
            context.helpers.extend(clauses)
            return Atom(head.predicate, part.arguments, negated=True, position=part.position)
        return Subgoal(**vars(part), clauses=clauses)


@dataclass(frozen=True)
class _Context:
    written: Rule
    is_query: bool
    helpers: list[Clause]


def _named(part: Condition, fresh: Iterator[Variable]) -> Condition:
    if isinstance(part, Disjunction) and not part.negated:
        branches = tuple(tuple(_named(each, fresh) for each in body) for body in part.branches)
        return replace(part, branches=branches)
    if not isinstance(part, Atom) or part.negated:
        return part
    return map_terms(part, lambda term: next(fresh) if term == ANY else term)


def _with_named_inputs(head: Atom) -> Atom:
    terms = (Variable(f"_{i}\u0302") if term == ANY else term for i, term in enumerate(head.terms))
    return replace(head, terms=tuple(terms))


def _stands_alone(body: Body, parameters: Sequence[Variable]) -> bool:
    """Whether a goal has finitely many solutions even if its parameters are not given."""
    bound = bound_by(body)
    return bound.issuperset(parameters) and all(is_ready(part, bound) for part in body)
