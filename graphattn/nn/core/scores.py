"""Everything that a layer adds to its attention scores."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList, Edges, as_term, checked_scores
from graphattn.ops.arguments import check_edge_input
from graphattn.transforms.edge_inputs import kept_edges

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
            term = term if term.dtype == dtype else term.to(dtype)
            total = term if total is None else total + term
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
    chosen: Sequence[int] | None = None,
) -> Terms:
    """The biases, ``edge_bias`` and ``edge_keep``. The arguments are ``BiasList.terms``'s.

    Every layer gets its scores here, so this is where a removed edge loses its effect: no bias
    sees it, and the operation ignores an edge at ``-inf``.
    """
    others = {name: value for name, value in given.items() if value is not None}
    direct = {name: others.pop(name, offered.get(name)) for name in DIRECT_INPUTS}
    edge_bias, keep = direct_inputs(direct, edges, heads)
    names, values = [], []
    if others or biases._modules:
        names = [type(bias).__name__ for bias in biases]
        names = names if chosen is None else [names[place] for place in chosen]
        values = biases.terms(edges, heads, others, {**offered, **direct}, strict, keep, chosen)
    if edge_bias is not None:
        if direct["edge_keep"] is not None:
            edge_bias = torch.where(direct["edge_keep"].unsqueeze(1), edge_bias, 0)
        names.append("edge_bias")
        values.append(checked_scores("edge_bias", edge_bias))
    return Terms(names, values, keep)


def direct_inputs(
    inputs: Mapping[str, Any], edges: Edges, heads: int
) -> tuple[Tensor | None, Tensor | None]:
    """``edge_bias`` as a matrix, and the edges that neither it nor ``edge_keep`` removes."""
    edge_bias, edge_keep = inputs.get("edge_bias"), inputs.get("edge_keep")
    if edge_bias is not None:
        edge_bias = as_term("edge_bias", edge_bias, edges, heads)
    if edge_keep is not None:
        check_edge_input("edge_keep", edge_keep, edges.index)
    return edge_bias, kept_edges(edge_keep, edge_bias)
