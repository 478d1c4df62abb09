"""When a fused kernel can stand in for a layer's ``propagate``."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.nn import MessagePassing, SumAggregation
from torch_geometric.nn.dense.linear import Linear

_STEPS = ("message", "aggregate", "update", "edge_update", "message_and_aggregate")
_HOOKS = tuple(
    f"_{step}_forward_{kind}"
    for step in ("propagate", "message", "aggregate", "edge_update")
    for kind in ("pre_hooks", "hooks")
)


def departure(layer: MessagePassing, defined_by: type) -> str | None:
    """How ``layer`` is built to compute something other than the kernel does, if it is.

    ``defined_by`` is the class whose ``message`` the kernel computes.
    """
    if type(layer._modules.get("aggr_module")) is not SumAggregation:
        return f"aggr={layer.aggr!r} is not a sum"
    if layer.decomposed_layers != 1:
        return "decomposed_layers splits the messages"
    own, cls = layer.__dict__, type(layer)
    for step in _STEPS:
        if step in own or (
            cls is not defined_by and getattr(cls, step) is not getattr(defined_by, step)
        ):
            return f"{cls.__name__} overrides {step}()"
    for step in ("propagate", "edge_updater"):
        # PyG swaps these for methods that it generates, in modules that it names after them.
        home = home_of(layer, step)
        if home != MessagePassing.__module__ and not home.endswith(f"_{step}"):
            return f"{type(layer).__name__} overrides {step}()"
    lin_edge = layer._modules.get("lin_edge")
    if lin_edge is not None and not (is_plain_linear(lin_edge) and lin_edge.bias is None):
        return "lin_edge is replaced"
    return None


def home_of(layer: Module, method: str) -> str:
    """The name of the module that defines one of the layer's methods."""
    owner: Any = layer if method in layer.__dict__ else type(layer)
    return getattr(owner, method).__module__


def is_plain_linear(module: Module) -> bool:
    """Whether ``module`` is PyG's ``Linear``, with its own ``forward``."""
    return type(module) is Linear and "forward" not in module.__dict__


def bare_weight(linear: Any) -> Tensor | None:
    """The weight of ``linear``, if a call does no more than multiply by it."""
    if not is_plain_linear(linear) or has_hooks(linear) or has_global_hooks():
        return None
    weight, bias = map(linear._parameters.get, ("weight", "bias"))
    return weight if type(weight) is Parameter and bias is None else None


def is_bare(module: Module) -> bool:
    """Whether a call of ``module`` runs its class's ``forward``, and no hook of its own."""
    return not has_hooks(module) and "forward" not in module.__dict__


def plain_parameters(module: Module, shape: tuple[int, ...], dtype: torch.dtype) -> tuple | None:
    """The weight of this ``shape`` and the bias, if a CPU kernel can read both as they are."""
    own = module._parameters
    if len(own) != 2 or (weight := own.get("weight")) is None or "bias" not in own:
        return None
    for t, size in (weight, shape), (own["bias"], shape[:1]):
        if t is not None and not (
            type(t) is Parameter
            and t.shape == size
            and t.dtype is dtype
            and t.is_cpu
            and t.is_contiguous()
        ):
            return None
    return weight, own["bias"]


def has_global_hooks() -> bool:
    """Whether a hook is registered for every module at once."""
    home = torch.nn.modules.module
    return bool(
        home._global_forward_hooks
        or home._global_forward_pre_hooks
        or home._global_backward_hooks
        or home._global_backward_pre_hooks
    )


def has_hooks(module: Module) -> bool:
    """Whether calling ``module`` does more than run its ``forward``."""
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
    )


def watcher(layer: MessagePassing) -> str | None:
    """What needs to see the messages of ``layer`` just now, if anything does."""
    if layer.explain:
        return "an explainer masks the messages"
    own = layer.__dict__
    if any([own[name] for name in _HOOKS]) or has_hooks(layer._modules["aggr_module"]):  # noqa: C419
        return "a hook watches the messages"
    lin_edge: Any = layer._modules.get("lin_edge")
    if lin_edge is not None and (has_global_hooks() or not _only_updates_its_weight(lin_edge)):
        return "a hook watches lin_edge"
    return None


def _only_updates_its_weight(linear: Module) -> bool:
    """Whether its hooks, if any, are just those of a lazy, pruned or normalised weight."""
    return not (
        linear._forward_hooks or linear._backward_hooks or linear._backward_pre_hooks
    ) and all(
        hook.__module__.startswith(("torch.nn.utils.", Linear.__module__))
        for hook in linear._forward_pre_hooks.values()
    )
