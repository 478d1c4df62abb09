"""What an edge that the library adds holds, and which edges count as removed."""

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.values import may_reach

_NEUTRAL = {"edge_type": -1, "edge_path": -1, "edge_id": -1, "e_id": -1}
_NEUTRAL |= {"edge_keep": 1, "edge_truth": 1}


def neutral_value(name: str) -> int:
    """What a self loop or a new pair gets in the input ``name``: a weight is 1, and an id -1."""
    return _NEUTRAL.get(name, int(not {"weight", "weights"}.isdisjoint(name.split("_"))))


def with_neutral_rows(name: str, value: Tensor, count: int, dim: int = 0) -> Tensor:
    """The input ``name``, with rows for ``count`` more edges."""
    fill, shape = neutral_value(name), list(value.shape)
    shape[dim] = count
    value = value.long() if fill < 0 and not value.dtype.is_signed else value
    return torch.cat([value, value.new_full(shape, fill)], dim)


def kept_edges(edge_keep: Tensor | None, edge_bias: Tensor | None) -> Tensor | None:
    """``[E]`` booleans, or ``None`` for all. ``-inf`` in every head removes an edge too."""
    if edge_keep is not None and (edge_keep.dtype != torch.bool or edge_keep.dim() != 1):
        raise InputError(
            f"edge_keep is {edge_keep.dtype}, with rows of shape {list(edge_keep.shape[1:])}, but "
            "it must be one boolean per edge. To weaken an edge, use edge_bias."
        )
    if edge_bias is None or not may_reach(edge_bias, -torch.inf):
        return edge_keep
    unmasked = edge_bias != -torch.inf
    unmasked = unmasked if unmasked.dim() == 1 else unmasked.flatten(1).any(1)
    return unmasked if edge_keep is None else unmasked & edge_keep
