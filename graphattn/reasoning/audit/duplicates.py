"""Entities with nearly the same statements and name."""

import re
from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, diags_array

from graphattn.reasoning.audit.precedents import counted
from graphattn.reasoning.graph.index import pair_codes
from graphattn.reasoning.view import View

# Only what at most this many entities have leads to a pair, and each entity keeps so many pairs.
_RARE, _RIVALS, _BATCH = 50, 8, 4096
_NUMBER = re.compile(r"\d+")


class Likeness:
    """Each entity is a vector over its edges and values, in which rare ones count more."""

    def __init__(self, view: View) -> None:
        self._view, self._texts, graph = view, view.values.texts, view.graph
        values = view.kg.attribute_array[view.kg.attribute_truth_array >= view.min_truth]
        codes = values[:, 1] * len(view.kg.literals) + values[:, 2]
        value = np.unique(codes, return_inverse=True)[1]
        first = len(graph.groups.relation)
        self.has = counted(
            np.append(graph.source, values[:, 0]),
            np.append(graph.groups.reverse, first + value),
            (graph.num_entities, first + len(values)),
        )
        self._holders = self.has.sum(0)
        self._rarity = np.log((graph.num_entities + 1) / self._holders.clip(2))
        self._total = (self.has @ self._rarity).clip(1e-9)

    def between(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """From 0 to 1: the cosine of the two vectors, which in a graph with text is halved for
        names that have nothing in common."""
        edges = self._shared(one, other) / np.sqrt(self._total[one] * self._total[other])
        return (edges * (1 + self._names(one, other)) / 2 if self._texts else edges).clip(0, 1)

    def nearest(self, entity: int, top: int) -> list[tuple[int, float]]:
        others = np.delete(np.arange(len(self._total)), entity)
        similarity = self.between(np.array([entity]), others)
        best = np.argsort(-similarity, kind="stable")[:top]
        return [(int(others[n]), float(similarity[n])) for n in best if similarity[n] > 0]

    def duplicates(self, entities: np.ndarray) -> Iterator[tuple[int, int, float]]:
        """Pairs among these, with the probability that they are one."""
        graph, names = self._view.graph, self._view.kg.entities
        one, other = self._candidates(entities)
        shared = self._shared(one, other)
        # A duplicate often has only some of the original's statements.
        overlap = shared / np.minimum(self._total[one], self._total[other])
        similarity = self.between(one, other)
        # Among many that are all alike, as siblings or sensors are, no two stand out.
        rivals = np.bincount(np.append(one, other), np.tile(similarity**4, 2), graph.num_entities)
        unrivalled = similarity**4 / np.maximum(rivals[one], rivals[other]).clip(1e-9)
        named = 0.25 + 0.75 * self._names(one, other) if self._texts else 0.35
        # What they share must be enough to single an entity out a few times over.
        enough = -np.expm1(-((named * shared / np.log(graph.num_entities + 1) / 2.5) ** 3))
        probability = 0.95 * overlap**3 * unrivalled * enough * named
        is_linked = np.isin(
            one * graph.num_entities + other, pair_codes(graph.triples, graph.num_entities)
        )
        for row in np.flatnonzero(~is_linked & (probability > 0.01)):
            pair = int(one[row]), int(other[row])
            numbers = [_NUMBER.findall(names.label(n)) for n in pair]
            if not all(numbers) or numbers[0] == numbers[1]:  # Room 101 is not Room 102.
                yield *pair, float(probability[row])

    def _candidates(self, entities: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each, the few others with which it shares most of what few entities have."""
        rare = self.has[entities] @ diags_array(np.sqrt(self._rarity) * (self._holders <= _RARE))
        holders, found = csr_array(rare.T), [np.empty((0, 2), int)]
        for first in range(0, len(entities), _BATCH):
            shared = (rare[first : first + _BATCH] @ holders).tocoo()
            order = np.lexsort((-shared.data, shared.row))
            row, column = shared.row[order], shared.col[order]
            is_near = np.arange(len(row)) - np.searchsorted(row, row) <= _RIVALS
            found.append(np.stack([row + first, column], 1)[is_near & (row + first != column)])
        one, other = entities[np.unique(np.sort(np.concatenate(found)), axis=0)].T
        return one, other

    def _shared(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        return (self.has[one] * self.has[other]) @ self._rarity

    def _names(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        assert self._texts
        return (self._texts.of_names[one] * self._texts.of_names[other]).sum(1)
