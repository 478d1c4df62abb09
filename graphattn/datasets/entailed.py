"""Keeping a held-out triple apart from what the graph's own ontology makes of it."""

from collections.abc import Iterable

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.logic import Rules
from graphattn.logic.binding.schema import schema_word

_ASSERTIONS = ("rdf:type", "rdfs:seeAlso", "rdfs:member")
_IN_TABLES = {"subClassOf", "subPropertyOf", "inverseOf", "disjointWith", "sameAs"}
_IN_TABLES |= {"equivalentClass", "equivalentProperty", "propertyDisjointWith"}
_MOSTLY = 0.8
_ROUNDS, _TRIED = 30, 1 / 3


def is_axiom(kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
    """Whether each triple belongs to the ontology, and so is neither held out nor suggested.

    In a graph that is mostly an ontology, none does: there, that is the data.
    """
    words = [schema_word(name) or name in _IN_TABLES for name in kg.relations]
    of_schema = np.array([bool(word) and word not in _ASSERTIONS for word in words], bool)

    def among(rows: np.ndarray) -> np.ndarray:
        is_type = rows[:, 1] == kg.type_relation
        declaring = [c for c in np.unique(rows[is_type, 2]).tolist() if schema_word(kg.entities[c])]
        return of_schema[rows[:, 1]] | (is_type & np.isin(rows[:, 2], declaring))

    axioms = kg.triple_array[among(kg.triple_array)]
    if len(axioms) > _MOSTLY * len(kg.triple_array):
        return np.zeros(len(triples), bool)
    anonymous = [each for each in np.unique(axioms[:, 0]).tolist() if is_blank(kg.entities[each])]
    return among(triples) | np.isin(triples[:, ::2], anonymous).any(1)


def is_assertion(kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
    """Whether each triple is about the data: no axiom, and not about what only axioms mention."""
    is_stated_axiom, is_data = is_axiom(kg, kg.triple_array), np.ones(len(kg.entities), bool)
    is_data[kg.triple_array[is_stated_axiom, ::2]] = False
    is_data[kg.triple_array[~is_stated_axiom, ::2]] = True
    has_data_tail = is_data[triples[:, 2]] | (triples[:, 1] == kg.type_relation)
    return ~is_axiom(kg, triples) & is_data[triples[:, 0]] & has_data_tail


def with_triples(
    kg: KnowledgeGraph, triples: np.ndarray, relations: Iterable[str] | None = None
) -> KnowledgeGraph:
    """The same entities, ids and attributes, with other triples."""
    return KnowledgeGraph(
        kg.entities,
        kg.relations if relations is None else relations,
        triples,
        properties=kg.properties,
        literals=kg.literals,
        attributes=kg.attribute_array,
        prefixes=kg.prefixes,
        weak=kg.weak,
    )


class Ontology:
    """It is false if the graph has no axioms. All triples are in the ids of ``kg``."""

    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg, rules = kg, Rules.from_ontology(kg)
        self._rules = rules._with(rule for rule in rules if rule.head is not None)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def closure(self, triples: np.ndarray) -> np.ndarray:
        """These and all that follow from them, as far as the graph has names for those."""
        if not self:
            return triples
        found = self._rules.infer(with_triples(self._kg, triples), strict=False).triple_array
        return found[(found < self._sizes).all(1)]

    def entails(self, premises: np.ndarray, triples: np.ndarray) -> np.ndarray:
        return self.among(triples, self.closure(premises))

    def among(self, triples: np.ndarray, others: np.ndarray) -> np.ndarray:
        return np.isin(*(np.ravel_multi_index(each.T, self._sizes) for each in (triples, others)))

    def separated(self, held: np.ndarray, rest: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The same triples, parted so that ``rest`` neither entails a held-out one nor holds what
        only follows from one.

        ``rest`` is cut down to triples that follow from no others, and gets back what they entail.
        What follows from held-out triples alone is found at once. What follows from several, as
        along a transitive relation, is found by leaving out one random part after another.
        """
        if not self:
            return held, rest
        rng, base = np.random.default_rng(0), rest
        for number in range(1 + _ROUNDS * self._joins_triples()):
            tried = ~is_axiom(self._kg, base) & (rng.random(len(base)) < (_TRIED if number else 1))
            tried[tried] = self.entails(np.concatenate([held, base[~tried]]), base[tried])
            base = base[~tried]
        both = np.concatenate([rest, held])
        stays = self.entails(base, both)
        return both[~stays], both[stays]

    def _joins_triples(self) -> bool:
        joining = (rule for rule in self._rules if len(list(rule.atoms())) > 2)
        return any(rule.head and not schema_word(rule.head.predicate) for rule in joining)

    @property
    def _sizes(self) -> tuple[int, int, int]:
        return len(self._kg.entities), len(self._kg.relations), len(self._kg.entities)
