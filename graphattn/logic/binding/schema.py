"""What a graph says about its own classes and properties."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.names import Names, local_name
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE, TYPE_NAMES

_SCHEMA_PREFIXES = ("rdf", "rdfs", "owl")
_BETWEEN_CLASSES = ("rdfs:subClassOf", "owl:equivalentClass", "owl:disjointWith")
_BETWEEN_PROPERTIES = (
    *("rdfs:subPropertyOf", "owl:equivalentProperty"),
    *("owl:inverseOf", "owl:propertyDisjointWith"),
)
_PROPERTY_TO_CLASS = ("rdfs:domain", "rdfs:range")
_NO_PAIRS = np.empty((0, 2), np.int64)


def schema_word(name: str) -> str | None:
    """``"owl:inverseOf"`` for any spelling of that term; None outside RDF, RDFS and OWL."""
    name = name.removeprefix("<").removesuffix(">")
    for prefix in _SCHEMA_PREFIXES:
        for start in (COMMON_PREFIXES[prefix], f"{prefix}:"):
            if name.startswith(start):
                return f"{prefix}:{name[len(start) :]}"
    return None


def find_words(names: Names, word: str) -> list[int]:
    """The ids of a term like ``"rdfs:domain"``, which a table may also call just ``domain``."""
    prefix, _, local = word.partition(":")
    iri = COMMON_PREFIXES[prefix] + local
    ids = [found for found in map(names.exact, (iri, f"<{iri}>", word)) if found is not None]
    return ids if ids or (bare := names.exact(local)) is None else [bare]


def find_word(names: Names, word: str) -> int | None:
    return next(iter(find_words(names, word)), None)


class Schema:
    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg = kg
        self._pairs: dict[str, np.ndarray] = {}
        self._by_subject: dict[str, dict[int, list[int]]] = {}
        self.type_name = RDF_TYPE if kg.type_relation is None else kg.relations[kg.type_relation]
        self.type_relations = [i for i in map(kg.relations.exact, TYPE_NAMES) if i is not None]

    def pairs(self, word: str) -> np.ndarray:
        """``[n, 2]`` entity ids: the heads and tails of a relation such as ``"rdfs:domain"``."""
        if word not in self._pairs:
            triples = self._kg.triple_array
            ids = (
                self.type_relations if word == "rdf:type" else find_words(self._kg.relations, word)
            )
            self._pairs[word] = triples[np.isin(triples[:, 1], ids), ::2] if ids else _NO_PAIRS
        return self._pairs[word]

    def values(self, word: str) -> list[tuple[int, Literal]]:
        """Like ``pairs``, for the statements whose tail is a literal."""
        rows, ids = self._kg.attribute_array, find_words(self._kg.properties, word)
        found = rows[np.isin(rows[:, 1], ids), ::2].tolist() if ids else []
        return [(subject, self._kg.literals[literal]) for subject, literal in found]

    def of(self, subject: int, word: str) -> list[int]:
        """The tails of ``pairs(word)`` that have this head."""
        if word not in self._by_subject:
            tails = self._by_subject[word] = {}
            for head, tail in self.pairs(word).tolist():
                tails.setdefault(head, []).append(tail)
        return list(self._by_subject[word].get(subject, ()))

    def instances(self, word: str) -> list[int]:
        """The entities whose type is, say, ``"owl:TransitiveProperty"``."""
        # Without types, spare building the index of all names.
        wanted = find_words(self._kg.entities, word) if len(self._types) else []
        return self._types[np.isin(self._types[:, 1], wanted), 0].tolist() if wanted else []

    def members(self, cell: int) -> list[int] | None:
        """The items of the RDF list that starts at ``cell``, or None when it is broken."""
        first, rest = self._lists
        end = find_word(self._kg.entities, "rdf:nil")
        items: list[int] = []
        while cell != end:
            if cell not in first or cell not in rest or len(items) == len(first):
                return None
            items.append(first[cell])
            cell = rest[cell]
        return items

    @cached_property
    def classes(self) -> set[str]:
        """What is used or declared as a class."""
        columns = [self.pairs(word).ravel() for word in _BETWEEN_CLASSES]
        columns += [self.pairs(word)[:, 1] for word in _PROPERTY_TO_CLASS]
        columns += self._listed(self._lists_of("owl:AllDisjointClasses"))
        return self._names([self._types[:, 1], *columns, *self._declared("Class")])

    @cached_property
    def nested_classes(self) -> set[str]:
        """The class expressions, and the classes that stand inside them."""
        words = ("owl:someValuesFrom", "owl:allValuesFrom", "owl:onClass", "owl:complementOf")
        columns = [self.pairs(word).ravel() for word in words]
        columns += [
            self.pairs(word)[:, 0] for word in ("owl:onProperty", "owl:oneOf", "owl:hasKey")
        ]
        for word in ("owl:intersectionOf", "owl:unionOf"):
            columns += [self.pairs(word)[:, 0], *self._listed(self.pairs(word)[:, 1].tolist())]
        return self._names(columns)

    @cached_property
    def properties(self) -> set[str]:
        """What is declared as a property, with triples or without."""
        columns = [self.pairs(word).ravel() for word in _BETWEEN_PROPERTIES]
        columns += [self.pairs(w)[:, 0] for w in (*_PROPERTY_TO_CLASS, "owl:propertyChainAxiom")]
        columns += self._listed(self._lists_of("owl:AllDisjointProperties"))
        columns += [self.pairs(word)[:, 1] for word in ("owl:onProperty", "owl:assertionProperty")]
        for word in ("owl:propertyChainAxiom", "owl:hasKey"):
            columns += self._listed(self.pairs(word)[:, 1].tolist())
        return self._names([*columns, *self._declared("Property")])

    def _lists_of(self, kind: str) -> list[int]:
        return [cell for axiom in self.instances(kind) for cell in self.of(axiom, "owl:members")]

    def _listed(self, lists: list[int]) -> list[np.ndarray]:
        return [np.array(self.members(cell) or [], np.int64) for cell in lists]

    def _declared(self, ending: str) -> Iterator[np.ndarray]:
        for kind in np.unique(self._types[:, 1]).tolist():
            name = self._kg.entities[kind]
            if schema_word(name) and local_name(name).removesuffix(">").endswith(ending):
                yield self._types[self._types[:, 1] == kind, 0]

    def _names(self, columns: list[np.ndarray]) -> set[str]:
        return {self._kg.entities[i] for i in np.unique(np.concatenate(columns)).tolist()}

    @cached_property
    def _types(self) -> np.ndarray:
        return self.pairs("rdf:type")

    @cached_property
    def _lists(self) -> tuple[dict[int, int], dict[int, int]]:
        return dict(self.pairs("rdf:first").tolist()), dict(self.pairs("rdf:rest").tolist())
