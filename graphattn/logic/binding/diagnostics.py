"""Errors and warnings about valid rules that cannot mean what their author meant."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import local_name
from graphattn.logic.binding.scope import Scope
from graphattn.logic.binding.terms import Terms
from graphattn.logic.language.printing import Printer
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import (
    ANY,
    HIDDEN,
    IDENTITY,
    STATEMENT,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Signature,
    Term,
    Variable,
    located,
    mentions,
    reads,
)
from graphattn.logic.values.builtins import BUILTINS

_PREFIXED = re.compile(r"([A-Za-z][\w.-]*):[\w.-]+")


class Diagnostics:
    """Holds resolved rules against what the graph has and what ``define`` has been told."""

    def __init__(self, kg: KnowledgeGraph, terms: Terms, scope: Scope) -> None:
        self._kg = kg
        self._terms = terms
        self._scope = scope
        self._defined: set[Signature] = set()
        self._introduced: set[Term] = set()
        self._writes_any = False  # Whether a head has a variable predicate.
        self.makes_names = False  # Whether a fact can hold a name that no statement has.

    def define(self, signature: Signature) -> None:
        """Note that an input or an ontology supplies this predicate."""
        self._defined.add(signature)

    def note(self, rule: Rule) -> None:
        """Note what a resolved rule supplies: its head, and the constants that are new there."""
        if rule.head is not None:
            self.define(rule.head.signature)
            self._writes_any |= rule.head.signature == STATEMENT
            if constants := {term for term in rule.head.terms if not isinstance(term, Variable)}:
                read = (term for atom, _ in reads(rule.body) for term in atom.terms)
                self._introduced |= constants.difference(read)
            self.makes_names |= any(
                isinstance(p, Call) and "atom" in p.predicate for p in rule.body
            )

    def check_variables(self, rule: Rule) -> None:
        """Raise for ``grand(x, z) :- parent(x, y), parent(y, z).``, which could never apply."""
        terms = [*(rule.head.terms if rule.head else ()), *mentions(rule.body)]
        if rule.body and not any(isinstance(t, Variable) and t != ANY for t in terms):
            for name, count in Counter(terms).items():
                if count > 1 and isinstance(name, str) and not self._is_known(name):
                    message = (
                        f"this rule has no variables, and {name!r} is not an entity of the graph. "
                        "Souffl\u00e9 spells variables in lower case, but here a variable starts "
                        f"with a capital: write {name[:1].upper()}{name[1:]}."
                    )
                    raise InputError(located(rule.position, message))

    def check_predicate(self, atom: Atom) -> None:
        """Raise unless the graph has the resolved atom's predicate, or something defines it."""
        if not self._knows(*atom.signature):
            raise InputError(located(atom.position, self._unknown(*atom.signature)))

    def _knows(self, name: str, arity: int) -> bool:
        if (name, arity) in self._defined or name.startswith(HIDDEN):
            return True
        if self._writes_any and arity in (1, 2) and self._is_known(name):
            return True
        if arity == 1:
            any_class = (self._scope.type_name, 2) in self._defined and self._is_known(name)
            schema = self._scope.schema
            return name in schema.classes or any_class or name in schema.nested_classes
        return arity == 2 and (name in self._relations or name in self._scope.schema.properties)

    @cached_property
    def _relations(self) -> set[str]:
        return {*self._kg.relations, *self._kg.properties, self._scope.type_name}

    def _unknown(self, name: str, arity: int) -> str:
        shown = self._prefixed(name)
        arities = {1, 2} | {other for _, other in self._defined}
        for other in sorted(arities - {arity}):
            if any(self._knows(full, other) for full in self._scope.readings(name, other)):
                arguments = "1 argument" if other == 1 else f"{other} arguments"
                return f"{shown!r} takes {arguments}, not {arity}."
        known = [defined for defined, other in self._defined if other == arity]
        known += {1: self._scope.schema.classes, 2: self._relations}.get(arity, ())
        advice = did_you_mean(local_name(name), sorted(map(local_name, known)))
        prefix, colon, local = name.partition(":")
        if colon and not local.startswith("//") and prefix not in self._scope.prefixes:
            advice += f" The prefix '{prefix}:' is not declared: add '@prefix {prefix}: <...> .'"
        if arity == 1 and (relation := self._relation_to(name)):
            atom = Printer(self._scope.prefixes).condition(Atom(relation, (Variable("X"), name)))
            advice += f" A class is the tail of rdf:type, a or type; for others, write {atom}."
        if (name, arity) in BUILTINS:
            needed = " and ".join(str(place + 1) for place in BUILTINS[name, arity].modes[0])
            advice += f" The built-in {name}/{arity} needs argument {needed} bound in this body."
        what = "a class" if arity == 1 else "a relation"
        return f"{shown!r} is not {what} of the graph or the head of a rule.{advice}"

    def _relation_to(self, name: str) -> str | None:
        """The relation that most often has this entity as its tail."""
        triples = self._kg.triple_array
        relations = triples[triples[:, 2] == self._kg.entities.exact(name), 1]
        return self._kg.relations[int(np.bincount(relations).argmax())] if len(relations) else None

    def _prefixed(self, name: str) -> str:
        fitting = (
            f"{prefix}:{name[len(namespace) :]}"
            for prefix, namespace in self._scope.prefixes.items()
            if name.startswith(namespace)
        )
        return min(fitting, key=len, default=name)

    def _is_known(self, name: str) -> bool:
        introduced = name in self._introduced or (name, 1) in self._defined
        if self._scope.relations_are_terms:
            introduced |= name in self._relations or (name, 2) in self._defined
        return introduced or self.makes_names or self._kg.entities.exact(name) is not None

    def unknown_entities(self, rule: Rule) -> list[str]:
        """A message for each name in the body that no fact can hold."""
        return [
            located(part.position, self._unknown_entity(term))
            for part in rule.body
            if type(part) is Atom or (isinstance(part, Comparison) and part.operator in IDENTITY)
            for term in part.terms
            if isinstance(term, str) and not self._is_known(term)
        ]

    def _unknown_entity(self, name: str) -> str:
        return f"{name!r} is not an entity of the graph.{self._kg.entities.suggest(name)}"

    def misfit_values(self, rule: Rule) -> Iterator[str]:
        """Values that stand where the graph has names, or that it writes in another form."""
        for atom in (part for part in rule.body if type(part) is Atom):
            kinds = self._scope.argument_kinds(*atom.signature)
            for term, kind in zip(atom.terms, kinds, strict=True):
                if not isinstance(term, Literal) or term in self._introduced:
                    continue
                if kind is str and atom.signature not in self._defined:
                    yield located(atom.position, self._unknown_entity(term.text))
                elif kind is Literal and (other := self._other_form(atom.predicate, term)):
                    written, meant = map(Printer(self._scope.prefixes).term, (term, other))
                    yield located(atom.position, f"the graph has {meant}, which is not {written}.")

    def _other_form(self, predicate: str, value: Literal) -> Literal | None:
        kg = self._kg
        if self._terms.find(value) is not None or value.text not in self._by_text:
            return None
        used = kg.attribute_array[kg.attribute_array[:, 1] == kg.properties.exact(predicate), 2]
        return next((kg.literals[i] for i in self._by_text[value.text] if i in used), None)

    @cached_property
    def _by_text(self) -> dict[str, list[int]]:
        ids = defaultdict(list)
        for number, literal in enumerate(self._kg.literals):
            ids[literal.text].append(number)
        return dict(ids)

    def undeclared_prefix(self, head: Atom | None) -> Iterator[str]:
        """A new ``ex:kid`` would be saved as the IRI ``<ex:kid>``. A table may spell names so."""
        if head and (match := _PREFIXED.fullmatch(head.predicate)):
            start, known = f"{match[1]}:", (*self._relations, *self._scope.schema.classes)
            if not any(name.startswith(start) for name in known):
                message = f"the prefix {start!r} is not declared: add '@prefix {start} <...> .'"
                yield located(head.position, message)

    def singletons(self, written: Rule, *, is_query: bool = False) -> Iterator[str]:
        """Variables that are used once: ``lives(X, Paris)`` holds for any place at all."""
        terms = (*(written.head.terms if written.head else ()), *mentions(written.body))
        uses = Counter(
            term.name for term in (*terms, written.weight_from) if isinstance(term, Variable)
        )
        once = [name for name, count in uses.items() if count == 1 and name[0] != "_"]
        for name in list(once):
            if len(name) > 1 and name in self._kg.entities:
                once.remove(name)
                message = f"{name} is a variable. For the entity, write '{name}'."
                yield located(written.position, message)
        # A query reports its variables, and so does a constraint of one condition.
        if once and not is_query and (written.head or len(written.body) > 1):
            where = "" if written.position else f" in `{written}`"
            message = (
                f"Singleton variables: [{','.join(once)}]{where}. A variable that is used "
                f"only once matches anything. If that is meant, write _ or _{once[0]}."
            )
            yield located(written.position, message)

    def misreadings(self, written: Rule) -> Iterator[str]:
        """What is valid but rarely meant."""
        for place, part in enumerate(written.body):
            if isinstance(part, Aggregate):
                after = (p for p in written.body[place + 1 :] if not isinstance(p, Aggregate))
                own = {*mentions(part.goal)} - {ANY, *mentions(written.body[:place])}
                for term in dict.fromkeys(mentions(after)):
                    if isinstance(term, Variable) and term in own:
                        message = (
                            f"as in Prolog, the aggregate runs over all values of {term.name}. For "
                            f"one result each, use {term.name} in an atom before aggregate_all."
                        )
                        yield located(part.position, message)
