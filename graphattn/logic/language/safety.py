"""A rule is safe when each variable takes its values from a fact, so that its answer is finite."""

from collections.abc import Iterable
from dataclasses import replace
from typing import TypeVar

from graphattn.errors import InputError
from graphattn.logic.language.syntax import (
    ANY,
    Atom,
    Comparison,
    Condition,
    Rule,
    Term,
    Variable,
    located,
    variables_of,
)

Part = TypeVar("Part", bound=Condition)


def check_safety(rule: Rule) -> None:
    """Raise an ``InputError`` that names the first variable that nothing binds."""
    same = equalities(rule.body)
    positive = (part for part in rule.body if isinstance(part, Atom) and not part.negated)
    bound = variables_of(*(substitute(atom, same) for atom in positive))
    for part in (*filter(None, [rule.head]), *rule.body):
        allowed = [*bound, ANY] if isinstance(part, Atom) and part is not rule.head else bound
        for term in part.terms:
            value = same.get(term, term)
            if isinstance(value, Variable) and value not in allowed:
                raise InputError(located(part.position, _unsafe(value, part, rule)))


def _unsafe(variable: Variable, part: Condition, rule: Rule) -> str:
    name = variable.name
    if not rule.body:
        cure = f"A fact has no variables; if it is a name, quote it: '{name}'."
    elif variable == ANY:
        cure = "It can stand only in an atom of the body."
    elif isinstance(part, Atom) and part.negated:
        cure = "Use it in a condition that is not negated too, or write _ for 'any'."
    else:
        cure = "Use it in an atom of the body that is not negated."
    return f"variable {name} is unsafe, as nothing gives it a value in `{rule}` {cure}"


def equalities(body: Iterable[Condition]) -> dict[Term, Term]:
    """What replaces each variable to carry out ``X = Y`` and ``X = ann``, which joins can use."""
    same: dict[Term, Term] = {}
    for part in body:
        if isinstance(part, Comparison) and part.operator == "=" and ANY not in part.terms:
            left, right = (same.get(term, term) for term in part.terms)
            old, new = (left, right) if isinstance(left, Variable) else (right, left)
            if isinstance(old, Variable):
                same = {key: new if value == old else value for key, value in same.items()}
                same[old] = new
    return same


def substitute(part: Part, values: dict[Term, Term]) -> Part:
    if not values:
        return part
    terms = tuple(values.get(term, term) for term in part.terms)
    if isinstance(part, Comparison):
        return replace(part, left=terms[0], right=terms[1])
    return replace(part, terms=terms)
