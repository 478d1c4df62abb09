"""What a graph says about its own classes and properties."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names, local_name
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE

_SCHEMA_PREFIXES = ("rdf", "rdfs", "owl")
_BETWEEN_CLASSES = ("rdfs:subClassOf", "owl:equivalentClass", "owl:disjointWith")
_BETWEEN_PROPERTIES = (
    *("rdfs:subPropertyOf", "owl:equivalentProperty"),
    *("owl:inverseOf", "owl:propertyDisjointWith"),
)
_PROPERTY_TO_CLASS = ("rdfs:domain", "rdfs:range")


def schema_word(name: str) -> str | None:
    """``"owl:inverseOf"`` for any spelling of that term; None outside RDF, RDFS and OWL."""
    name = name.removeprefix("<").removesuffix(">")
    for prefix in _SCHEMA_PREFIXES:
        for start in (COMMON_PREFIXES[prefix], f"{prefix}:"):
            if name.startswith(start):
                return f"{prefix}:{name[len(start) :]}"
    return None


def find_word(names: Names, word: str) -> int | None:
    """The id of a term like ``"rdfs:domain"``, which a table may also call just ``domain``."""
    prefix, _, local = word.partition(":")
    iri = COMMON_PREFIXES[prefix] + local
    ids = map(names.exact, (iri, f"<{iri}>", word, local))
    return next((found for found in ids if found is not None), None)


class Schema:
    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg = kg
        self.type_name = RDF_TYPE if kg.type_relation is None else kg.relations[kg.type_relation]

    def pairs(self, word: str) -> np.ndarray:
        """``[n, 2]`` entity ids: the heads and tails of a relation such as ``"rdfs:domain"``."""
        kg = self._kg
        relation = kg.type_relation if word == "rdf:type" else find_word(kg.relations, word)
        if relation is None:
            return np.empty((0, 2), np.int64)
        return kg.triple_array[kg.triple_array[:, 1] == relation][:, ::2]

    def instances(self, word: str) -> list[int]:
        """The entities whose type is, say, ``"owl:TransitiveProperty"``."""
        # Without types, spare building the index of all names.
        wanted = find_word(self._kg.entities, word) if len(self._types) else None
        return [] if wanted is None else self._types[self._types[:, 1] == wanted, 0].tolist()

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
    def properties(self) -> set[str]:
        """What is declared as a property, with triples or without."""
        columns = [self.pairs(word).ravel() for word in _BETWEEN_PROPERTIES]
        columns += [self.pairs(w)[:, 0] for w in (*_PROPERTY_TO_CLASS, "owl:propertyChainAxiom")]
        columns += self._listed(self._lists_of("owl:AllDisjointProperties"))
        columns += self._listed(self.pairs("owl:propertyChainAxiom")[:, 1].tolist())
        return self._names([*columns, *self._declared("Property")])

    @cached_property
    def member_lists(self) -> dict[int, int]:
        """The first cell of the list that each axiom has as its ``owl:members``."""
        return dict(self.pairs("owl:members").tolist())

    def _lists_of(self, kind: str) -> list[int]:
        return [self.member_lists[a] for a in self.instances(kind) if a in self.member_lists]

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
