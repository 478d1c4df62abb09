"""Rules with their declarations, checked as far as that is possible without a graph."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Self, overload

from graphattn.errors import InputError
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.rule import Rule, disjunctions
from graphattn.logic.language.safety import check_safety, left_to_callers
from graphattn.logic.language.strata import Dependencies
from graphattn.logic.language.syntax import RDF, Directive, Signature, Table, located, reads

MAX_SIZE = 20_000_000
ROUNDING = 1e-5  # How far the weights of an annotated disjunction may add up past 1.


class RuleSet(Sequence[Rule]):
    """What the engine needs of ``Rules``, which adds the methods that call the engine."""

    def __init__(
        self, rules: Iterable[Rule] = (), *, prefixes: Mapping[str, str] | None = None
    ) -> None:
        self._rules = _checked(tuple(rules))
        self.prefixes = dict(prefixes or {})
        self.left_out: dict[str, int] = {}
        self._tables: tuple[Table, ...] = ()
        self._directives: tuple[Directive, ...] = ()
        self._declared: frozenset[Signature] = frozenset()  # Known even where no fact has them.

    def _with(self, rules: Iterable[Rule]) -> Self:
        """Other rules under the same declarations."""
        other = copy(self)
        other._rules = _checked(tuple(rules))
        other.prefixes, other.left_out = dict(self.prefixes), dict(self.left_out)
        return other

    @property
    def is_monotonic(self) -> bool:
        """Whether more statements can never take back a fact, or make a broken constraint hold."""
        return not (self._tables or self._evidence) and all(rule.is_monotonic for rule in self)

    @property
    def _evidence(self) -> list[Directive]:
        return [each for each in self._directives if each.observed is not None]

    @property
    def _queries(self) -> list[Directive]:
        return [each for each in self._directives if each.observed is None]

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> Self: ...
    def __getitem__(self, index: int | slice) -> Rule | Self:
        return self._with(self._rules[index]) if isinstance(index, slice) else self._rules[index]

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, RuleSet):
            return False
        mine = self._rules, self._tables, self._directives
        return mine == (other._rules, other._tables, other._directives)

    def __str__(self) -> str:
        printer = Printer(self.prefixes)
        lines = list(map(printer.table, self._tables))
        lines += (printer.disjunction(self._rules[d.start : d.stop]) for d in disjunctions(self))
        lines += map(printer.directive, self._directives)
        notes = [f"% Left out: {count} x {kind}" for kind, count in self.left_out.items()]
        return "\n".join([*notes, *printer.declarations(), *lines])

    def __repr__(self) -> str:
        left_out = sum(self.left_out.values())
        return f"Rules({len(self)} rules{f', {left_out} axioms left out' if left_out else ''})"


def _checked(rules: tuple[Rule, ...]) -> tuple[Rule, ...]:
    for rule in rules:
        if not isinstance(rule, Rule):
            raise InputError(f"Expected a Rule, but got {rule!r}. Rules.parse reads text.")
    for numbers in (numbers for numbers in disjunctions(rules) if len(numbers) > 1):
        total = sum(rules[n].weight for n in numbers if rules[n].weight_from is None)
        if total > 1 + ROUNDING:
            problem = (
                f"the weights of this annotated disjunction add up to {total:g}, but at most one "
                "of its heads holds. Lower them, or give each head a rule of its own."
            )
            raise InputError(located(rules[numbers[0]].position, problem))
    # An ontology's rules are safe as they are made, and what `rdf/3` means depends on the graph.
    written = [rule for rule in rules if not rule.axiom]
    for rule in written:
        check_safety(rule, left_to_callers(rule, rule.body))
    heads = [(r.head.signature, list(reads(r.body))) for r in written if r.head is not None]
    if any(why for _, read in heads for _, why in read):
        Dependencies(each for each in heads if each[0] != RDF).strata()
    return rules
