"""A rule: a head, the conditions under which it holds, and a weight."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from graphattn.errors import InputError
from graphattn.logic.language.bodies import map_atoms
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.syntax import (
    Atom,
    Condition,
    Position,
    Signature,
    Variable,
    located,
    reads,
)

MAX_BODY = 1000


class Axiom(str):
    """What a rule of an ontology translates. It reads as ``cax-sco: Dog rdfs:subClassOf Pet``.

    Attributes:
        name: that of the rule in the tables of OWL 2 RL, such as ``cax-sco``.
        premises: the axiom's weak statements, each with its probability. The rule's body has them.
    """

    name: str
    premises: tuple[tuple[Atom, float], ...]

    def __new__(
        cls, name: str = "", text: str = "", premises: Iterable[tuple[Atom, float]] = ()
    ) -> Axiom:
        axiom = super().__new__(cls, f"{name}: {text}" if text else name)
        axiom.name, axiom.premises = name, tuple(premises)
        return axiom


@dataclass(frozen=True)
class Rule:
    """``weight :: head :- body``. With no body it is a fact; with no head, a constraint.

    >>> from graphattn.logic import Variable
    >>> X, Y = Variable("X"), Variable("Y")
    >>> print(Rule(Atom("/film/genre", (X, Y)), (Atom("007", (Y, X)),), weight=0.8))
    0.8 :: '/film/genre'(X, Y) :- '007'(Y, X).

    A rule from an ontology has an ``axiom``, which says what it translates.
    In ``P :: head :- body``, the variable is ``weight_from``. An annotated disjunction is a rule
    for each head, in a row, with one body and with ``alternative`` counting up from 0.
    """

    head: Atom | None
    body: tuple[Condition, ...] = ()
    weight: float = field(default=1.0, kw_only=True)
    learned: bool = field(default=False, kw_only=True)
    weight_from: Variable | None = field(default=None, kw_only=True, repr=False)
    alternative: int = field(default=0, kw_only=True, repr=False)
    axiom: Axiom = field(default=Axiom(), kw_only=True, compare=False, repr=False)
    position: Position | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        body = tuple(self.body) if isinstance(self.body, Iterable) else (None,)
        if not (isinstance(self.head, Atom | None) and all(isinstance(p, Condition) for p in body)):
            raise InputError("A Rule is an Atom and a tuple of conditions. Rules.parse reads text.")
        object.__setattr__(self, "body", body)
        if not isinstance(self.axiom, Axiom):
            object.__setattr__(self, "axiom", Axiom(self.axiom))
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
        if self.weight_from is not None and (self.learned or self.weight != 1):
            return "a rule has a weight or weight_from, not both."
        if len(self.body) > MAX_BODY:
            return f"this rule has {len(self.body):,} conditions; the limit is {MAX_BODY:,}."
        return ""

    @property
    def is_weighted(self) -> bool:
        """Whether its head can fail to hold although its body does."""
        return self.weight < 1 or self.learned or self.weight_from is not None

    def atoms(self) -> Iterator[Atom]:
        """The head, if any, then the atoms of the body, also those in brackets and aggregates."""
        if self.head is not None:
            yield self.head
        for atom, _ in reads(self.body):
            yield atom

    def map_atoms(self, change: Callable[[Atom], Atom]) -> Rule:
        """The rule with ``change(atom)`` in place of each of ``atoms()``."""
        head = self.head and change(self.head)
        return replace(self, head=head, body=map_atoms(self.body, change))

    @property
    def reads(self) -> frozenset[Signature]:
        """The name and arity of each predicate in the body. ``("rdf", 3)`` reads any relation."""
        return frozenset(atom.signature for atom, _ in reads(self.body))

    @property
    def is_monotonic(self) -> bool:
        """Whether more facts can never take a conclusion back, as negation and aggregates can."""
        return bool(self.axiom) or not any(why for _, why in reads(self.body))

    def __str__(self) -> str:
        return Printer().rule(self)


def disjunctions(rules: Sequence[Rule]) -> list[range]:
    """The rules' numbers, by annotated disjunction. Any other rule stands alone."""
    starts = [
        number
        for number, rule in enumerate(rules)
        if not number
        or rule.alternative <= rules[number - 1].alternative
        or rule.body != rules[number - 1].body
    ]
    return list(map(range, starts, [*starts[1:], len(rules)]))
