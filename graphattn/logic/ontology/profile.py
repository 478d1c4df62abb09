"""The axioms that lie outside OWL 2 RL, so that rules draw only some of their conclusions."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.schema import Schema, schema_word
from graphattn.kg.vocabulary import XSD
from graphattn.logic.ontology.axioms import KINDS
from graphattn.logic.values.reading import DATATYPES, read

_SUB, _SUPER = "sub", "super"  # The side of a subclass axiom on which a class stands.
_NOWHERE = (
    *("owl:minCardinality", "owl:cardinality", "owl:minQualifiedCardinality"),
    *("owl:qualifiedCardinality", "owl:hasSelf", "owl:onDatatype", "owl:datatypeComplementOf"),
)
_AT_MOST = ("owl:maxCardinality", "owl:maxQualifiedCardinality")
_NOT_ALLOWED = {
    _SUB: ("owl:allValuesFrom", "owl:complementOf", *_AT_MOST, *_NOWHERE),
    _SUPER: ("owl:someValuesFrom", "owl:unionOf", "owl:oneOf", *_NOWHERE),
}
# The sides of an axiom's subject and of its object.
_SIDES: dict[str, tuple[tuple[str, ...], tuple[str, ...]]] = {
    "rdfs:subClassOf": ((_SUB,), (_SUPER,)),
    "owl:equivalentClass": ((_SUB, _SUPER), (_SUB, _SUPER)),
    "owl:disjointWith": ((_SUB,), (_SUB,)),
    "owl:hasKey": ((_SUB,), ()),
    "rdfs:domain": ((), (_SUPER,)),
    "rdfs:range": ((), (_SUPER,)),
}
# OWL's words that are translated, or that only declare, annotate or belong to another axiom.
_ACCOUNTED_FOR = {word for words in KINDS.values() for word in words} | {
    f"owl:{word}"
    for words in (
        "members distinctMembers differentFrom onProperty onClass onDataRange Class Restriction",
        "Thing Nothing Axiom ObjectProperty DatatypeProperty AnnotationProperty OntologyProperty",
        "NamedIndividual Ontology Annotation DeprecatedClass DeprecatedProperty DataRange",
        "NegativePropertyAssertion assertionProperty targetIndividual targetValue deprecated",
        "versionIRI versionInfo priorVersion backwardCompatibleWith incompatibleWith",
    )
    for word in words.split()
}
_SHACL = re.compile(r"(<?http://www\.w3\.org/ns/shacl#|sh:)")


def outside_the_profile(kg: KnowledgeGraph, schema: Schema) -> Counter[str]:
    """How many axioms there are of each kind, such as ``rdfs:subClassOf with owl:unionOf``."""
    return Counter([*_Expressions(kg, schema).misplaced(), *_other_axioms(kg, schema)])


class _Expressions:
    def __init__(self, kg: KnowledgeGraph, schema: Schema) -> None:
        self._kg = kg
        self._schema = schema
        self._words: dict[int, list[str]] = {}
        self._over_one: set[int] = set()
        for word in dict.fromkeys(
            (*_NOT_ALLOWED[_SUB], *_NOT_ALLOWED[_SUPER], "owl:intersectionOf")
        ):
            named = [(node, kg.entities[value]) for node, value in schema.pairs(word).tolist()]
            for node, value in (*named, *schema.values(word)):
                self._words.setdefault(node, []).append(word)
                if word in _AT_MOST and read(value) not in (0, 1):
                    self._over_one.add(node)

    def misplaced(self) -> Iterator[str]:
        schema = self._schema
        declared = set(schema.instances("rdfs:Datatype")) - {*self._words}
        for kind in schema.pairs("rdfs:range")[:, 1].tolist():
            is_datatype = self._kg.entities[kind].startswith(XSD) or kind in declared
            is_defined = self._kg.entities[kind] in DATATYPES or schema.of(
                kind, "owl:equivalentClass"
            )
            if is_datatype and not is_defined:
                yield "rdfs:range with an unknown datatype"
        if not self._words:
            return
        for axiom, sides in _SIDES.items():
            for pair in schema.pairs(axiom).tolist():
                places = [(n, side) for n, each in zip(pair, sides, strict=True) for side in each]
                yield from self._first(
                    axiom, [place for place in places if self._is_blank(place[0])]
                )
        kinds = schema.pairs("rdf:type")[:, 1]
        for kind in filter(self._is_blank, kinds[np.isin(kinds, list(self._words))].tolist()):
            yield from self._first("rdf:type", [(kind, _SUPER)])
        for group in schema.instances("owl:AllDisjointClasses"):
            members = filter(self._is_blank, self._listed(group, "owl:members"))
            yield from self._first("owl:AllDisjointClasses", [(node, _SUB) for node in members])
        for node in (node for node in self._words if not self._is_blank(node)):
            yield from self._first("owl:equivalentClass", [(node, _SUB), (node, _SUPER)])

    def _first(self, axiom: str, places: list[tuple[int, str]]) -> Iterator[str]:
        """The first expression, at any depth, that stands on a side where it may not."""
        of, seen = self._schema.of, set(places)
        while places:
            node, side = places.pop()
            for word in self._words.get(node, ()):
                if word in _NOT_ALLOWED[side] or (word in _AT_MOST and node in self._over_one):
                    yield f"{axiom} with {word}"
                    return
            same = of(node, "owl:someValuesFrom") + of(node, "owl:allValuesFrom")
            same += self._listed(node, "owl:intersectionOf") + self._listed(node, "owl:unionOf")
            below = of(node, "owl:complementOf") + of(node, "owl:onClass")
            for place in (*((n, side) for n in same), *((n, _SUB) for n in below)):
                if self._is_blank(place[0]) and place not in seen:
                    seen.add(place)
                    places.append(place)

    def _listed(self, node: int, word: str) -> list[int]:
        schema = self._schema
        return [item for cell in schema.of(node, word) for item in schema.members(cell) or ()]

    def _is_blank(self, entity: int) -> bool:
        return self._kg.entities[entity].startswith("_:")


def _other_axioms(kg: KnowledgeGraph, schema: Schema) -> Iterator[str]:
    """What is said of a blank node is part of an axiom that has been counted already."""
    given = {*schema.instances("owl:Ontology"), *schema.pairs("owl:versionIRI")[:, 1].tolist()}
    for word in filter(_is_other, set(map(schema_word, kg.relations))):
        for subject, value in schema.pairs(str(word)).tolist():
            if not (value in given if word == "owl:imports" else is_blank(kg.entities[subject])):
                yield _shown(word)
    kinds, counts = np.unique(schema.pairs("rdf:type")[:, 1], return_counts=True)
    for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True):
        if _is_other(word := schema_word(kg.entities[kind])):
            yield from [_shown(word)] * count
    # A shape is whatever SHACL's words are said of, unless it is a blank part of another shape.
    words = [i for i, name in enumerate(kg.relations) if _SHACL.match(name)]
    heads, _, tails = kg.triple_array[np.isin(kg.triple_array[:, 1], words)].T
    parts = np.append(tails, schema.pairs("rdf:first")[:, 1])
    shapes = {*heads.tolist()} - {part for part in parts.tolist() if is_blank(kg.entities[part])}
    yield from ["SHACL shape"] * len(shapes)


def _is_other(word: str | None) -> bool:
    return word is not None and word.startswith("owl:") and word not in {*_ACCOUNTED_FOR, *_NOWHERE}


def _shown(word: str | None) -> str:
    """It is the file's text, and goes into a comment in the rules and to the terminal."""
    return repr(word)[1:-1]
