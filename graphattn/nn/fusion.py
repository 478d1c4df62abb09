"""When a fused kernel can stand in for a layer's ``propagate``."""

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.nn import MessagePassing, SumAggregation
from torch_geometric.nn.dense.linear import Linear

_STEPS = ("message", "aggregate", "update", "edge_update", "message_and_aggregate")
_HOOKS = tuple(
    f"_{step}_forward_{kind}"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
)


def need_for_messages(layer: MessagePassing, defined_by: type) -> str | None:
    """Why ``layer`` must make its messages one by one, or ``None`` if nothing needs them.

    ``defined_by`` is the class whose ``message`` the kernel computes.
    """
    if layer.explain:
        return "an explainer masks the messages"
    if any(getattr(layer, hooks) for hooks in _HOOKS) or has_hooks(layer.aggr_module):
        return "a hook watches the messages"
    if type(layer.aggr_module) is not SumAggregation:
        return f"aggr={layer.aggr!r} is not a sum"
    for step in _STEPS:
        if step in layer.__dict__ or getattr(type(layer), step) is not getattr(defined_by, step):
            return f"{type(layer).__name__} overrides {step}()"
    # PyG swaps each class's propagate() for one that it generates in a module named "..._propagate".
    home = type(layer).propagate.__module__
    if home != MessagePassing.__module__ and not home.endswith(f"{type(layer).__name__}_propagate"):
        return f"{type(layer).__name__} overrides propagate()"
    lin_edge = getattr(layer, "lin_edge", None)
    if lin_edge is not None and (type(lin_edge) is not Linear or lin_edge._forward_hooks):
        return "lin_edge is replaced or watched by a hook"
    return None


def has_hooks(module: Module | None) -> bool:
    """Whether calling ``module`` does more than run its ``forward``."""
    return module is not None and bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def edge_matrix(lin_edge: Module, edge_attr: Tensor, heads: int) -> Tensor:
    """``lin_edge`` as a ``[heads, channels, features]`` matrix.

    It is read by a call, so that a lazy, pruned or normalised weight is brought up to date.
    """
    features = edge_attr.size(1)
    identity = torch.eye(features, dtype=edge_attr.dtype, device=edge_attr.device)
    return lin_edge(identity).t().unflatten(0, (heads, -1))
