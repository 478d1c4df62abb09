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
from graphattn.ops.eager import is_plain_cpu


def project(maps: Sequence[tuple[Any, Tensor]], backend: str = "auto") -> list[Tensor]:
    """``[linear(x) for linear, x in maps]``."""
    if torch.compiler.is_compiling() or has_global_hooks():
        return [linear(x) for linear, x in maps]
    groups: dict[int, list[Any]] = {}
    for linear, x in maps:
        groups.setdefault(id(x), [x]).append(linear)
    results = {key: iter(_project(backend, *group)) for key, group in groups.items()}
    return [next(results[id(x)]) for _, x in maps]


def _project(backend: str, x: Tensor, *linears: Any) -> Sequence[Tensor]:
    parameters, widths = [], [x.size(1)]
    for linear in linears:
        own = linear._parameters
        if not is_plain_linear(linear) or has_hooks(linear) or own.keys() != {"weight", "bias"}:
            return [linear(x) for linear in linears]
        parameters += own["weight"], own["bias"]
        widths.append(linear.out_channels)
    if is_plain_cpu(x, *parameters):
        kernels = dispatch.cpu_kernels(backend)
        if kernels and kernels.linear.takes(widths) and _are_packed(widths, x, *parameters):
            return _SharedInput.apply(kernels.linear, x, *parameters)
        if _is_large(x, min(widths[1:])):
            return _SharedInput.apply(None, x, *parameters)
    return [linear(x) for linear in linears]


def _are_packed(widths: list[int], x: Tensor, *parameters: Tensor | None) -> bool:
    """Whether a kernel can read these by their addresses."""
    shapes = [shape for width in widths[1:] for shape in ((width, widths[0]), (width,))]
    for t, shape in zip(parameters, shapes, strict=True):
        if t is not None and not (t.shape == shape and t.dtype is x.dtype and t.is_contiguous()):
            return False
    return x.dtype is torch.float32 and x.size(0) > 0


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


class _SharedInput(torch.autograd.Function):
    """``x @ weight.T + bias`` for each ``weight, bias`` that follows ``x``.

    ``kernels`` is ``graphattn.ops.cpu.linear``, or ``None`` for torch's products.
    """

    @staticmethod
    def forward(ctx: Any, kernels: Any, x: Tensor, *parameters: Tensor) -> tuple[Tensor, ...]:
        weights, biases = parameters[::2], parameters[1::2]
        ctx.save_for_backward(x, *weights)
        ctx.set_materialize_grads(False)
        ctx.kernels = kernels
        if kernels is not None:
            return tuple(kernels.forward(x.contiguous(), weights, biases))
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
        _, wants_x, *wanted = ctx.needs_input_grad
        is_first_order = not torch.is_grad_enabled() and is_plain_cpu(*grads)
        if (
            ctx.kernels
            and is_first_order
            and all(wanted[::2])
            and not any(g is None for g in grads)
        ):
            packed = [memory.contiguous(t, torch.float32) for t in (x, *weights, *grads)]
            count = 1 + len(weights)
            d_x, found = ctx.kernels.backward(packed[0], packed[1:count], packed[count:], wants_x)
            return None, d_x, *[d if want else None for d, want in zip(found, wanted, strict=True)]
        d_x = None
        d_parameters: list[Tensor | None] = []
        for place, (weight, grad) in enumerate(zip(weights, grads, strict=True)):
            if grad is None:
                d_parameters += [None, None]
                continue
            if is_first_order:
                grad = memory.contiguous(grad, grad.dtype)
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
        return None, d_x, *d_parameters
