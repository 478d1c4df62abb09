"""Everything that a layer adds to its attention scores."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList, Edges, as_term, check_edge_input, checked_scores
from graphattn.errors import InputError

DIRECT_INPUTS = ("edge_bias", "edge_keep")  # They act on the score with no bias to read them.


class Terms(NamedTuple):
    """``values``, each ``[E, H]`` or ``[E, 1]``, and the edges to ``keep``."""

    names: list[str]
    values: list[Tensor]
    keep: Tensor | None

    def total(self, dtype: torch.dtype) -> Tensor | None:
        """The sum, with ``-inf`` at removed edges, or ``None`` when there is nothing to add."""
        total = None
        for term in self.values:
            total = term.to(dtype) if total is None else total + term.to(dtype)
        if self.keep is None:
            return total
        if total is None:
            total = self.keep.new_zeros((), dtype=dtype)
        return torch.where(self.keep.unsqueeze(1), total, -torch.inf)


def bias_terms(
    biases: BiasList,
    edges: Edges,
    heads: int,
    given: Mapping[str, Any],
    offered: Mapping[str, Any],
    strict: bool,
) -> Terms:
    """The biases, ``edge_bias`` and ``edge_keep``. The arguments are ``BiasList.terms``'s."""
    inputs = {**offered, **given}
    direct = {name: inputs.get(name) for name in DIRECT_INPUTS}
    others = {name: value for name, value in given.items() if name not in direct}
    names = [type(bias).__name__ for bias in biases]
    values = biases.terms(edges, heads, others, {**offered, **direct}, strict)
    if direct["edge_bias"] is not None:
        edge_bias = as_term("edge_bias", direct["edge_bias"], edges, heads)
        names.append("edge_bias")
        values.append(checked_scores("edge_bias", edge_bias))
    if direct["edge_keep"] is not None:
        _check_keep(direct["edge_keep"], edges)
    return Terms(names, values, direct["edge_keep"])


def _check_keep(edge_keep: Tensor, edges: Edges) -> None:
    check_edge_input("edge_keep", edge_keep, edges.index)
    if edge_keep.dtype != torch.bool or edge_keep.dim() != 1:
        raise InputError(
            f"edge_keep is {edge_keep.dtype}, with rows of shape {list(edge_keep.shape[1:])}, but "
            "it must be one boolean per edge. To weaken an edge, use edge_bias."
        )
