"""From the names that rules are written with to the names that a graph has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import Names, local_name
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE, XSD
from graphattn.logic.binding.schema import Schema
from graphattn.logic.binding.terms import Terms
from graphattn.logic.language.safety import equalities, substitute
from graphattn.logic.language.syntax import (
    HIDDEN,
    Atom,
    Comparison,
    Condition,
    Rule,
    Signature,
    Term,
    Variable,
    located,
    variables_of,
)


class Scope:
    """A name means, in this order: a term of the graph, an IRI in the rules, or something new."""

    def __init__(
        self, kg: KnowledgeGraph, terms: Terms, rules: Sequence[Rule], prefixes: dict[str, str]
    ) -> None:
        self._kg = kg
        self._terms = terms
        self.schema = Schema(kg)
        self.type_name = self.schema.type_name
        self.prefixes = COMMON_PREFIXES | kg.prefixes | prefixes
        atoms = [atom for rule in rules for atom in rule.atoms()]
        self._own_predicates = self._iris(a.predicate for a in atoms if len(a.terms) != 1)
        self._own_entities = self._iris(
            [a.predicate for a in atoms if len(a.terms) == 1]
            + [term for atom in atoms for term in atom.terms if isinstance(term, str)]
        )
        self._resolved: dict[Signature, str] = {}

    def rule(self, rule: Rule) -> Rule:
        """The rule with full names, with no ``=``, and with ``type(X, c)`` as ``c(X)``."""
        body = self._with_constants(rule.body)
        same = equalities(body)
        head = rule.head and self.atom(substitute(rule.head, same))
        parts = (substitute(part, same) for part in body)
        return replace(
            rule, head=head, body=tuple(self.atom(p) if isinstance(p, Atom) else p for p in parts)
        )

    def witnesses(self, rule: Rule) -> list[Term]:
        """What stands for each variable of the body in ``self.rule(rule)``."""
        same = equalities(self._with_constants(rule.body))
        return [same.get(variable, variable) for variable in variables_of(*rule.body)]

    def _with_constants(self, body: Sequence[Condition]) -> list[Condition]:
        """A constant that is compared with a variable is read as if it stood in its place."""
        if all(isinstance(part, Atom) for part in body):
            return list(body)
        kinds: dict[Term, type | None] = {}
        for atom in (part for part in body if isinstance(part, Atom)):
            for name in self.readings(*atom.signature):
                places = zip(atom.terms, self.argument_kinds(name, len(atom.terms)), strict=True)
                kinds |= {t: kind for t, kind in places if kind and isinstance(t, Variable)}
        return [part if isinstance(part, Atom) else self._comparison(part, kinds) for part in body]

    def atom(self, atom: Atom) -> Atom:
        try:
            name = self.predicate(*atom.signature)
            holds = self.argument_kinds(name, len(atom.terms))
            terms = tuple(map(self.term, atom.terms, holds))
            if (name, len(terms)) == (self.type_name, 2) and isinstance(atom.terms[1], str):
                name, terms = self.predicate(atom.terms[1], 1), terms[:1]
        except InputError as error:
            raise InputError(located(atom.position, str(error))) from None
        return Atom(name, terms, negated=atom.negated, position=atom.position)

    def _comparison(self, part: Comparison, kinds: dict[Term, type | None]) -> Comparison:
        try:
            left = self.term(part.left, kinds.get(part.right))
            return replace(part, left=left, right=self.term(part.right, kinds.get(part.left)))
        except InputError as error:
            raise InputError(located(part.position, str(error))) from None

    def predicate(self, name: str, arity: int) -> str:
        if (name, arity) not in self._resolved:
            if str(name).startswith(HIDDEN):
                raise InputError(f"{name!r} cannot name a predicate: it begins with a NUL.")
            if arity == 1:
                found = self._entity(name, prefer=self.schema.classes.__contains__)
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
            if kind is str and term == Literal(term.text) and term.text in self._kg.entities:
                return self._entity(term.text)
            is_name = not term.language and self._kg.entities.exact(term.text) is not None
            term = term._replace(datatype=self._expand(term.datatype))
            if is_name and (kind is str or (kind is None and self._terms.find(term) is None)):
                return term.text
            return term
        if term in ("true", "false") and self._kg.entities.exact(term) is None:
            return Literal(term, XSD + "boolean")
        return Literal(term) if kind is Literal else self._entity(term)

    def argument_kinds(self, name: str, arity: int) -> list[type | None]:
        if arity != 2:
            return [str if arity == 1 and name in self.schema.classes else None] * arity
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
        return Names(sorted(self.schema.properties), prefixes=self.prefixes)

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
        local, meant = local_name(name), self.readings(name, arity)
        return local if meant and self.readings(local, arity) == meant else name

    def readings(self, name: str, arity: int) -> list[str]:
        """What a predicate's name means, or nothing if it is ambiguous."""
        try:
            return [self.predicate(name, arity)]
        except InputError:
            return []
