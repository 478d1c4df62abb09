"""What rules are made of. A name is a plain ``str``, and a value is a ``Literal``."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.logic.language.spelling import WORD

MAX_ARITY = 64
MAX_NESTING = 100
IDENTITY = ("=", "\\=")
TERM_ORDER = ("@<", "@=<", "@>", "@>=")
OPERATORS = (*IDENTITY, "<", "=<", ">", ">=", "=:=", "=\\=", *TERM_ORDER, "is")
AGGREGATES = ("count", "sum", "min", "max", "mean")
NONE = "\\+"  # As the function of an aggregate: the goal has no solution.


class Position(NamedTuple):
    """Where something was written. ``file`` is "" for rules that came as a string."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        if self.file:
            return f"{self.file}:{self.line}:{self.column}"
        return f"line {self.line}, column {self.column}"


def located(position: Position | None, message: str) -> str:
    return f"{position}: {message}" if position else message


@dataclass(frozen=True)
class Variable:
    """``X``, or ``_``, which is a new variable wherever it stands."""

    name: str

    def __post_init__(self) -> None:
        if not (re.fullmatch(WORD, self.name) and starts_a_variable(self.name)):
            raise InputError(f"A variable is a word like X or _x, but got {self.name!r}.")


def starts_a_variable(word: str) -> bool:
    return word[0] == "_" or word[0].isupper()


ANY = Variable("_")
Term = Variable | str | Literal
Signature = tuple[str, int]
HIDDEN = "\0"  # Starts the names of the predicates that the engine makes for itself.
RDF = ("rdf", 3)
# `rdf/3` with a variable predicate, once it is bound to a graph: in a rule, and in a query.
STATEMENT, QUERIED_STATEMENT = (f"{HIDDEN}rdf", 3), (f"{HIDDEN}rdf?", 3)


def is_class(signature: Signature) -> bool:
    return signature[1] == 1 and not signature[0].startswith(HIDDEN)


def is_relation(signature: Signature) -> bool:
    return signature[1] == 2 and not signature[0].startswith(HIDDEN)


def _check_terms(terms: tuple[Term, ...]) -> None:
    for term in terms:
        if not isinstance(term, Term):
            raise InputError(
                f"A term is a Variable, a name or a Literal, but got {term!r}. Use Literal.of()."
            )


@dataclass(frozen=True)
class Atom:
    """``predicate(terms)``, or with ``negated`` its absence."""

    predicate: str
    terms: tuple[Term, ...] = ()
    negated: bool = field(default=False, kw_only=True)
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if not isinstance(self.predicate, str):
            raise InputError(f"A predicate's name is text, but got {self.predicate!r}.")
        if isinstance(self.terms, Term):
            raise InputError(f"terms is a tuple. Write ({self.terms!r},) with its comma.")
        object.__setattr__(self, "terms", tuple(self.terms))
        _check_terms(self.terms)
        if len(self.terms) > MAX_ARITY:
            message = (
                f"{self.predicate!r} has {len(self.terms)} arguments; the limit is {MAX_ARITY}."
            )
            raise InputError(located(self.position, message))

    @property
    def signature(self) -> Signature:
        return self.predicate, len(self.terms)


@dataclass(frozen=True)
class Call(Atom):
    """An atom that names a built-in. It can run once all arguments of one of ``modes`` are set."""

    modes: tuple[tuple[int, ...], ...] = field(default=(), kw_only=True, compare=False)


@dataclass(frozen=True)
class Expression:
    """``function(arguments)``, where the function may be an operator such as ``+``."""

    function: str
    arguments: tuple[Term | Expression, ...]


def leaves(expression: Term | Expression) -> tuple[Term, ...]:
    if isinstance(expression, Expression):
        return tuple(leaf for argument in expression.arguments for leaf in leaves(argument))
    return (expression,)


