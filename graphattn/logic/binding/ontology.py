"""RDFS and OWL axioms as rules, after the OWL 2 RL rule tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import combinations, pairwise

import numpy as np

from graphattn.errors import InputError, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.vocabulary import COMMON_PREFIXES, XSD
from graphattn.logic.binding.schema import Schema, find_word, schema_word
from graphattn.logic.language.syntax import ANY, MAX_BODY, Atom, Comparison, Rule, Variable

X, Y, Z = map(Variable, "XYZ")

_DATATYPES = {"rdfs:Literal", "rdf:langString", "rdf:PlainLiteral", "rdf:XMLLiteral", "rdf:HTML"}
# OWL's words that are translated, or that only declare, annotate or belong to another axiom.
_ACCOUNTED_FOR = {
    f"owl:{word}"
    for word in (
        *("equivalentClass", "equivalentProperty", "inverseOf", "propertyChainAxiom", "members"),
        *("disjointWith", "propertyDisjointWith", "AllDisjointClasses", "AllDisjointProperties"),
        *("SymmetricProperty", "TransitiveProperty", "Class", "Restriction", "Thing", "Axiom"),
        *("ObjectProperty", "DatatypeProperty", "AnnotationProperty", "OntologyProperty"),
        *("NamedIndividual", "Ontology", "Annotation", "DeprecatedClass", "DeprecatedProperty"),
        *(
            "versionIRI",
            "versionInfo",
            "priorVersion",
            "backwardCompatibleWith",
            "incompatibleWith",
        ),
    )
}


class _Untranslatable(Exception):
    """Says what an axiom holds that no rule can express."""


class Translation:
    """``rules()`` gives the rules, and counts in ``left_out`` the axioms that got none."""

    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg = kg
        self._schema = Schema(kg)
        self.left_out: Counter[str] = Counter()

    def rules(self, axioms: Iterable[str] | None) -> list[Rule]:
        # For each kind of axiom: the words that state it, and what one statement becomes.
        kinds: dict[str, dict[str, Callable[..., Iterator[Rule]]]] = {
            "subclass": {"rdfs:subClassOf": self._subclass},
            "subproperty": {"rdfs:subPropertyOf": self._subproperty},
            "domain": {"rdfs:domain": self._domain},
            "range": {"rdfs:range": self._range},
            "inverse": {"owl:inverseOf": self._inverse},
            "symmetric": {"owl:SymmetricProperty": self._symmetric},
            "transitive": {"owl:TransitiveProperty": self._transitive},
            "equivalent-class": {"owl:equivalentClass": self._equivalent_classes},
            "equivalent-property": {"owl:equivalentProperty": self._equivalent_properties},
            "chain": {"owl:propertyChainAxiom": self._chain},
            "disjoint": {
                "owl:disjointWith": self._disjoint_classes,
                "owl:propertyDisjointWith": self._disjoint_properties,
                "owl:AllDisjointClasses": self._all_disjoint_classes,
                "owl:AllDisjointProperties": self._all_disjoint_properties,
            },
        }
        chosen = _chosen(axioms, list(kinds))
        rules = []
        for kind in chosen:
            for word, translate in kinds[kind].items():
                for statement in self._statements(word):
                    try:
                        rules += list(translate(*statement))
                    except _Untranslatable as reason:
                        self.left_out[f"{word} with {reason}"] += 1
        rules += self._hierarchy(chosen, "class", "rdfs:subClassOf", "owl:equivalentClass")
        rules += self._hierarchy(chosen, "property", "rdfs:subPropertyOf", "owl:equivalentProperty")
        self._count_other_axioms()
        return [rule for rule in dict.fromkeys(rules) if (rule.head,) != rule.body]

    def _statements(self, word: str) -> list[list[int]]:
        if word.partition(":")[2][0].isupper():
            return [[instance] for instance in self._schema.instances(word)]
        return self._schema.pairs(word).tolist()

    def _subclass(self, narrow: int, wide: int) -> Iterator[Rule]:
        yield Rule(self._member(wide), (self._member(narrow),))

    def _equivalent_classes(self, one: int, other: int) -> Iterator[Rule]:
        yield from (*self._subclass(one, other), *self._subclass(other, one))

    def _subproperty(self, narrow: int, wide: int) -> Iterator[Rule]:
        yield Rule(self._edge(wide, X, Y), (self._edge(narrow, X, Y),))

    def _equivalent_properties(self, one: int, other: int) -> Iterator[Rule]:
        yield from (*self._subproperty(one, other), *self._subproperty(other, one))

    def _domain(self, relation: int, kind: int) -> Iterator[Rule]:
        yield Rule(self._member(kind), (self._edge(relation, X, ANY),))

    def _range(self, relation: int, kind: int) -> Iterator[Rule]:
        name = self._kg.entities[kind]
        is_datatype = name.startswith((XSD, "xsd:")) or schema_word(name) in _DATATYPES
        if is_datatype or relation in self._datatype_properties:
            raise _Untranslatable("a datatype")
        yield Rule(self._member(kind), (self._edge(relation, ANY, X),))

    def _inverse(self, one: int, other: int) -> Iterator[Rule]:
        if not self._is_blank(one):  # Else it only spells a property inside another axiom.
            yield Rule(self._edge(one, X, Y), (self._edge(other, Y, X),))
            yield Rule(self._edge(other, X, Y), (self._edge(one, Y, X),))

    def _symmetric(self, relation: int) -> Iterator[Rule]:
        yield Rule(self._edge(relation, X, Y), (self._edge(relation, Y, X),))

    def _transitive(self, relation: int) -> Iterator[Rule]:
        yield Rule(
            self._edge(relation, X, Z), (self._edge(relation, X, Y), self._edge(relation, Y, Z))
        )

    def _chain(self, relation: int, steps: int) -> Iterator[Rule]:
        links = self._items(steps)
        if len(links) > MAX_BODY:
            raise _Untranslatable(f"over {MAX_BODY} links")
        stops = [X, *(Variable(f"Y{i}") for i in range(1, len(links))), Z]
        body = (self._edge(link, *ends) for link, ends in zip(links, pairwise(stops), strict=True))
        yield Rule(self._edge(relation, X, Z), tuple(body))

    def _disjoint_classes(self, *classes: int) -> Iterator[Rule]:
        for pair in combinations(sorted(classes), 2):
            yield Rule(None, tuple(map(self._member, pair)))

    def _disjoint_properties(self, *relations: int) -> Iterator[Rule]:
        for pair in combinations(sorted(relations), 2):
            yield Rule(None, tuple(self._edge(relation, X, Y) for relation in pair))

    def _all_disjoint_classes(self, axiom: int) -> Iterator[Rule]:
        return self._disjoint_classes(*self._items(self._schema.member_lists.get(axiom)))

    def _all_disjoint_properties(self, axiom: int) -> Iterator[Rule]:
        return self._disjoint_properties(*self._items(self._schema.member_lists.get(axiom)))

    def _hierarchy(self, chosen: list[str], of: str, below: str, equal: str) -> Iterator[Rule]:
        """Rules that close the hierarchy itself: what is below what."""
        relations = self._kg.relations
        found, same = find_word(relations, below), find_word(relations, equal)
        name = (
            below.replace("rdfs:", COMMON_PREFIXES["rdfs"]) if found is None else relations[found]
        )
        if same is not None and f"equivalent-{of}" in chosen:
            found = same
            yield Rule(Atom(name, (X, Y)), (Atom(relations[same], (X, Y)),))
            yield Rule(Atom(name, (X, Y)), (Atom(relations[same], (Y, X)),))
        if found is not None and f"sub{of}" in chosen:
            steps = (Atom(name, (X, Y)), Atom(name, (Y, Z)), Comparison(X, "\\=", Z))
            yield Rule(Atom(name, (X, Z)), steps)

    def _member(self, kind: int) -> Atom:
        if self._is_blank(kind):
            raise _Untranslatable("an anonymous class")
        return Atom(self._kg.entities[kind], (X,))

    def _edge(self, relation: int, head: Variable, tail: Variable) -> Atom:
        if self._is_blank(relation) and relation in self._inverses:
            relation, head, tail = self._inverses[relation], tail, head
        if self._is_blank(relation):
            raise _Untranslatable("an anonymous property")
        return Atom(self._kg.entities[relation], (head, tail))

    def _items(self, cell: int | None) -> list[int]:
        items = None if cell is None else self._schema.members(cell)
        if not items:
            raise _Untranslatable("an empty or broken list")
        return items

    def _is_blank(self, entity: int) -> bool:
        return self._kg.entities[entity].startswith("_:")

    @cached_property
    def _inverses(self) -> dict[int, int]:
        return dict(self._schema.pairs("owl:inverseOf").tolist())

    @cached_property
    def _datatype_properties(self) -> set[int]:
        return set(self._schema.instances("owl:DatatypeProperty"))

    def _count_other_axioms(self) -> None:
        """What is said of a blank node is part of an axiom that has been counted already."""
        for word in filter(_is_other_axiom, map(schema_word, self._kg.relations)):
            subjects = self._schema.pairs(str(word))[:, 0].tolist()
            self.left_out += Counter({_shown(word): sum(not self._is_blank(s) for s in subjects)})
        kinds, counts = np.unique(self._schema.pairs("rdf:type")[:, 1], return_counts=True)
        for kind, count in zip(kinds.tolist(), counts.tolist(), strict=True):
            if _is_other_axiom(word := schema_word(self._kg.entities[kind])):
                self.left_out[_shown(word)] += count


def _is_other_axiom(word: str | None) -> bool:
    return word is not None and word.startswith("owl:") and word not in _ACCOUNTED_FOR


def _shown(word: str | None) -> str:
    """It is the file's text, and goes into a comment in the rules and to the terminal."""
    return repr(word)[1:-1]


def _chosen(axioms: Iterable[str] | None, kinds: list[str]) -> list[str]:
    wanted = kinds if axioms is None else [axioms] if isinstance(axioms, str) else list(axioms)
    for kind in wanted:
        if kind not in kinds:
            advice = did_you_mean(kind, kinds) or f" The kinds are {', '.join(kinds)}."
            raise InputError(f"{kind!r} is not a kind of axiom.{advice}")
    return [kind for kind in kinds if kind in wanted]
