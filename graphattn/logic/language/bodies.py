"""Rewriting a rule's body: multiplying out its ``;``, and replacing its variables."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from graphattn.errors import InputError
from graphattn.logic.language.syntax import (
    ANY,
    NONE,
    Aggregate,
    Atom,
    Comparison,
    Condition,
    Disjunction,
    Expression,
    Term,
    Variable,
    leaves,
    located,
    mentions,
    variables_of,
)

MAX_ALTERNATIVES = 4096

Body = tuple[Condition, ...]
Part = TypeVar("Part", bound=Condition)


def alternatives(body: Body, given: Sequence[Variable] = ()) -> list[Body]:
    """The body in disjunctive normal form. A negated ``Disjunction`` becomes an ``Aggregate``.

    As in Prolog, an aggregate shares the variables of the conditions before it, and the ``given``.
    """
    if all(isinstance(part, Atom | Comparison) for part in body):
        return [body]
    return [_with_parameters(flat, given) for flat in _multiplied_out(body)]


def _multiplied_out(body: Body) -> list[Body]:
    bodies: list[Body] = [()]
    for part in body:
        choices: list[Body] = [(part,)]
        if isinstance(part, Disjunction) and not part.negated:
            choices = [flat for branch in part.branches for flat in _multiplied_out(branch)]
        if len(bodies) * len(choices) > MAX_ALTERNATIVES:
            problem = (
                f"the ';' of this rule multiply out to over {MAX_ALTERNATIVES:,} alternatives. "
                "Give some of them a rule of their own."
            )
            raise InputError(located(part.position, problem))
        bodies = [start + choice for start in bodies for choice in choices]
    return bodies


def _with_parameters(body: Body, given: Sequence[Variable]) -> Body:
    seen, parts = dict.fromkeys(given), []
    for part in body:
        if isinstance(part, Aggregate):
            part = _sharing(part, seen)
        if not isinstance(part, Disjunction):
            seen |= dict.fromkeys(variables_of(part))
        parts.append(part)
    for place, part in enumerate(parts):
        if isinstance(part, Disjunction):  # Like any negation, it may stand anywhere in the body.
            goal = (replace(part, negated=False),)
            parts[place] = _sharing(Aggregate(NONE, None, goal, ANY, position=part.position), seen)
    return tuple(parts)


def _sharing(part: Aggregate, variables: Iterable[Variable]) -> Aggregate:
    inside = {*mentions(part.goal), *(() if part.value is None else leaves(part.value))}
    shared = tuple(variable for variable in variables if variable in inside)
    return replace(part, parameters=shared, arguments=shared)


def equalities(body: Iterable[Condition]) -> dict[Term, Term]:
    """What replaces each variable to carry out ``X = Y`` and ``X = ann``, which joins can use."""
    same: dict[Term, Term] = {}
    for part in body:
        is_equality = isinstance(part, Comparison) and part.operator == "=" and not part.negated
        if is_equality and ANY not in part.terms:
            left, right = (same.get(term, term) for term in part.terms)
            old, new = (left, right) if isinstance(left, Variable) else (right, left)
            if isinstance(old, Variable):
                same = {key: new if value == old else value for key, value in same.items()}
                same[old] = new
    return same


def substitute(part: Part, values: Mapping[Term, Term]) -> Part:
    """The variables inside an aggregate are its own, so only its ``terms`` change."""
    return map_terms(part, lambda term: values.get(term, term)) if values else part


def map_terms(part: Part, change: Callable[[Term], Term]) -> Part:
    fields: dict[str, Any]
    if isinstance(part, Comparison):
        fields = {"left": map_leaves(part.left, change), "right": map_leaves(part.right, change)}
    elif isinstance(part, Aggregate):
        fields = {"arguments": tuple(map(change, part.arguments)), "result": change(part.result)}
    elif isinstance(part, Disjunction):
        fields = {"branches": tuple(tuple(map_terms(p, change) for p in b) for b in part.branches)}
    else:
        fields = {"terms": tuple(map(change, part.terms))}
    return replace(part, **fields)


def map_atoms(body: Body, change: Callable[[Atom], Atom]) -> Body:
    def changed(part: Condition) -> Condition:
        if isinstance(part, Disjunction):
            return replace(part, branches=tuple(map_atoms(each, change) for each in part.branches))
        if isinstance(part, Aggregate):
            return replace(part, goal=map_atoms(part.goal, change))
        return change(part) if isinstance(part, Atom) else part

    return tuple(map(changed, body))


def filled_in(part: Part, values: Mapping[Term, Term]) -> Part:
    """Like ``substitute``, but also inside aggregates: for showing a condition with its values."""
    if isinstance(part, Disjunction):
        branches = tuple(tuple(filled_in(p, values) for p in branch) for branch in part.branches)
        return replace(part, branches=branches)
    if isinstance(part, Aggregate):
        pairs = zip(part.parameters, part.arguments, strict=True)
        inner: dict[Term, Term] = {name: values.get(term, term) for name, term in pairs}
        part = replace(part, goal=tuple(filled_in(each, inner) for each in part.goal))
    return substitute(part, values)


def map_leaves(node: Term | Expression, change: Callable[[Term], Term]) -> Term | Expression:
    if isinstance(node, Expression):
        return Expression(node.function, tuple(map_leaves(each, change) for each in node.arguments))
    return change(node)
