"""A layer's linear maps, applied together.

Beside a fused kernel they are most of a step, and on the CPU a third of their time goes to page
faults and to adding up the gradients of a shared input. The products themselves are torch's.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.nn.core.fusion import has_global_hooks, has_hooks, is_plain_linear
from graphattn.ops import memory
from graphattn.ops.eager import is_plain_cpu


def project(maps: Sequence[tuple[Any, Tensor]]) -> list[Tensor]:
    """``[linear(x) for linear, x in maps]``."""
    if not all(_can_bypass(linear, x) for linear, x in maps):
        return [linear(x) for linear, x in maps]
    results: dict[int, Tensor] = {}
    for x in {id(x): x for _, x in maps}.values():
        places = [place for place, (_, other) in enumerate(maps) if other is x]
        parameters = [t for place in places for t in (maps[place][0].weight, maps[place][0].bias)]
        results.update(zip(places, _SharedInput.apply(x, *parameters), strict=True))
    return [results[place] for place in range(len(maps))]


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


class _Swap(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        x = x.transpose(0, 1)
        return memory.empty(*x.shape, dtype=x.dtype).copy_(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return swapped(grad)


class _BatchedProduct(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, a: Tensor, b: Tensor) -> Tensor:
        ctx.save_for_backward(a, b)
        return torch.bmm(a, b, out=memory.empty(*a.shape[:2], b.size(2), dtype=a.dtype))

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
        (a, b), (wants_a, wants_b) = ctx.saved_tensors, ctx.needs_input_grad
        return batched_product(grad, b.mT) if wants_a else None, a.mT @ grad if wants_b else None


class _Sum(torch.autograd.Function):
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


def _can_bypass(linear: Any, x: Tensor) -> bool:
    return (
        is_plain_linear(linear)
        and _is_large(x, linear.out_channels)
        and is_plain_cpu(x, *(p for p in (linear.weight, linear.bias) if p is not None))
        and not has_hooks(linear)
        and not has_global_hooks()
    )


class _SharedInput(torch.autograd.Function):
    """``x @ weight.T + bias`` for each ``weight, bias`` that follows ``x``."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
        weights, biases = parameters[::2], parameters[1::2]
        ctx.save_for_backward(x, *weights)
        ctx.set_materialize_grads(False)
        results = tuple(memory.empty(x.size(0), w.size(0), dtype=x.dtype) for w in weights)
        for weight, bias, result in zip(weights, biases, results, strict=True):
            if bias is None:
                torch.mm(x, weight.t(), out=result)
            else:
                torch.addmm(bias, x, weight.t(), out=result)
        return results

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        x, *weights = ctx.saved_tensors
        d_x = None
        d_parameters: list[Tensor | None] = []
        for place, (weight, grad) in enumerate(zip(weights, grads, strict=True)):
            if grad is None:
                d_parameters += [None, None]
                continue
            in_place = not torch.is_grad_enabled() and is_plain_cpu(grad)
            if in_place:
                grad = memory.contiguous(grad, grad.dtype)
            wants_weight, wants_bias = ctx.needs_input_grad[1 + 2 * place : 3 + 2 * place]
            d_parameters += [
                grad.t() @ x if wants_weight else None,
                grad.sum(0) if wants_bias else None,
            ]
            if not ctx.needs_input_grad[0]:
                continue
            if not in_place:
                d_x = grad @ weight if d_x is None else d_x + grad @ weight
            elif d_x is None:
                d_x = torch.mm(grad, weight, out=memory.empty(*x.shape, dtype=x.dtype))
            else:
                d_x.addmm_(grad, weight)
        return d_x, *d_parameters
