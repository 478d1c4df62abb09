"""What a graph says about its own classes and properties."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from graphattn.kg.graph import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.names import Names, local_name
from graphattn.kg.truths import MIN_TRUTH
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE, TYPE_NAMES, TYPE_WORD

_SCHEMA_PREFIXES = ("rdf", "rdfs", "owl")
_BETWEEN_CLASSES = ("rdfs:subClassOf", "owl:equivalentClass", "owl:disjointWith")
_BETWEEN_PROPERTIES = (
    *("rdfs:subPropertyOf", "owl:equivalentProperty"),
    *("owl:inverseOf", "owl:propertyDisjointWith"),
)
_PROPERTY_TO_CLASS = ("rdfs:domain", "rdfs:range")
# The words of axioms that nobody would use for anything else, so a table needs no prefix on them.
_UNMISTAKABLE = (
    *_BETWEEN_CLASSES,
    *_BETWEEN_PROPERTIES,
    *("owl:sameAs", "owl:differentFrom", "owl:propertyChainAxiom", "owl:hasKey", "owl:oneOf"),
    *("owl:onProperty", "owl:onClass", "owl:someValuesFrom", "owl:allValuesFrom"),
    *("owl:intersectionOf", "owl:unionOf", "owl:complementOf"),
)
_KINDS_OF_PROPERTY = (
    *("Transitive", "Symmetric", "Asymmetric", "Reflexive", "Irreflexive"),
    *("Functional", "InverseFunctional", "Object", "Datatype"),
)
# The terms of RDF, RDFS and OWL that state data, and the classes that hold individuals.
_DATA_RELATIONS = (TYPE_WORD, "rdf:value", "rdfs:seeAlso", "rdfs:member")
_OF_INDIVIDUALS = ("owl:NamedIndividual", "owl:Thing", "rdfs:Resource")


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
    """A graph's ontology, told from its data.

    ``pairs`` and what is built on it have every axiom, however weak, for the rules to weigh.
    ``types``, the class hierarchy and ``is_assertion`` count statements from ``min_truth`` up.
    """

    def __init__(self, kg: KnowledgeGraph, *, min_truth: float = MIN_TRUTH) -> None:
        self._kg, self._min_truth = kg, min_truth
        self._rows: dict[str, np.ndarray] = {}
        self._by_subject: dict[str, dict[int, list[int]]] = {}
        self.type_name = RDF_TYPE if kg.type_relation is None else kg.relations[kg.type_relation]
        self.type_relations = [i for i in map(kg.relations.exact, TYPE_NAMES) if i is not None]

    def relations(self, word: str) -> list[int]:
        """The ids of the relations that spell a term such as ``"rdfs:domain"``.

        A bare ``domain`` or ``range`` is an everyday word too. It is the term only if it is said
        of a property, or if the graph holds nothing but an ontology.
        """
        if word == TYPE_WORD:
            return self.type_relations
        ids = find_words(self._kg.relations, word)
        if word in _PROPERTY_TO_CLASS and ids and not schema_word(self._kg.relations[ids[0]]):
            return ids if self._describes_properties(ids[0]) else []
        return ids

    def _describes_properties(self, relation: int) -> bool:
        kg, triples = self._kg, self._kg.triple_array
        heads = self._names([triples[triples[:, 1] == relation, 0]])
        declared = self._names([self.pairs(word).ravel() for word in _BETWEEN_PROPERTIES])
        if heads & {*kg.relations, *kg.properties, *declared}:
            return True
        words = {word.partition(":")[2] for word in (*_UNMISTAKABLE, *_PROPERTY_TO_CLASS)}
        return all(
            name in words or name in TYPE_NAMES or schema_word(name) for name in kg.relations
        )

    def rows(self, word: str) -> np.ndarray:
        """The positions, among the graph's triples, of those whose relation is ``word``."""
        if word not in self._rows:
            ids, relations = self.relations(word), self._kg.triple_array[:, 1]
            self._rows[word] = np.flatnonzero(np.isin(relations, ids) if ids else [])
        return self._rows[word]

    def pairs(self, word: str) -> np.ndarray:
        """``[n, 2]`` entity ids: the heads and tails of ``rows(word)``."""
        return self._kg.triple_array[self.rows(word), ::2]

    @cached_property
    def types(self) -> np.ndarray:
        """``[n, 2]``: each instance with a class that it is said to be in."""
        return self._likely._types

    @cached_property
    def subclass_pairs(self) -> np.ndarray:
        """``[n, 2]``: each class with one directly above it. Equivalent classes go both ways."""
        same = self._likely.pairs("owl:equivalentClass")
        return np.concatenate([self._likely.pairs("rdfs:subClassOf"), same, same[:, ::-1]])

    def above(self, classes: np.ndarray) -> np.ndarray:
        """These classes and all their superclasses, sorted."""
        return _reachable(classes, self.subclass_pairs)

    def below(self, classes: np.ndarray) -> np.ndarray:
        """These classes and all their subclasses, sorted."""
        return _reachable(classes, self.subclass_pairs[:, ::-1])

    @cached_property
    def is_schema_relation(self) -> np.ndarray:
        """``[R]``: whether each relation is one that axioms are written with."""
        words = map(schema_word, self._kg.relations)
        found = np.array([word not in (None, *_DATA_RELATIONS) for word in words], bool)
        for word in (*_UNMISTAKABLE, *_PROPERTY_TO_CLASS):
            found[self.relations(word)] = True
        cells = [self.relations("rdf:first"), self.relations("rdf:rest")]
        if all(cells):
            found[np.concatenate(cells)] = True
        return found

    def is_axiom(self, triples: np.ndarray) -> np.ndarray:
        """Whether each of ``[n, 3]`` triples is an axiom, a part of one, or a declaration."""
        declares = self._is_type(triples) & np.isin(triples[:, 2], self._kinds)
        is_part = np.isin(triples[:, ::2], self._anonymous).any(axis=1)
        return self.is_schema_relation[triples[:, 1]] | declares | is_part

    def is_assertion(self, triples: np.ndarray) -> np.ndarray:
        """Whether each triple is data about an individual.

        A type's tail is a class. Any other tail may be a class or a property only under a relation
        that the data uses so.
        """
        is_term, takes_terms = self._likely._is_term, self._likely._takes_terms
        has_fitting_tail = np.where(
            is_term[triples[:, 2]], takes_terms[triples[:, 1]], ~self._is_type(triples)
        )
        return ~self.is_axiom(triples) & ~is_term[triples[:, 0]] & has_fitting_tail

    @cached_property
    def _likely(self) -> "Schema":
        return Schema(self._kg.likely(self._min_truth))

    def _is_type(self, triples: np.ndarray) -> np.ndarray:
        return np.isin(triples[:, 1], self.type_relations)

    @cached_property
    def _kinds(self) -> list[int]:
        """The classes of RDF, RDFS and OWL themselves that the graph names."""
        bare = {f"{kind}Property" for kind in _KINDS_OF_PROPERTY}
        names = enumerate(self._kg.entities if self.type_relations else ())
        return [i for i, name in names if name in bare or (":" in name and schema_word(name))]

    @cached_property
    def _is_term(self) -> np.ndarray:
        """``[N]``: whether each entity belongs to the ontology, and so is no individual."""
        entities, found = self._kg.entities, np.zeros(len(self._kg.entities), bool)
        named = self.classes | self.nested_classes | self.properties
        found[list(map(entities.index, named))] = True
        found[self._kinds] = found[self.pairs("rdf:rest").ravel()] = True
        kinds = [kind for kind in self._kinds if schema_word(entities[kind]) not in _OF_INDIVIDUALS]
        found[self._types[np.isin(self._types[:, 1], kinds), 0]] = True
        return found

    @cached_property
    def _anonymous(self) -> list[int]:
        """The blank nodes that restrictions, lists and other axioms are built from."""
        terms = np.flatnonzero(self._likely._is_term).tolist()
        return [term for term in terms if is_blank(self._kg.entities[term])]

    @cached_property
    def _takes_terms(self) -> np.ndarray:
        """``[R]``: whether each relation leads from some individual to a class or a property."""
        heads, relations, tails = self._kg.triple_array.T
        used = relations[self._is_term[tails] & ~self._is_term[heads]]
        return np.isin(np.arange(len(self._kg.relations)), [*np.unique(used), *self.type_relations])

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
        return self.pairs(TYPE_WORD)

    @cached_property
    def _lists(self) -> tuple[dict[int, int], dict[int, int]]:
        return dict(self.pairs("rdf:first").tolist()), dict(self.pairs("rdf:rest").tolist())


def _reachable(start: np.ndarray, steps: np.ndarray) -> np.ndarray:
    found = np.unique(start)
    while len(more := np.union1d(found, steps[np.isin(steps[:, 0], found), 1])) > len(found):
        found = more
    return found
