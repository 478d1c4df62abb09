"""The part of a layer's ground program that one call needs, at a cost that follows that part."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground, placed, ranges


@dataclass
class Excerpts:
    """No input bears on the classes of an entity outside a batch, so the search ends there.

    Attributes:
        roots, witnesses: as in ``RowWiring``.
        inputs: the leaves of the classes' inputs.
        subjects: for each node, the entity that it puts in a class, or else ``num_entities``.
    """

    ground: Ground
    evidence: np.ndarray
    roots: list[np.ndarray]
    witnesses: np.ndarray
    inputs: range
    subjects: np.ndarray
    num_entities: int

    @property
    def size(self) -> int:
        """What a call on the whole graph has to go through."""
        return len(self.ground.outcome) + sum(map(len, self.roots)) + len(self.inputs)

    def violations(self, entities: np.ndarray) -> np.ndarray:
        """The nodes of the violations that are about these sorted entities alone."""
        allowed = np.append(entities, self.num_entities)
        first = self._first_violation[allowed]
        found = ranges(first, self._first_violation[allowed + 1] - first)
        return self.roots[1][found[_among(self.witnesses[found], allowed).all(axis=1)]]

    def of(
        self, roots: Sequence[np.ndarray], entities: np.ndarray | None, most: float = np.inf
    ) -> tuple[Ground, list[np.ndarray], np.ndarray, np.ndarray] | None:
        """A program for ``roots``, with their places and the evidence's, and the leaves it reads.

        ``entities`` are those of the batch, sorted. The result is None past ``most`` ground rules.
        """
        ground, evidence = self.ground, self.evidence
        if entities is not None:
            allowed = np.append(entities, self.num_entities)
            observed = np.maximum(evidence, ~evidence)
            evidence = evidence[~self._is_fed[observed] | _among(self.subjects[observed], allowed)]
        is_seen, nodes, rules = np.zeros(ground.num_nodes, bool), [], []
        needed = np.concatenate([[TRUE, FALSE], *roots, evidence])
        while len(new := (needed := np.unique(np.maximum(needed, ~needed)))[~is_seen[needed]]):
            is_seen[new], counts = True, ground.first_rule[new + 1] - ground.first_rule[new]
            if (most := most - counts.sum()) < 0:
                return None
            found = ranges(ground.first_rule[new], counts)
            if entities is not None:
                is_inside = _among(self.subjects[new], allowed).repeat(counts)
                found = found[is_inside | ~self._reads_input[found]]
            nodes.append(new)
            rules.append(found)
            needed = ground.bodies(found)[1]
        kept = np.sort(np.concatenate(nodes))
        part = ground.part(kept, np.sort(np.concatenate(rules)))
        leaves = np.union1d(part.leaf[part.leaf != NO], [TRUE, FALSE])
        part = part._replace(leaf=placed(part.leaf, leaves))
        return part, [placed(each, kept) for each in roots], placed(evidence, kept), leaves

    @cached_property
    def _first_violation(self) -> np.ndarray:
        return self.witnesses[:, 0].searchsorted(np.arange(self.num_entities + 2))

    @cached_property
    def _is_input(self) -> np.ndarray:
        """A mask of the rules that give a class its input."""
        leaves = np.append(self.ground.leaf, NO)[self.ground.outcome]
        return (leaves >= self.inputs.start) & (leaves < self.inputs.stop)

    @cached_property
    def _is_fed(self) -> np.ndarray:
        """A mask of the nodes that an input bears on."""
        from graphattn.logic.probability.cone import cone_of, depend_on  # They load Numba.

        cone = cone_of(self.ground, np.arange(self.ground.num_nodes))
        return depend_on(self.ground, cone, self.ground.heads[self._is_input])

    @cached_property
    def _reads_input(self) -> np.ndarray:
        """A mask of the rules that an input bears on."""
        counts = np.append(0, self._is_fed[self.ground.needs[1]].cumsum())
        return self._is_input | (np.diff(counts[self.ground.first_part]) > 0)


def _among(numbers: np.ndarray, allowed: np.ndarray) -> np.ndarray:
    """Like ``np.isin`` for sorted ``allowed``, of which the last is the greatest that can occur."""
    return allowed[allowed.searchsorted(numbers)] == numbers
