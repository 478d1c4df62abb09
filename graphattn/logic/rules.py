"""A set of rules: read, checked, combined and printed without a graph."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, overload

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.kg.atomic import replacing
from graphattn.kg.graph import check_graph
from graphattn.kg.source import open_source
from graphattn.kg.vocabulary import RDFS
from graphattn.logic.binding.ontology import Translation
from graphattn.logic.language.parser import parse_rules
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.safety import check_safety
from graphattn.logic.language.strata import Dependencies
from graphattn.logic.language.syntax import Rule, Signature
from graphattn.logic.notebook import rules_html

if TYPE_CHECKING:
    from graphattn.logic.inference.facts import Facts

MAX_SIZE = 20_000_000


class Rules(Sequence[Rule]):
    """Datalog with weights, negation, comparisons and constraints, in ProbLog's spelling.

    >>> rules = Rules.parse('''
    ...     ancestor(X, Y) :- parent(X, Y).
    ...     0.9 :: ancestor(X, Z) :- parent(X, Y), ancestor(Y, Z).
    ... ''')
    >>> kg = KnowledgeGraph.from_triples([("ann", "parent", "bo"), ("bo", "parent", "cy")])
    >>> rules.infer(kg).truth("ann", "ancestor", "cy")
    0.9

    It is a sequence of ``Rule`` that never changes, and ``str(rules)`` parses back to it.

    Attributes:
        prefixes: the namespace of each declared prefix.
        left_out: for rules from an ontology, how many axioms of each kind have no rule.
    """

    def __init__(
        self, rules: Iterable[Rule] = (), *, prefixes: Mapping[str, str] | None = None
    ) -> None:
        self._rules = tuple(rules)
        self.prefixes = dict(prefixes or {})
        self.left_out: dict[str, int] = {}
        self._declared: frozenset[Signature] = frozenset()  # Known even where no fact has them.
        for rule in self._rules:
            if not isinstance(rule, Rule):
                raise InputError(f"Expected a Rule, but got {rule!r}. Rules.parse reads text.")
            check_safety(rule)
        if any(atom.negated for rule in self._rules for atom in rule.atoms()):
            Dependencies(self._rules).strata()

    @classmethod
    def parse(cls, text: str) -> Rules:
        rules, prefixes = parse_rules(text)
        return cls(rules, prefixes=prefixes)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Rules:
        with open_source(path) as source:
            rules, prefixes = parse_rules(source.text(), source.name)
        return cls(rules, prefixes=prefixes)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write ``str(self)`` as UTF-8. A failure leaves the old file."""
        with replacing(path) as file:
            file.write(f"{self}\n".encode())

    @classmethod
    def from_ontology(cls, kg: KnowledgeGraph, *, axioms: Iterable[str] | None = None) -> Rules:
        """A rule for each RDFS or OWL axiom that has one; ``left_out`` counts the others.

        ``axioms`` chooses among ``"subclass"``, ``"subproperty"``, ``"domain"``, ``"range"``,
        ``"inverse"``, ``"symmetric"``, ``"transitive"``, ``"equivalent-class"``,
        ``"equivalent-property"``, ``"chain"`` and ``"disjoint"``. The default is all.
        """
        check_graph(kg)
        translation = Translation(kg)
        rules = cls(translation.rules(axioms), prefixes={"rdfs": RDFS} | kg.prefixes)
        rules.left_out = dict(translation.left_out)
        rules._declared = frozenset(atom.signature for rule in rules for atom in rule.atoms())
        return rules

    def infer(
        self,
        kg: KnowledgeGraph,
        *,
        min_truth: float = 0.0,
        strict: bool = True,
        max_size: int = MAX_SIZE,
    ) -> Facts:
        """The graph with all that follows from it. A fact is as true as its best proof.

        Args:
            min_truth: a fact that is less true can be asked for, but does not become a triple.
            strict: with False, a predicate that the graph lacks is empty, and no error.
            max_size: refuse to derive more facts than this.
        """
        from graphattn.logic.inference.facts import Facts  # It loads Numba.

        check_graph(kg)
        return Facts(self, kg, min_truth=min_truth, strict=strict, max_size=max_size)

    def _with(self, rules: Iterable[Rule]) -> Rules:
        other = Rules(rules, prefixes=self.prefixes)
        other.left_out, other._declared = dict(self.left_out), self._declared
        return other

    def __add__(self, more: Rules | str) -> Rules:
        if isinstance(more, str):
            more = Rules.parse(more)
        if not isinstance(more, Rules):
            return NotImplemented
        both = self._with([*self, *more])
        both.prefixes = more.prefixes | self.prefixes
        both._declared |= more._declared
        for kind, count in more.left_out.items():
            both.left_out[kind] = both.left_out.get(kind, 0) + count
        return both

    @overload
    def __getitem__(self, index: int) -> Rule: ...
    @overload
    def __getitem__(self, index: slice) -> Rules: ...
    def __getitem__(self, index: int | slice) -> Rule | Rules:
        return self._with(self._rules[index]) if isinstance(index, slice) else self._rules[index]

    def __iter__(self) -> Iterator[Rule]:
        return iter(self._rules)

    def __len__(self) -> int:
        return len(self._rules)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rules) and self._rules == other._rules

    def __str__(self) -> str:
        printer = Printer(self.prefixes)
        lines = [printer.rule(rule) for rule in self]
        notes = [f"% Left out: {count} x {kind}" for kind, count in self.left_out.items()]
        return "\n".join([*notes, *printer.declarations(), *lines])

    def _repr_html_(self) -> str:
        return rules_html(self)

    def __repr__(self) -> str:
        left_out = sum(self.left_out.values())
        return f"Rules({len(self)} rules{f', {left_out} axioms left out' if left_out else ''})"
