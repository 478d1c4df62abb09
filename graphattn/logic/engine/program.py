"""Rules bound to one graph: resolved names, clauses that the engine can run, and their facts."""

import warnings
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.binding.scope import Scope
from graphattn.logic.binding.slips import Slips
from graphattn.logic.binding.terms import Terms
from graphattn.logic.engine.store import Store
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.strata import Dependencies
from graphattn.logic.language.syntax import (
    ANY,
    HIDDEN,
    Atom,
    Comparison,
    Condition,
    Rule,
    Signature,
    Term,
    Variable,
    is_class,
    located,
    variables_of,
)

if TYPE_CHECKING:
    from graphattn.logic.rules import Rules

Pattern = tuple[int, list[int | Variable]]


@dataclass(frozen=True)
class Clause:
    """A resolved rule that has a head, and whose negated atoms hold no ``_``.

    A constraint gets a hidden head over its variables, so that each violation is a fact.
    ``\\+ p(_, X)`` becomes the negation of a hidden predicate, with a helper clause of its own.
    """

    head: Atom
    atoms: tuple[Atom, ...]
    comparisons: tuple[Comparison, ...]
    origin: int | None  # The rule's place among the user's rules; None for helpers and queries.
    written: Rule  # As the user wrote it, for messages.
    resolved: Rule

    @property
    def is_constraint(self) -> bool:
        return self.resolved.head is None


