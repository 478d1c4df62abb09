"""A layer's linear maps, applied together.

Beside a fused kernel they are most of a step, and on the CPU a third of their time goes to page
faults and to adding up the gradients of a shared input. Maps of the usual widths have a kernel.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.nn.core.fusion import has_global_hooks, has_hooks, is_plain_linear
from graphattn.ops import dispatch, memory
from graphattn.ops.eager import EagerFunction, is_plain_cpu


def project(maps: Sequence[tuple[Any, Tensor]], channels: int, backend: str) -> list[Tensor]:
    """``linear(x)`` for each ``linear, x`` of ``maps``, as ``[N, heads, channels]``."""
    if torch.compiler.is_compiling() or has_global_hooks():
        return [linear(x).unflatten(1, (-1, channels)) for linear, x in maps]
    groups: dict[int, list[Any]] = {}
    for linear, x in maps:
        groups.setdefault(id(x), [x]).append(linear)
    results = {key: iter(_project(channels, backend, *group)) for key, group in groups.items()}
    return [next(results[id(x)]) for _, x in maps]


def _project(channels: int, backend: str, x: Tensor, *linears: Any) -> Sequence[Tensor]:
    parameters = _bare_parameters(x, linears, channels)
    if parameters and is_plain_cpu(x, *parameters):
        widths = [linear.out_channels for linear in linears]
        kernels = dispatch.cpu_kernels(backend)
        if kernels and kernels.linear.takes(x, widths):
            return _SharedInput.apply(kernels.linear, channels, x, *parameters)
        if _is_large(x, min(widths)):
            return _SharedInput.apply(None, channels, x, *parameters)
    return [linear(x).unflatten(1, (-1, channels)) for linear in linears]


def _bare_parameters(x: Tensor, linears: Sequence[Any], channels: int) -> list[Tensor | None]:
    """Each weight and bias, or none unless they fit ``x`` and the maps do no more than use them."""
    parameters: list[Tensor | None] = []
    for linear in linears:
        own = linear._parameters
        if not is_plain_linear(linear) or has_hooks(linear) or own.keys() != {"weight", "bias"}:
            return []
        weight, bias, width = own["weight"], own["bias"], linear.out_channels
        if weight.shape != (width, x.size(1)) or weight.dtype is not x.dtype or width % channels:
            return []
        if bias is not None and (bias.shape != (width,) or bias.dtype is not x.dtype):
            return []
        parameters += weight, bias
    return parameters


def add_skip(out: Tensor, skip: Tensor) -> Tensor:
    """``out + skip``, for the heads' output and the skip connection."""
    if _is_large(out, out.size(1)) and out.dtype == skip.dtype and is_plain_cpu(out, skip):
        return _Sum.apply(out, skip)
    return out + skip


def swapped(x: Tensor) -> Tensor:
    """``x.transpose(0, 1).contiguous()``, for three dimensions."""
    if _is_large(x, x.size(1) * x.size(2)) and is_plain_cpu(x) and min(x.shape[:2]) > 1:
        return _Swap.apply(x)
    return x.transpose(0, 1).contiguous()


def batched_product(a: Tensor, b: Tensor) -> Tensor:
    """``torch.bmm(a, b)``."""
    if _is_large(a, a.size(1) * b.size(2)) and is_plain_cpu(a, b):
        return _BatchedProduct.apply(a, b)
    return torch.bmm(a, b)


class _Swap(EagerFunction):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.transpose(0, 1)
        return memory.empty(*x.shape, dtype=x.dtype).copy_(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return swapped(grad)


class _BatchedProduct(EagerFunction):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return torch.bmm(a, b, out=memory.empty(*a.shape[:2], b.size(2), dtype=a.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), (wants_a, wants_b) = ctx.saved_tensors, ctx.needs_input_grad
        return batched_product(grad, b.mT) if wants_a else None, a.mT @ grad if wants_b else None


class _Sum(EagerFunction):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        return torch.add(a, b, out=memory.empty(*a.shape, dtype=a.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor]:
        return grad, grad


def _is_large(x: Tensor, width: int) -> bool:
    """Whether a result of this width gains. A compiler must not see the test, or it would guard."""
    return (
        not torch.compiler.is_compiling() and x.size(0) * width * x.element_size() >= memory.LARGE
    )


class _SharedInput(EagerFunction):
    """``x @ weight.T + bias``, cut into heads, for each ``weight, bias`` that follows ``x``.

    ``kernels`` is ``graphattn.ops.cpu.linear``, or ``None`` for torch's products.
    """

    @staticmethod
    def forward(
        ctx: Any, kernels: Any, channels: int, x: Tensor, *parameters: Tensor
    ) -> tuple[Tensor, ...]:
        weights, biases = parameters[::2], parameters[1::2]
        ctx.save_for_backward(x, *weights)
        ctx.set_materialize_grads(False)
        ctx.kernels = kernels
        rows = x.size(0)
        results = tuple(
            [memory.empty(rows, w.size(0) // channels, channels, dtype=x.dtype) for w in weights]
        )
        if kernels is not None:
            kernels.forward(x, weights, biases, results)
            return results
        for weight, bias, result in zip(weights, biases, results, strict=True):
            if bias is None:
                torch.mm(x, weight.t(), out=result.flatten(1))
            else:
                torch.addmm(bias, x, weight.t(), out=result.flatten(1))
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        _, _, wants_x, *wanted = ctx.needs_input_grad
        is_first_order = not torch.is_grad_enabled() and is_plain_cpu(*grads)
        if (
            ctx.kernels
            and is_first_order
            and all(wanted[::2])
            and not any(g is None for g in grads)
        ):
            d_x, found = ctx.kernels.backward(x, weights, grads, wants_x)
            return (
                None,
                None,
                d_x,
                *[d if want else None for d, want in zip(found, wanted, strict=True)],
            )
        d_x = None
        d_parameters: list[Tensor | None] = []
        for place, (weight, grad) in enumerate(zip(weights, grads, strict=True)):
            if grad is None:
                d_parameters += [None, None]
                continue
            if is_first_order:
                grad = memory.contiguous(grad, grad.dtype)
            grad = grad.reshape(x.size(0), -1)
            wants_weight, wants_bias = wanted[2 * place : 2 * place + 2]
            d_parameters += [
                grad.t() @ x if wants_weight else None,
                grad.sum(0) if wants_bias else None,
            ]
            if not wants_x:
                continue
            if not is_first_order:
                d_x = grad @ weight if d_x is None else d_x + grad @ weight
            elif d_x is None:
                d_x = torch.mm(grad, weight, out=memory.empty(*x.shape, dtype=x.dtype))
            else:
                d_x.addmm_(grad, weight)
        return None, None, d_x, *d_parameters
