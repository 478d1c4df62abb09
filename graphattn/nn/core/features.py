"""Checks on the feature matrices that a layer is given."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.nn import UninitializedParameter

from graphattn.bias.inputs import Edges
from graphattn.errors import InputError
from graphattn.ops.arguments import check_edge_input
from graphattn.ops.eager import autocasts


def source_and_target(x: Any) -> tuple[Tensor, Tensor]:
    """The features of both sides, from a tensor or a pair."""
    if isinstance(x, Tensor):
        return x, x
    pair = tuple(x) if isinstance(x, (tuple, list)) else (x, x)
    if len(pair) != 2 or not all(isinstance(side, Tensor) for side in pair):
        kinds = [type(side).__name__ for side in pair]
        kind = kinds if isinstance(x, (tuple, list)) else kinds[0]
        raise InputError(f"x must be a tensor or a (source, target) pair of tensors, not {kind}.")
    return pair[0], pair[1]


def check_features(name: str, x: Tensor, linear: Any, option: str) -> None:
    """Raise unless ``linear``, whose width came from the argument ``option``, can take ``x``."""
    if x.dim() != 2:
        raise InputError(
            f"{name} has shape {list(x.shape)}, but it must be [rows, channels]. Batch graphs with "
            "PyG's DataLoader, which joins them into one."
        )
    weight = linear._parameters.get("weight")  # A quantised or adapted map has none.
    if weight is None:
        return
    if type(weight) is UninitializedParameter:
        weight = torch.empty(0, x.size(1), dtype=weight.dtype, device=x.device)
    check_fit(name, x, weight, option)


def check_fit(name: str, x: Tensor, weight: Tensor, option: str) -> None:
    """Raise unless the matrix ``x`` has the width, device and type of ``weight``."""
    if x.shape[1] != weight.shape[1]:
        raise InputError(
            f"{name} has {x.size(1)} channels, but the layer was built for {weight.size(1)}. Set "
            f"{option}={x.size(1)}."
        )
    if x.device != weight.device:
        raise InputError(
            f"{name} is on {x.device}, but the layer is on {weight.device}. Move them to one "
            "device."
        )
    if x.dtype != weight.dtype and not (x.is_floating_point() and autocasts(x.device)):
        raise InputError(
            f"{name} is {x.dtype}, but the layer is {weight.dtype}. Pass {name}.to({weight.dtype})."
        )


def edge_features(edge_attr: Any, edges: Edges, lin_edge: Any) -> Tensor:
    """``edge_attr`` as the ``[E, D]`` matrix that ``lin_edge`` takes."""
    check_edge_input("edge_attr", edge_attr, edges.index)
    edge_attr = edge_attr.unsqueeze(1) if edge_attr.dim() == 1 else edge_attr
    check_features("edge_attr", edge_attr, lin_edge, "edge_dim")
    return edge_attr


def size_lazy_maps(linears: Iterable[Any], inputs: Iterable[Any]) -> None:
    """Size each lazy map for its input. In PyG's order, a seed gives them PyG's weights."""
    for linear, x in zip(linears, inputs, strict=True):
        weight = None if linear is None else linear._parameters.get("weight")
        if type(weight) is UninitializedParameter and x is not None:
            linear(torch.zeros(0, x.size(1), dtype=x.dtype, device=x.device))
