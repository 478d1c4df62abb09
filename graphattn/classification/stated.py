"""Labels that the graph states outright, as it does when the labels file was exported from it.

A model that sees those statements learns to copy them, and then knows nothing about an entity that
has none. So they are read off where they exist, and hidden from the model.
"""

from collections.abc import Sequence

import numpy as np

from graphattn.kg import KnowledgeGraph

_SHARE = 0.95  # Of a label's entities, averaged over labels, so that no common value qualifies.


class StatedLabels:
    """``classes`` holds each entity's place in ``labels``, or -1.

    Attributes:
        predicates: Those that link nearly every labelled entity with its label, by its name.
        of: For each entity that they link with labels, those labels.
        hidden: The graph without these links.
    """

    def __init__(self, kg: KnowledgeGraph, classes: np.ndarray, labels: Sequence[str]) -> None:
        self.predicates: list[str] = []
        self.of: dict[int, list[int]] = {}
        self._classes, self._sizes = classes, np.bincount(classes[classes >= 0])

        named = np.full(len(kg.entities), -1)
        for place, label in enumerate(labels):
            named[kg.entities.matches(label)] = place
        places = {label: place for place, label in enumerate(labels)}
        spelled = np.array([places.get(literal.text, -1) for literal in kg.literals], np.int64)
        forward = self._note(kg._triples, named, kg.relations)
        backward = self._note(kg._triples[:, ::-1], named, kg.relations)
        valued = self._note(kg._attributes, spelled, kg.properties)
        self.hidden = kg
        if self.predicates:
            self.hidden = KnowledgeGraph(
                kg.entities,
                kg.relations,
                kg._triples[~(forward | backward)],
                properties=kg.properties,
                literals=kg.literals,
                attributes=kg._attributes[~valued],
                prefixes=kg.prefixes,
            )

    def _note(self, rows: np.ndarray, label_of: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """Record which of these rows state a label, and return their mask."""
        entity, predicate, label = rows[:, 0], rows[:, 1], label_of[rows[:, 2]]
        stating = np.zeros(len(rows), bool)
        for candidate in np.unique(predicate[label >= 0]).tolist():
            own = (predicate == candidate) & (label >= 0)
            pairs = set(zip(entity[own].tolist(), label[own].tolist(), strict=True))
            right = [place for each, place in pairs if self._classes[each] == place]
            if (1 / self._sizes[right]).sum() >= _SHARE * len(self._sizes):
                stating |= own
                self.predicates.append(names[candidate])
                for each, place in pairs:
                    self.of.setdefault(each, []).append(place)
        return stating
