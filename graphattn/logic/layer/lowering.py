"""From a ground program to the circuit that gives its truths, or its exact probabilities."""

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.layer.circuit import Circuit, Kind
from graphattn.logic.probability.cone import Cone
from graphattn.logic.probability.exact import GIVEN_UP, READ_ONCE, Budget, compile_roots
from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground

_BUDGET = Budget(each=1_500_000, total=10_000_000)

_Rules = tuple[np.ndarray, np.ndarray]  # [G] heads and [G, K] bodies.


class _Lowering:
    """Numbers the nodes: the leaves, the program's own, their negations, then any others."""

    def __init__(self, ground: Ground, num_leaves: int) -> None:
        self._ground, self._num_leaves = ground, num_leaves
        self._kinds = [np.full(num_leaves + ground.num_nodes, Kind.PLAIN, np.int8)]
        self._negations = self.new_nodes(ground.num_nodes, Kind.NEGATION)
        self.rules: list[_Rules] = []

    def new_nodes(self, count: int, kind: Kind) -> np.ndarray:
        first = sum(map(len, self._kinds))
        self._kinds.append(np.full(count, kind, np.int8))
        return np.arange(first, first + count)

    def nodes(self, parts: np.ndarray) -> np.ndarray:
        plain = np.where(parts > FALSE, parts + self._num_leaves, parts)
        return np.where(parts < 0, self._negations[0] + ~parts, plain)

    def add_program(self, wanted: np.ndarray) -> None:
        """The rules of the ``wanted`` nodes, as they stand."""
        ground, heads = self._ground, self._ground.heads
        lengths, is_weighted = np.diff(ground.first_part), ground.outcome != NO
        kept = wanted[heads] & (heads > FALSE)
        width = int((lengths + is_weighted)[kept].max(initial=1))
        rows, parts = np.flatnonzero(kept), ground.parts[np.repeat(kept, lengths)]
        bodies = np.full((len(rows), width), TRUE, np.int32)
        bodies[np.arange(width) < lengths[rows, None]] = self.nodes(parts)
        bodies[is_weighted[rows], -1] = ground.leaf[ground.outcome[kept & is_weighted]]
        self.rules.append((self.nodes(heads[rows]), bodies))
        negated = np.unique(~parts[parts < 0])
        self.rules.append((self._negations[negated], self.nodes(negated)[:, None]))

    def outcomes(self) -> np.ndarray:
        """A node for each outcome: its leaf, or for "none of the others" 1 minus their sum."""
        ground = self._ground
        named, count = ground.leaf != NO, len(ground.first_outcome) - 1
        sums, rests = self.new_nodes(count, Kind.SUM), self.new_nodes(count, Kind.NEGATION)
        self.rules.append((sums[ground.choice[named]], ground.leaf[named, None]))
        self.rules.append((rests, sums[:, None]))
        return np.where(named, ground.leaf, rests[ground.choice])

    def circuit(self, roots: np.ndarray) -> Circuit:
        width = max(bodies.shape[1] for _, bodies in self.rules)
        padded = [np.pad(b, ((0, 0), (0, width - b.shape[1]))) for _, b in self.rules]
        return Circuit(
            np.concatenate([heads for heads, _ in self.rules]),
            np.concatenate(padded, dtype=np.int32),
            roots,
            num_leaves=self._num_leaves,
            kinds=np.concatenate(self._kinds),
        )


def fuzzy_circuit(ground: Ground, cone: Cone, roots: np.ndarray, num_leaves: int) -> Circuit:
    lowering = _Lowering(ground, num_leaves)
    lowering.add_program(cone.level >= 0)
    return lowering.circuit(lowering.nodes(roots))


def exact_circuit(
    ground: Ground, cone: Cone, roots: np.ndarray, num_leaves: int, num_plain: int
) -> Circuit:
    """To be solved with noisy-or, which is exact for what is read once. The rest is sums."""
    compiled = compile_roots(ground, cone, roots, _BUDGET, np.ones(len(roots), bool), num_plain)
    if (compiled.roots == GIVEN_UP).any():
        raise InputError(
            "these rules are too large to compile for semiring='exact': their proofs share too "
            "many facts. Pass semiring='top-k' for a lower bound from each fact's k best proofs."
        )
    lowering = _Lowering(ground, num_leaves)
    lowering.add_program(compiled.once)
    kind = Kind.SUM if num_plain == ground.num_nodes else Kind.SCALED_SUM
    nodes = lowering.new_nodes(compiled.num_nodes, kind)
    nodes[[TRUE, FALSE]] = TRUE, FALSE
    parents, outcomes, children = compiled.edges.T
    bodies = np.stack([lowering.outcomes()[outcomes], nodes[children]], axis=1)
    lowering.rules.append((nodes[parents], bodies))
    is_once = compiled.roots == READ_ONCE
    return lowering.circuit(np.where(is_once, lowering.nodes(roots), nodes[compiled.roots]))
