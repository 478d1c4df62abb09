"""A ground program as index tensors, in stages that can be evaluated one after the other."""

from enum import IntEnum
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn


class Kind(IntEnum):
    PLAIN = 0
    CYCLIC = 1
    NEGATION = 2
    SUM = 3  # Its rules exclude each other.
    SCALED_SUM = 4  # The same, for nodes that have exponents of their own.


class Circuit(nn.Module):
    """Nodes are numbered leaves first, then stage by stage. Ground rules are sorted by head.

    Attributes:
        heads: ``[G]``, the node that each ground rule proves, counted from its stage's first.
        bodies: ``[K, G]``, the nodes that it needs, padded with TRUE.
        roots: where the nodes that were asked for ended up.
        stages: four numbers for each: its kind, its nodes, its rules, and its longest body.
    """

    heads: Tensor
    bodies: Tensor
    roots: Tensor

    def __init__(
        self,
        heads: np.ndarray,
        bodies: np.ndarray,
        roots: np.ndarray,
        *,
        num_leaves: int,
        kinds: np.ndarray,
    ) -> None:
        """Keep what ``roots`` need. ``kinds`` has each node's, but need not know of cycles."""
        super().__init__()
        stage_of = _stage_numbers(heads, bodies, roots, num_leaves, kinds)
        inner = np.flatnonzero(stage_of >= 0)
        inner = inner[np.argsort(stage_of[inner], kind="stable")]
        place = np.full(len(stage_of), -1, np.int32)
        place[:num_leaves] = np.arange(num_leaves)
        place[inner] = np.arange(num_leaves, num_leaves + len(inner))

        heads = place[heads]
        kept = np.argsort(heads, kind="stable")[np.count_nonzero(heads < 0) :]
        heads, bodies = heads[kept].astype(np.int64), place[bodies[kept]]
        bodies = np.sort(bodies, axis=1)[:, ::-1]  # TRUE goes last, where a stage can drop it.
        lengths = np.count_nonzero(bodies, axis=1)

        numbers, starts = np.unique(stage_of[inner], return_index=True)
        node_bounds = num_leaves + np.append(starts, len(inner))
        rule_bounds = np.searchsorted(heads, node_bounds)
        heads -= node_bounds[:-1].repeat(np.diff(rule_bounds))
        widths = [lengths[a:b].max(initial=1) for a, b in pairwise(rule_bounds)]
        table = numbers % len(Kind), np.diff(node_bounds), np.diff(rule_bounds), widths
        self.stages: list[int] = np.array(table, np.int64).T.ravel().tolist()
        self.num_leaves = num_leaves
        # They follow from the rules and the graph, so a state_dict fits any graph.
        for name, array in {"heads": heads, "bodies": bodies.T, "roots": place[roots]}.items():
            self.register_buffer(name, torch.from_numpy(array.copy()), persistent=False)

    def extra_repr(self) -> str:
        return f"ground_rules={len(self.heads)}, stages={len(self.stages) // 4}"


def _stage_numbers(
    heads: np.ndarray, bodies: np.ndarray, roots: np.ndarray, num_leaves: int, kinds: np.ndarray
) -> np.ndarray:
    """For each node a number that sorts its stage, or -1 for leaves and nodes that go unused."""
    from graphattn.logic.probability.levels import levels  # A saved layer runs without Numba.

    starts = np.append(0, np.cumsum(np.bincount(heads, minlength=len(kinds)))) * bodies.shape[1]
    level, cyclic, _ = levels(starts, bodies[np.argsort(heads, kind="stable")].ravel(), roots)
    kind = np.where(cyclic, Kind.CYCLIC, kinds)
    numbers = np.where(level >= 0, level * len(Kind) + kind, -1)
    numbers[:num_leaves] = -1
    return numbers
