"""Keeping a held-out triple apart from what the graph's own ontology makes of it."""

from collections.abc import Iterable

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.schema import schema_word
from graphattn.logic import Rules

_ASSERTIONS = ("rdf:type", "rdfs:seeAlso", "rdfs:member")
_IN_TABLES = {"subClassOf", "subPropertyOf", "inverseOf", "disjointWith", "sameAs"}
_IN_TABLES |= {"equivalentClass", "equivalentProperty", "propertyDisjointWith"}
_MOSTLY = 0.8
_ROUNDS, _TRIED = 30, 1 / 3


class Schema:
    """Tells a graph's ontology from its data. In what is mostly an ontology, all is data."""

    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg, stated = kg, kg.triple_array
        words = [schema_word(name) or name in _IN_TABLES for name in kg.relations]
        self.has_relation = np.array([bool(w) and w not in _ASSERTIONS for w in words], bool)
        classes = np.unique(stated[stated[:, 1] == kg.type_relation, 2]).tolist()
        self._declaring = [each for each in classes if schema_word(kg.entities[each])]
        self._is_anonymous = np.zeros(len(kg.entities), bool)
        axioms = stated[self.is_axiom(stated)]
        if len(axioms) > _MOSTLY * len(stated):
            axioms, self._declaring, self.has_relation[:] = axioms[:0], [], False
        for each in np.unique(axioms[:, 0]).tolist():
            self._is_anonymous[each] = is_blank(kg.entities[each])
        self._is_data, is_axiom = np.ones(len(kg.entities), bool), self.is_axiom(stated)
        self._is_data[stated[is_axiom, ::2]] = False
        self._is_data[stated[~is_axiom, ::2]] = True

    def is_axiom(self, triples: np.ndarray) -> np.ndarray:
        """Those are never held out."""
        declares = self._is_type(triples) & np.isin(triples[:, 2], self._declaring)
        return (
            self.has_relation[triples[:, 1]] | declares | self._is_anonymous[triples[:, ::2]].any(1)
        )

    def is_assertion(self, triples: np.ndarray) -> np.ndarray:
        """Whether each is no axiom, and not about what only axioms mention."""
        has_data_tail = self._is_data[triples[:, 2]] | self._is_type(triples)
        return ~self.is_axiom(triples) & self._is_data[triples[:, 0]] & has_data_tail

    def _is_type(self, triples: np.ndarray) -> np.ndarray:
        return triples[:, 1] == self._kg.type_relation


def is_weak(kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
    """Whether the graph has each triple as only probable."""
    if not kg.weak:
        return np.zeros(len(triples), bool)
    entities, relations = kg.entities, kg.relations
    rows = ((entities[h], relations[r], entities[t]) for h, r, t in triples.tolist())
    return np.array([row in kg.weak for row in rows], bool)


def pair_codes(triples: np.ndarray, num_entities: int) -> np.ndarray:
    """A number for each triple's two entities, in either order."""
    return np.sort(triples[:, ::2], 1) @ np.array([num_entities, 1])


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
    """The graph's axioms and ``more`` rules. It is false without either. All triples are in the ids
    of ``kg``."""

    def __init__(self, kg: KnowledgeGraph, more: Rules | None = None) -> None:
        self._kg, rules = kg, Rules.from_ontology(kg)
        if more:
            own = set(rules)
            rules += more._with(rule for rule in more if rule not in own)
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

    def have_consequence_in(self, stated: np.ndarray, triples: np.ndarray) -> np.ndarray:
        """Whether a triple between the same two entities is stated, and follows from these."""
        if not self:
            return np.zeros(len(triples), bool)
        is_axiom = Schema(self._kg).is_axiom(stated)
        data, premises = stated[~is_axiom], np.concatenate([stated[is_axiom], triples])
        consequences, size = data[self.entails(premises, data)], len(self._kg.entities)
        return np.isin(pair_codes(triples, size), pair_codes(consequences, size))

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
        rng, base, schema = np.random.default_rng(0), rest, Schema(self._kg)
        for number in range(1 + _ROUNDS * self._joins_triples()):
            tried = ~schema.is_axiom(base) & (rng.random(len(base)) < (_TRIED if number else 1))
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