@dataclass(frozen=True)
class Comparison:
    """``left operator right``, with one of ``OPERATORS``. That includes ``X is Y + 1``."""

    left: Term | Expression
    operator: str
    right: Term | Expression
    negated: bool = field(default=False, kw_only=True)
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        for side in ("left", "right"):
            if isinstance(value := getattr(self, side), int | float):
                object.__setattr__(self, side, Literal.of(value))
        _check_terms(self.terms)
        if self.operator not in OPERATORS:
            raise InputError(f"{self.operator!r} is not one of {' '.join(OPERATORS)}.")
        if self.operator == "is" and isinstance(self.left, Expression):
            raise InputError(located(self.position, "'is' has its result on the left: X is 1 + 2."))
        if self.operator in (*IDENTITY, *TERM_ORDER) and self.computes:
            problem = (
                f"'{self.operator}' does no arithmetic. Write 'is' to compute, =:= or =\\= to "
                "compare, and quote a name that is not one word: 'like-this'."
            )
            raise InputError(located(self.position, problem))

    @property
    def terms(self) -> tuple[Term, ...]:
        """The variables and constants of both sides."""
        return (*leaves(self.left), *leaves(self.right))

    @property
    def computes(self) -> bool:
        sides = (self.left, self.right)
        return self.operator == "is" or any(isinstance(side, Expression) for side in sides)


@dataclass(frozen=True)
class Disjunction:
    """``(a, b ; c)``, or with ``negated`` that no branch holds. ``\\+ (a, b)`` has one branch."""

    branches: tuple[tuple[Condition, ...], ...]
    negated: bool = field(default=False, kw_only=True)
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    @property
    def terms(self) -> tuple[Term, ...]:
        return tuple(mentions([self]))


@dataclass(frozen=True)
class Aggregate:
    """``aggregate_all(function(value), goal, result)``. To count, ``value`` is None.

    The goal's variables are its own, except ``parameters``, which take the values of ``arguments``.
    ``alternatives`` fills those two in.
    """

    function: str
    value: Term | Expression | None
    goal: tuple[Condition, ...]
    result: Term
    parameters: tuple[Variable, ...] = field(default=(), kw_only=True, repr=False)
    arguments: tuple[Term, ...] = field(default=(), kw_only=True, repr=False)
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    @property
    def terms(self) -> tuple[Term, ...]:
        """Those that the rest of the rule sees."""
        return (*self.arguments, self.result)


Condition = Atom | Comparison | Disjunction | Aggregate


class Table(NamedTuple):
    """``:- table predicate(_, _, min)``: of facts that differ only at ``column``, one is kept."""

    predicate: str
    arity: int
    column: int
    mode: str


@dataclass(frozen=True)
class Directive:
    """``query(atom) :- body``, or with ``observed`` set, ``evidence(atom, observed) :- body``."""

    atom: Atom
    body: tuple[Condition, ...] = ()
    observed: bool | None = None


def reads(body: Iterable[Condition], within: str = "") -> Iterator[tuple[Atom, str]]:
    """Each atom that reads facts, with "negation" or "an aggregate" if it needs all of them."""
    for part in body:
        if type(part) is Atom:
            yield part, within or ("negation" if part.negated else "")
        elif isinstance(part, Disjunction):
            for branch in part.branches:
                yield from reads(branch, within or ("negation" if part.negated else ""))
        elif isinstance(part, Aggregate):
            why = "negation" if part.function == NONE else "an aggregate"
            yield from reads(part.goal, within or why)


def mentions(body: Iterable[Condition]) -> Iterator[Term]:
    """Each term as often as it is written, also inside aggregates."""
    for part in body:
        if isinstance(part, Disjunction):
            for branch in part.branches:
                yield from mentions(branch)
        elif isinstance(part, Aggregate):
            yield from () if part.value is None else leaves(part.value)
            yield from mentions(part.goal)
            yield part.result
        else:
            yield from part.terms


def variables_of(*parts: Condition) -> list[Variable]:
    """The named variables, each once, in order of appearance."""
    terms = (term for part in parts for term in part.terms)
    return list(dict.fromkeys(t for t in terms if isinstance(t, Variable) and t != ANY))
