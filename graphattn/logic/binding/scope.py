"""From the names that rules are written with to the names that a graph has."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import Names, local_name
from graphattn.kg.schema import Schema
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE, TYPE_NAMES, XSD
from graphattn.logic.binding.terms import Terms
from graphattn.logic.language.bodies import Body, Part, equalities, map_atoms, map_terms, substitute
from graphattn.logic.language.rule import Rule
from graphattn.logic.language.safety import bound_by, is_ready
from graphattn.logic.language.syntax import (
    HIDDEN,
    RDF,
    STATEMENT,
    Aggregate,
    Atom,
    Call,
    Comparison,
    Condition,
    Signature,
    Term,
    Variable,
    located,
)
from graphattn.logic.values.arithmetic import CONSTANTS
from graphattn.logic.values.builtins import BUILTINS


class Scope:
    """A name means, in this order: a term of the graph, an IRI in the rules, or something new.

    ``supplied`` are the predicates that exist although neither the graph nor a head has them.
    """

    def __init__(
        self,
        kg: KnowledgeGraph,
        terms: Terms,
        rules: Sequence[Rule],
        prefixes: dict[str, str],
        supplied: Iterable[Signature] = (),
    ) -> None:
        self._kg = kg
        self._terms = terms
        self.schema = Schema(kg)
        self.type_name = self.schema.type_name
        self.prefixes = COMMON_PREFIXES | kg.prefixes | prefixes
        self._defined = {*supplied, *(rule.head.signature for rule in rules if rule.head)}
        atoms = [atom for rule in rules for atom in rule.atoms()]
        self._own_predicates = self._iris(a.predicate for a in atoms if len(a.terms) != 1)
        self._own_entities = self._iris(
            [a.predicate for a in atoms if len(a.terms) == 1]
            + [term for atom in atoms for term in atom.terms if isinstance(term, str)]
        )
        self._resolved: dict[Signature, str] = {}
        self._is_builtin: dict[Signature, bool] = {}
        # With rdf/3 a variable can hold a relation, so a constant may be meant as one.
        self.relations_are_terms = any(a.signature == RDF for a in atoms)

    def resolve(
        self, head: Atom | None, body: Body, given: Sequence[Variable], *, is_goal: bool = False
    ) -> tuple[Atom | None, Body, dict[Term, Term]]:
        """A rule without ``;`` in full names, and what has replaced its variables.

        ``type(X, c)`` becomes ``c(X)``, and ``rdf(X, p, Y)`` becomes ``p(X, Y)``. Each ``=`` is
        carried out, except in an aggregate's goal. The variables ``given`` have values already.
        """
        body = self._with_constants(self._with_calls(body, given))
        same = {} if is_goal else equalities(body)
        parts = (substitute(part, same) for part in body)
        body = tuple(self.atom(part) if type(part) is Atom else part for part in parts)
        return head and self.atom(substitute(head, same)), body, same

    def with_sure_calls(self, body: Body) -> Body:
        """With the built-ins that cannot be meant as a class or relation that the graph lacks."""
        most = 2 if len(self._kg.entities) else 0
        return map_atoms(body, lambda atom: self._call(atom) if len(atom.terms) > most else atom)

    def _with_calls(self, body: Body, given: Sequence[Variable]) -> Body:
        """An atom whose built-in could never run is taken for a relation that the graph lacks."""
        calls = tuple(self._call(part) if isinstance(part, Atom) else part for part in body)
        if not any(isinstance(part, Call) for part in calls):
            return body
        bound = bound_by(calls, given)
        return tuple(
            new if is_ready(new, bound) else old for new, old in zip(calls, body, strict=True)
        )

    def _call(self, atom: Atom) -> Atom:
        signature = atom.signature
        if signature not in BUILTINS:
            return atom
        if signature not in self._is_builtin:
            self._is_builtin[signature] = not self._exists(*signature)
        if not self._is_builtin[signature]:
            return atom
        call = Call(
            atom.predicate,
            atom.terms,
            negated=atom.negated,
            position=atom.position,
            modes=BUILTINS[signature].modes,
        )
        if signature in (("local_name", 2), ("atom", 1)):
            return replace(call, terms=(self.term(atom.terms[0]), *atom.terms[1:]))
        return map_terms(call, self._as_written)

    def _exists(self, name: str, arity: int) -> bool:
        if not (meant := self.readings(name, arity)):
            return True  # In several senses, which is reported later.
        if any(n == arity and self.readings(other, n) == meant for other, n in self._defined):
            return True
        if arity == 1:
            return meant[0] in self.schema.classes
        return arity == 2 and self._relation(name) is not None

    def _as_written(self, term: Term) -> Term:
        """For text and arithmetic, where ``'Ann'`` is three letters and ``7`` a number."""
        if isinstance(term, Literal):
            return term._replace(datatype=self._expand(term.datatype))
        return self._expand(term) if isinstance(term, str) else term

    def _with_constants(self, body: Body) -> Body:
        """A constant that is compared with a variable is read as if it stood in its place."""
        if all(isinstance(part, Atom) for part in body):
            return body
        kinds: dict[Term, type | None] = {}
        for atom in (part for part in body if type(part) is Atom):
            for name in self.readings(*atom.signature):
                places = zip(atom.terms, self.argument_kinds(name, len(atom.terms)), strict=True)
                kinds |= {t: kind for t, kind in places if kind and isinstance(t, Variable)}
        for part in body:  # What a built-in or `is` makes is mostly a value, not a table's name.
            if isinstance(part, Call | Aggregate) or (
                isinstance(part, Comparison) and part.computes
            ):
                made = part.terms[:1] if isinstance(part, Comparison) else part.terms[-1:]
                kinds = dict.fromkeys(made, Call) | kinds
        return tuple(self._constants(part, kinds) for part in body)

    def _constants(self, part: Part, kinds: dict[Term, type | None]) -> Condition:
        if isinstance(part, Aggregate):
            return replace(part, result=self.term(part.result, Call))
        if not isinstance(part, Comparison):
            return part
        if part.computes:
            return map_terms(part, lambda term: CONSTANTS.get(term) or self._as_written(term))
        try:
            left, right = part.terms
            left, right = self.term(left, kinds.get(right)), self.term(right, kinds.get(left))
        except InputError as error:
            raise InputError(located(part.position, str(error))) from None
        return replace(part, left=left, right=right)

    def atom(self, atom: Atom) -> Atom:
        name, terms = atom.predicate, atom.terms
        try:
            if atom.signature == RDF and isinstance(terms[1], str):
                name, terms = terms[1], terms[::2]
            name = STATEMENT[0] if (name, len(terms)) == RDF else self.predicate(name, len(terms))
            if (name, len(terms)) == (self.type_name, 2) and isinstance(terms[1], str):
                name, terms = self.predicate(terms[1], 1), terms[:1]
            if not all(isinstance(term, Variable) for term in terms):
                terms = tuple(map(self.term, terms, self.argument_kinds(name, len(terms))))
        except InputError as error:
            raise InputError(located(atom.position, str(error))) from None
        if (name, terms) == (atom.predicate, atom.terms):
            return atom
        return Atom(name, terms, negated=atom.negated, position=atom.position)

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
        """``kind`` is ``str`` where the graph has only names, ``Literal`` where only values.

        It is ``Call`` for what is computed.
        """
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
        if entities.exact(name) is not None:
            return str(name)
        preferred = [entities[i] for i in entities.matches(name) if prefer(entities[i])]
        if len(preferred) == 1:
            return preferred[0]
        found = entities.find(name)
        if found is None and self.relations_are_terms:
            if (relation := self._relation(name)) is not None:
                return relation
            if (own := self._own_predicates.find(name)) is not None:
                return self._own_predicates[own]
        return self._new(name, self._own_entities) if found is None else entities[found]

    def _relation(self, name: str) -> str | None:
        """One that has statements, else one that is declared, else one that has only a label."""
        kg = self._kg
        if self._expand(name) == RDF_TYPE:
            return self.type_name
        used = {names[i] for names in (kg.relations, kg.properties) for i in names.matches(name)}
        used = {self.type_name if each in TYPE_NAMES else each for each in used}
        if not used and (self.schema.properties or len(kg.attribute_array)):
            fitting = kg.entities.matches(name)
            used = {kg.entities[i] for i in fitting} & self.schema.properties
            if not used:
                unused = (i for i in fitting if i not in kg.triple_array[:, ::2])
                used = {kg.entities[i] for i in unused if kg.entities.label(i) == name}
        if len(used) > 1:
            listed = ", ".join(map(repr, sorted(used)[:5]))
            raise InputError(f"{name!r} is ambiguous: it fits {listed}. Use one of these.")
        return used.pop() if used else None

    def _new(self, name: str, own: Names) -> str:
        found = own.find(name)
        return self._expand(name) if found is None else own[found]

    def _expand(self, name: str) -> str:
        prefix, colon, local = name.partition(":")
        return self.prefixes[prefix] + local if colon and prefix in self.prefixes else name

    def _iris(self, names: Iterable[str]) -> Names:
        full = {self._expand(name) for name in set(names) if ":" in name}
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
