"""A rule is safe when each variable takes its values from facts, or is computed from such."""

from collections.abc import Collection, Iterable, Sequence

from graphattn.errors import InputError
from graphattn.logic.language.bodies import Body, alternatives
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import (
    ANY,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Condition,
    Disjunction,
    Term,
    Variable,
    leaves,
    located,
    mentions,
    variables_of,
)


def is_ready(part: Condition, bound: Collection[Term]) -> bool:
    """Whether a condition can run once these variables have values."""
    return any(not _missing(terms, bound) for terms in _inputs(part))


def _inputs(part: Condition) -> list[Sequence[Term]]:
    """The sets of terms, any one of which is enough to run the condition."""
    if isinstance(part, Aggregate):
        return [part.arguments]
    if isinstance(part, Call):
        modes = [[part.terms[i] for i in mode] for mode in part.modes]
        return [[*mode, *variables_of(part)] if part.negated else mode for mode in modes]
    if isinstance(part, Atom):
        return [[v for v in variables_of(part) if v.name[0] != "_"] if part.negated else ()]
    if isinstance(part, Comparison) and not part.negated:
        if part.operator == "is":
            return [leaves(part.right)]
        if part.operator == "=" and ANY not in part.terms:
            return [part.terms[:1], part.terms[1:]]
    return [part.terms]


def _missing(terms: Iterable[Term], bound: Collection[Term]) -> list[Variable]:
    return [term for term in terms if isinstance(term, Variable) and term not in bound]


def bound_by(body: Body, given: Iterable[Variable] = ()) -> set[Variable]:
    """The variables to which a body without ``;`` gives values."""
    bound = set(given)
    waiting = [part for part in body if not getattr(part, "negated", False)]
    while waiting:
        left = []
        for part in waiting:
            if type(part) is Atom or is_ready(part, bound):
                bound.update(variables_of(part))
            else:
                left.append(part)
        waiting = left if len(left) < len(waiting) else []
    return bound


def left_to_callers(rule: Rule, body: Body) -> list[Variable]:
    """The variables of the head to which the body does not always give a value."""
    bound = set.intersection(*map(bound_by, alternatives(body)))
    return _missing(rule.head.terms if rule.head else (), bound)


def check_safety(rule: Rule, given: Sequence[Variable] = ()) -> None:
    """Raise an ``InputError`` that names the first variable that nothing binds."""
    for body in alternatives(rule.body, given):
        bound = _checked(body, [variable for variable in given if variable != ANY], rule)
        bound.update(given)
        if rule.head and (missing := _missing(rule.head.terms, bound)):
            raise _unsafe(missing[0], rule.head, rule)
        if rule.weight_from and rule.weight_from not in bound:
            problem = f"nothing gives the weight {rule.weight_from.name} a value in `{rule}`"
            raise InputError(located(rule.position, f"{problem} Use it in an atom of the body."))


def _checked(body: Body, given: Sequence[Variable], rule: Rule) -> set[Variable]:
    bound = bound_by(body, given)
    for part in body:
        if not is_ready(part, bound):
            raise _unsafe(_missing(_inputs(part)[0], bound)[0], part, rule)
        if isinstance(part, Aggregate):
            value = () if part.value is None else leaves(part.value)
            for inner in alternatives(part.goal, part.parameters):
                if missing := _missing(value, _checked(inner, part.parameters, rule)):
                    raise _unsafe(missing[0], part, rule)
    return bound


def _unsafe(variable: Variable, part: Condition, rule: Rule) -> InputError:
    name = variable.name
    aggregates = (each for each in rule.body if isinstance(each, Aggregate))
    if not rule.body:
        kind = "probabilistic fact" if rule.is_weighted else "fact"
        cure = f"Call this non-ground {kind} with values, or list them: p(X) :- thing(X)."
        cure += f" If it is a name, quote it: '{name}'." * (variable != ANY)
    elif variable == ANY:
        cure = "It can stand only in an atom of the body."
    elif isinstance(part, Atom) and part.negated:
        cure = "Use it in a condition that is not negated too, or write _ for 'any'."
    elif any(variable in mentions(each.goal) for each in aggregates):
        cure = "To aggregate for each of its values, use it in an atom before aggregate_all."
    elif any(isinstance(each, Disjunction) and not each.negated for each in rule.body):
        cure = "Use it in an atom that is not negated, on each side of the ';'."
    elif isinstance(part, Comparison) and variable in (rule.head.terms if rule.head else ()):
        cure = f"Call it with a value, or bind it in the body, as by between(0, 9, {name})."
    else:
        cure = "Use it in an atom of the body that is not negated."
    message = f"variable {name} is unsafe, as nothing gives it a value in `{rule}` {cure}"
    return InputError(located(part.position, message))
