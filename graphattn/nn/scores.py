"""Everything that a layer adds to its attention scores, as one tensor."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList, Edges, as_term, check_edge_input
from graphattn.errors import InputError
from graphattn.ops.values import checked_range


def total_bias(
    biases: BiasList,
    edges: Edges,
    heads: int,
    dtype: torch.dtype,
    given: Mapping[str, Any],
    offered: Mapping[str, Any],
    strict: bool,
) -> Tensor | None:
    """The biases plus ``edge_bias``, and ``-inf`` where ``edge_keep`` is false.

    The result is ``[E, H]`` or ``[E, 1]``, or ``None`` when there is nothing to add.
    """
    edge_bias, edge_keep = given.get("edge_bias"), given.get("edge_keep")
    own = {"edge_bias": edge_bias, "edge_keep": edge_keep}
    others = {name: value for name, value in given.items() if name not in own}
    terms = biases.terms(edges, heads, others, {**offered, **own}, strict)
    if edge_bias is not None:
        edge_bias = as_term("edge_bias", edge_bias, edges, heads)
        complaint = "which would make the output NaN. Use finite numbers, or -inf to mask an edge."
        largest = torch.finfo(edge_bias.dtype).max
        terms.append(checked_range(edge_bias, -math.inf, largest, "edge_bias", complaint))

    total = None
    for term in terms:
        total = term.to(dtype) if total is None else total + term.to(dtype)
    if edge_keep is not None:
        _check_keep(edge_keep, edges)
        if total is None:
            total = edge_keep.new_zeros(edge_keep.size(0), 1, dtype=dtype)
        total = torch.where(edge_keep.unsqueeze(1), total, -torch.inf)
    return total


def _check_keep(edge_keep: Tensor, edges: Edges) -> None:
    check_edge_input("edge_keep", edge_keep, edges.index)
    if edge_keep.dtype != torch.bool or edge_keep.dim() != 1:
        raise InputError(
            f"edge_keep is {edge_keep.dtype} of shape {list(edge_keep.shape)}, but it must be one "
            "boolean per edge. To weaken an edge instead of removing it, use edge_bias."
        )
