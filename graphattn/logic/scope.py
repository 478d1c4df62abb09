"""From the names that rules are written with to the names that a graph has."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import Names, local_name
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE, XSD
from graphattn.logic.safety import without_equalities
from graphattn.logic.schema import Schema
from graphattn.logic.syntax import (
    Atom,
    Condition,
    Rule,
    Signature,
    Term,
    Variable,
    located,
)
from graphattn.logic.terms import Terms


class Scope:
    """A name means, in this order: a term of the graph, an IRI in the rules, or something new."""

    def __init__(
        self, kg: KnowledgeGraph, terms: Terms, rules: Sequence[Rule], prefixes: dict[str, str]
    ) -> None:
        self._kg = kg
        self._terms = terms
        self._schema = Schema(kg)
        self.type_name = self._schema.type_name
        self.prefixes = COMMON_PREFIXES | kg.prefixes | prefixes
        atoms = [atom for rule in rules for atom in rule.atoms()]
        self._own_predicates = self._iris(a.predicate for a in atoms if len(a.terms) != 1)
        self._own_entities = self._iris(
            [a.predicate for a in atoms if len(a.terms) == 1]
            + [term for atom in atoms for term in atom.terms if isinstance(term, str)]
        )
        self._resolved: dict[Signature, str] = {}
        self._defined: set[Signature] = set()
        self._introduced: set[Term] = set()

    @property
    def classes(self) -> set[str]:
        return self._schema.classes

    def rule(self, rule: Rule) -> Rule:
        """The rule with full names, with no ``=``, and with ``type(X, c)`` as ``c(X)``."""
        rule = without_equalities(rule)
        head = rule.head and self.atom(rule.head)
        return replace(rule, head=head, body=tuple(map(self._condition, rule.body)))

    def atom(self, atom: Atom) -> Atom:
        try:
            name = self.predicate(*atom.signature)
            holds = self._argument_kinds(name, len(atom.terms))
            terms = tuple(map(self.term, atom.terms, holds))
            if (name, len(terms)) == (self.type_name, 2) and isinstance(atom.terms[1], str):
                name, terms = self.predicate(atom.terms[1], 1), terms[:1]
        except InputError as error:
            raise InputError(located(atom.position, str(error))) from None
        return Atom(name, terms, negated=atom.negated, position=atom.position)

    def _condition(self, part: Condition) -> Condition:
        if isinstance(part, Atom):
            return self.atom(part)
        try:
            return replace(part, left=self.term(part.left), right=self.term(part.right))
        except InputError as error:
            raise InputError(located(part.position, str(error))) from None

    def predicate(self, name: str, arity: int) -> str:
        if (name, arity) not in self._resolved:
            if arity == 1:
                found = self._entity(name, prefer=self._schema.classes.__contains__)
            else:
                relation = self._relation(name) if arity == 2 else None
                found = self._new(name, self._own_predicates) if relation is None else relation
            self._resolved[name, arity] = found
        return self._resolved[name, arity]

    def term(self, term: Term, kind: type | None = None) -> Term:
        """``kind`` is ``str`` where the graph has only names, ``Literal`` where only values."""
        if isinstance(term, Variable):
            return term
        if isinstance(term, Literal):
            # In a table everything is a name, so `7` and "New York" may stand for one.
            is_name = not term.language and self._kg.entities.exact(term.text) is not None
            term = term._replace(datatype=self._expand(term.datatype))
            if is_name and (kind is str or (kind is None and self._terms.find(term) is None)):
                return term.text
            return term
        if term in ("true", "false") and self._kg.entities.exact(term) is None:
            return Literal(term, XSD + "boolean")
        return Literal(term) if kind is Literal else self._entity(term)

    def _argument_kinds(self, name: str, arity: int) -> list[type | None]:
        if arity != 2:
            return [str if arity == 1 and name in self._schema.classes else None] * arity
        has_names = self._kg.relations.exact(name) is not None
        has_values = self._kg.properties.exact(name) is not None
        tail = None if has_names == has_values else str if has_names else Literal
        return [str if has_names or has_values else None, tail]

    def _entity(self, name: str, prefer: Callable[[str], bool] = bool) -> str:
        entities = self._kg.entities
        preferred = [entities[i] for i in entities.matches(name) if prefer(entities[i])]
        if len(preferred) == 1:
            return preferred[0]
        found = entities.find(name)
        return self._new(name, self._own_entities) if found is None else entities[found]

    def _relation(self, name: str) -> str | None:
        if self._expand(name) == RDF_TYPE:
            return self.type_name
        kg = self._kg
        used = {names[i] for names in (kg.relations, kg.properties) for i in names.matches(name)}
        candidates = Names(sorted(used), prefixes=self.prefixes) if used else self._declared
        found = 0 if len(used) == 1 else candidates.find(name)
        if found is None and used:  # It is the label of several.
            raise InputError(f"{name!r} is ambiguous: it fits {candidates!r}. Use one of these.")
        return None if found is None else candidates[found]

    @cached_property
    def _declared(self) -> Names:
        return Names(sorted(self._schema.properties), prefixes=self.prefixes)

    def _new(self, name: str, own: Names) -> str:
        found = own.find(name)
        return self._expand(name) if found is None else own[found]

    def _expand(self, name: str) -> str:
        prefix, colon, local = name.partition(":")
        return self.prefixes[prefix] + local if colon and prefix in self.prefixes else name

    def _iris(self, names: Iterable[str]) -> Names:
        full = {self._expand(name) for name in names if ":" in name}
        return Names(sorted(full), prefixes=self.prefixes)

    def shorten(self, name: str, arity: int) -> str:
        """The local name, if it means the same."""
        local, meant = local_name(name), self._readings(name, arity)
        return local if meant and self._readings(local, arity) == meant else name

    def define(self, signature: Signature, terms: Iterable[Term] = ()) -> None:
        """Note that a rule or an input supplies this predicate, and these constants."""
        self._defined.add(signature)
        self._introduced.update(terms)

    def check_predicate(self, atom: Atom) -> None:
        """Raise unless the graph has the resolved atom's predicate, or something defines it."""
        if not self._knows(*atom.signature):
            raise InputError(located(atom.position, self._unknown(*atom.signature)))

    def _knows(self, name: str, arity: int) -> bool:
        if (name, arity) in self._defined:
            return True
        if arity == 1:
            any_class = (self.type_name, 2) in self._defined and self._is_known(name)
            return name in self._schema.classes or any_class
        return arity == 2 and (name in self._relations or name in self._schema.properties)

    @cached_property
    def _relations(self) -> set[str]:
        return {*self._kg.relations, *self._kg.properties, self.type_name}

    def _unknown(self, name: str, arity: int) -> str:
        shown = self._prefixed(name)
        arities = {1, 2} | {other for _, other in self._defined}
        for other in sorted(arities - {arity}):
            if any(self._knows(full, other) for full in self._readings(name, other)):
                arguments = "1 argument" if other == 1 else f"{other} arguments"
                return f"{shown!r} takes {arguments}, not {arity}."
        known = [defined for defined, other in self._defined if other == arity]
        known += {1: self._schema.classes, 2: self._relations}.get(arity, ())
        advice = did_you_mean(local_name(name), sorted(map(local_name, known)))
        prefix, colon, local = name.partition(":")
        if colon and not local.startswith("//") and prefix not in self.prefixes:
            advice += f" The prefix '{prefix}:' is not declared: add '@prefix {prefix}: <...> .'"
        what = "a class" if arity == 1 else "a relation"
        return f"{shown!r} is not {what} of the graph or the head of a rule.{advice}"

    def _readings(self, name: str, arity: int) -> list[str]:
        try:
            return [self.predicate(name, arity)]
        except InputError:
            return []

    def _prefixed(self, name: str) -> str:
        fitting = (
            f"{prefix}:{name[len(namespace) :]}"
            for prefix, namespace in self.prefixes.items()
            if name.startswith(namespace)
        )
        return min(fitting, key=len, default=name)

    def _is_known(self, name: str) -> bool:
        introduced = name in self._introduced or (name, 1) in self._defined
        return introduced or self._kg.entities.exact(name) is not None

    def doubts(self, rule: Rule) -> list[str]:
        """A message for each name in the resolved body that no fact can hold."""
        return [
            located(part.position, self.unknown_entity(term))
            for part in rule.body
            if isinstance(part, Atom) or part.operator in ("=", "\\=")
            for term in part.terms
            if isinstance(term, str) and not self._is_known(term)
        ]

    def unknown_entity(self, name: str) -> str:
        return f"{name!r} is not an entity of the graph.{self._kg.entities.suggest(name)}"

    def lone_variables(self, rule: Rule) -> list[str]:
        """``lives(X, Paris)`` holds for any place at all, which is rarely what was meant."""
        parts = (*filter(None, [rule.head]), *rule.body)
        uses = Counter(t.name for part in parts for t in part.terms if isinstance(t, Variable))
        return [
            located(rule.position, f"{name} is a variable. For the entity, write '{name}'.")
            for name, count in uses.items()
            if count == 1 and len(name) > 2 and name in self._kg.entities
        ]
