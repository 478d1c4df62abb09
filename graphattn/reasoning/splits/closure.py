"""Keeping a held-out triple apart from what the ontology and the rules make of it."""

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.schema import Schema, schema_word
from graphattn.logic import Rules
from graphattn.reasoning.graph.index import pair_codes

_ROUNDS, _TRIED = 30, 1 / 3


class Closure:
    """What the graph's axioms and ``more`` rules prove for certain. It is false without either.
    All triples are in the ids of ``kg``."""

    def __init__(self, kg: KnowledgeGraph, more: Rules | None = None) -> None:
        self._kg, rules = kg, Rules.from_ontology(kg) + (more or Rules())
        # A weighted rule proves nothing for certain, but it may keep a negation from holding.
        needed = (r for r in rules if r.head and (r.weight == 1 or not rules.is_monotonic))
        self._rules = rules._with(dict.fromkeys(needed))
        self._sizes = len(kg.entities), len(kg.relations), len(kg.entities)

    def __bool__(self) -> bool:
        return bool(self._rules)

    def of(self, triples: np.ndarray) -> np.ndarray:
        """These and all that follow from them, as far as the graph has names for those."""
        if not self:
            return triples
        kg = self._kg.with_triples(triples)
        facts = self._rules.infer(kg, semiring="max-product", strict=False)
        found = facts.triple_array[facts.triple_truth_array == 1]
        return np.concatenate(
            [kg.triple_array[kg.triple_truth_array < 1], found[(found < self._sizes).all(1)]]
        )

    def entails(self, premises: np.ndarray, triples: np.ndarray) -> np.ndarray:
        return self.among(triples, self.of(premises))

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
