"""What rules are made of. A name is a plain ``str``, and a value is a ``Literal``."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.logic.language.spelling import WORD

MAX_ARITY = 64
MAX_BODY = 64
OPERATORS = ("=", "\\=", "<", "=<", ">", ">=", "=:=", "=\\=")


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


def is_class(signature: Signature) -> bool:
    return signature[1] == 1 and not signature[0].startswith(HIDDEN)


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
class Comparison:
    """``left operator right``, with one of ``OPERATORS``."""

    left: Term
    operator: str
    right: Term
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        _check_terms(self.terms)
        if self.operator not in OPERATORS:
            raise InputError(f"{self.operator!r} is not one of {' '.join(OPERATORS)}.")

    @property
    def terms(self) -> tuple[Term, Term]:
        return self.left, self.right


Condition = Atom | Comparison


@dataclass(frozen=True)
class Rule:
    """``weight :: head :- body``. With no body it is a fact; with no head, a constraint.

    >>> X, Y = Variable("X"), Variable("Y")
    >>> print(Rule(Atom("/film/genre", (X, Y)), (Atom("007", (Y, X)),), weight=0.8))
    0.8 :: '/film/genre'(X, Y) :- '007'(Y, X).
    """

    head: Atom | None
    body: tuple[Condition, ...] = ()
    weight: float = field(default=1.0, kw_only=True)
    learned: bool = field(default=False, kw_only=True)
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        body = tuple(self.body) if isinstance(self.body, Iterable) else (None,)
        if not (isinstance(self.head, Atom | None) and all(isinstance(p, Condition) for p in body)):
            raise InputError("A Rule is an Atom and a tuple of conditions. Rules.parse reads text.")
        object.__setattr__(self, "body", body)
        object.__setattr__(self, "weight", float(self.weight))
        if problem := self._problem():
            raise InputError(located(self.position, problem))

    def _problem(self) -> str:
        if not 0 <= self.weight <= 1:
            return f"a weight is between 0 and 1, but this one is {self.weight:g}."
        if self.head is None and not self.body:
            return "a rule needs a head or a body."
        if self.head is not None and self.head.negated:
            return "a head cannot be negated. Write a constraint, such as ':- p(X), q(X).'"
        if self.head is None and self.learned:
            return "a constraint's weight cannot be learned: its own loss would drive it to 0."
        if len(self.body) > MAX_BODY:
            return f"this rule has {len(self.body)} conditions; the limit is {MAX_BODY}. Split it."
        return ""

    def atoms(self) -> Iterator[Atom]:
        """The head, if any, then the atoms of the body."""
        return (part for part in (self.head, *self.body) if isinstance(part, Atom))

    def __str__(self) -> str:
        from graphattn.logic.language.printing import Printer

        return Printer().rule(self)


def variables_of(*parts: Condition) -> list[Variable]:
    """The named variables, each once, in order of appearance."""
    terms = (term for part in parts for term in part.terms)
    return list(dict.fromkeys(t for t in terms if isinstance(t, Variable) and t != ANY))
