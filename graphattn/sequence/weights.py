"""Two changes to all linear maps of a model: a fresh start, and 8-bit weights."""

import warnings
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn import Linear, Module, init
from torch_geometric.nn import Linear as GraphLinear

from graphattn.errors import InputError, check_choice, require_extra

Model = TypeVar("Model", bound=Module)


def initialize(model: Model, scheme: str = "xavier") -> Model:
    """Draw every ``torch.nn.Linear`` weight anew, zero its bias, and return the model.

    The variance is ``2 / (fan_in + fan_out)`` for ``"xavier"`` and ``2 / fan_in`` for ``"he"``.
    """
    check_choice("scheme", scheme, ("xavier", "he"))
    for linear in _linear_maps(model):
        if scheme == "xavier":
            init.xavier_uniform_(linear.weight)
        else:
            init.kaiming_normal_(linear.weight, nonlinearity="relu")
        if linear.bias is not None:
            init.zeros_(linear.bias)
    return model


def quantize_int8(model: Model, *, activations: bool = False) -> Model:
    """Give every ``torch.nn.Linear`` 8-bit weights through torchao, in place, for inference.

    With ``activations``, their inputs are rounded too, each token by itself, and the products are
    taken in integers. Attention itself stays in floating point. Returns the model, in eval mode.
    """
    maps = _linear_maps(model)
    ao = require_extra("torchao.quantization", "int8")
    config = ao.Int8DynamicActivationInt8WeightConfig if activations else ao.Int8WeightOnlyConfig
    ao.quantize_(model, config(set_inductor_config=False))  # Its default changes global settings.
    for linear in maps if activations else ():
        if hasattr(linear.weight, "dequantize") and type(linear.weight) is not torch.nn.Parameter:
            linear.register_forward_hook(_pass_gradient)
    return model.eval()


def _pass_gradient(linear: Any, args: tuple[Tensor, ...], out: Tensor) -> Tensor:
    if not (torch.is_grad_enabled() and args[0].requires_grad):
        return out
    return _StraightThrough.apply(out.detach(), args[0], linear.bias, linear)


class _StraightThrough(torch.autograd.Function):
    """Rounding the input has no useful gradient, so it gets that of the unrounded map."""

    @staticmethod
    def forward(ctx: Any, out: Tensor, x: Tensor, bias: Tensor | None, linear: Linear) -> Tensor:
        ctx.linear = linear
        return out.clone()

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        d_bias = grad.reshape(-1, grad.size(-1)).sum(0) if ctx.needs_input_grad[2] else None
        return None, grad @ ctx.linear.weight.dequantize().to(grad.dtype), d_bias, None


def _linear_maps(model: Module) -> list[Linear]:
    found = [module for module in model.modules() if isinstance(module, Linear)]
    if not found:
        raise InputError(
            f"{type(model).__name__} holds no torch.nn.Linear, so nothing would change. PyG's own "
            "Linear, which the graph layers use, is another class."
        )
    if skipped := sum(isinstance(module, GraphLinear) for module in model.modules()):
        warnings.warn(
            f"Only {len(found)} of the {len(found) + skipped} linear maps change. PyG's own "
            "Linear, which the graph layers use, is skipped.",
            stacklevel=3,
        )
    return found