class Program:
    """``clauses`` to run on ``store``, which takes the graph's facts as they are asked for."""

    def __init__(
        self,
        rules: "Rules",
        kg: KnowledgeGraph,
        *,
        inputs: Sequence[str] = (),
        given_truth: float = 1.0,
    ) -> None:
        self.rules = rules
        self.kg = kg
        self.terms = Terms(kg)
        self.scope = Scope(kg, self.terms, rules, rules.prefixes)
        self.slips = Slips(kg, self.terms, self.scope)
        resolved = [self.scope.rule(rule) for rule in rules]
        for head in filter(None, (rule.head for rule in resolved)):
            self.slips.define(head.signature, head.terms)
        for name, arity in (*((name, 1) for name in inputs), *rules._declared):
            self.slips.define((self.scope.predicate(name, arity), arity))

        self.predicates: dict[Signature, int] = {}
        self._signatures: list[Signature] = []
        self.store = Store(max([2, *map(_widest, rules)]))
        self._given_truth = given_truth
        self._num_hidden = 0
        self._unlike: set[Comparison] = set()
        self._printer = Printer(self.scope.prefixes, shorten=self.scope.shorten)
        self.clauses = [
            clause
            for number, rule in enumerate(rules)
            for clause in self.compile(rule, resolved[number], number)
        ]

    def check(self, goals: Iterable[Signature] = ()) -> None:
        """Raise for a predicate that nothing supplies, and warn of other likely slips."""
        for clause in self.clauses:
            if clause.origin is not None:
                for atom in clause.resolved.atoms():
                    self.slips.check_predicate(atom)
                for doubt in (
                    *self.slips.unknown_entities(clause.resolved),
                    *self.slips.misfit_values(clause.resolved),
                    *self.slips.misreadings(clause.written),
                    *self.slips.undeclared_prefix(clause.resolved.head),
                ):
                    warnings.warn(doubt, stacklevel=4)
        if any(is_class(atom.signature) for clause in self.clauses for atom in clause.atoms):
            for doubt in self.slips.unread_types():
                warnings.warn(doubt, stacklevel=4)
        for name, arity in goals:
            self.slips.check_predicate(Atom(name, (ANY,) * arity))

    def note_unlike(self, test: Comparison, left: int, right: int) -> None:
        """Warn, once for each comparison, that it has met a number and a text."""
        if test not in self._unlike:
            self._unlike.add(test)
            example = self.show(replace(test, left=self.terms[left], right=self.terms[right]))
            message = f"`{example}` compares a number with text, so neither is less or equal."
            warnings.warn(located(test.position, message), stacklevel=2)

    def compile(self, written: Rule, resolved: Rule, origin: int | None = None) -> list[Clause]:
        """The rule's helper clauses, then its own."""
        helpers, atoms = [], []
        for atom in (part for part in resolved.body if isinstance(part, Atom)):
            if atom.negated and ANY in atom.terms:
                some = self._hidden(variables_of(atom))
                helper = Rule(some, (replace(atom, negated=False),))
                helpers += self.compile(written, helper)
                atom = replace(some, negated=True, position=atom.position)
            atoms.append(atom)
        head = resolved.head or self._hidden(self.scope.witnesses(written))
        comparisons = tuple(part for part in resolved.body if isinstance(part, Comparison))
        return [*helpers, Clause(head, tuple(atoms), comparisons, origin, written, resolved)]

    def _hidden(self, terms: Iterable[Term]) -> Atom:
        self._num_hidden += 1
        return Atom(f"{HIDDEN}{self._num_hidden}", tuple(terms))

    def dependencies(self) -> Dependencies:
        rules = [Rule(clause.head, clause.atoms) for clause in self.clauses]
        return Dependencies(rules, self.scope.type_name)

    def pattern(self, atom: Atom) -> Pattern:
        """The atom in numbers. From now on the store holds the graph's facts of its predicate."""
        terms = self.encode(atom)
        if is_class(atom.signature):
            return self.number((self.scope.type_name, 2)), [*terms, self.terms.add(atom.predicate)]
        return self.number(atom.signature), terms

    def encode(self, part: Condition) -> list[int | Variable]:
        return [t if isinstance(t, Variable) else self.terms.add(t) for t in part.terms]

    def number(self, signature: Signature) -> int:
        if signature not in self.predicates:
            number = self.predicates[signature] = len(self.predicates)
            self._signatures.append(signature)
            if signature[1] == 2:
                self._load(signature[0], number)
        return self.predicates[signature]

    def triples_of(self, relation: str) -> np.ndarray:
        """The numbers of the graph's triples that have this relation."""
        return _rows_with(self.kg.triple_array, self.kg.relations.exact(relation))

    def _load(self, name: str, number: int) -> None:
        kg = self.kg
        if len(rows := self.triples_of(name)):
            self.store.give(number, kg.triple_array[rows, ::2], self._given_truth)
        if len(rows := _rows_with(kg.attribute_array, kg.properties.exact(name))):
            subjects, _, literals = kg.attribute_array[rows].T
            self.store.give(number, np.stack([subjects, self.terms.of_literal[literals]], axis=1))

    def decode(self, fact: int) -> Atom:
        name, arity = self._signatures[self.store.predicate(fact)]
        terms = [self.terms[term] for term in self.store.terms(fact, arity).tolist()]
        if (literal := self.literal_of(fact)) is not None:
            terms[1] = self.kg.literals[literal]
        if (name, arity) == (self.scope.type_name, 2) and isinstance(terms[1], str):
            return Atom(terms[1], (terms[0],))
        return Atom(name, tuple(terms))

    def statement(self, fact: int) -> tuple[str, str, str | Literal]:
        """A given fact as the graph states it."""
        head, tail = self.store.terms(fact, 2).tolist()
        name, _ = self._signatures[self.store.predicate(fact)]
        literal = self.literal_of(fact)
        value = self.kg.entities[tail] if literal is None else self.kg.literals[literal]
        return self.kg.entities[head], name, value

    def literal_of(self, fact: int) -> int | None:
        """For a given attribute, its own literal, which may not be the first of that value."""
        name, arity = self._signatures[self.store.predicate(fact)]
        number = self.kg.properties.exact(name)
        if arity != 2 or number is None or self.store.rule(fact) is not None:
            return None
        subject, value = self.store.terms(fact, 2)
        attributes = self.kg.attribute_array
        start, stop = (bisect_left(attributes[:, 0], subject + step) for step in (0, 1))
        _, numbers, literals = attributes[start:stop].T
        fitting = literals[(numbers == number) & (self.terms.of_literal[literals] == value)]
        return int(fitting[0]) if len(fitting) else None

    def show(self, part: Rule | Condition) -> str:
        """For people: with the shortest names that mean the same."""
        printer = self._printer
        return printer.rule(part) if isinstance(part, Rule) else printer.condition(part)


def _rows_with(statements: np.ndarray, predicate: int | None) -> np.ndarray:
    return np.flatnonzero(statements[:, 1] == predicate if predicate is not None else [])


def _widest(rule: Rule) -> int:
    witnesses = len(variables_of(*rule.body)) if rule.head is None else 0
    return max([witnesses, *(len(atom.terms) for atom in rule.atoms())])
