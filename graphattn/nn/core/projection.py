"""A layer's linear maps, applied together.

Beside a fused kernel they are most of a step, and on the CPU a third of their time goes to page
faults and to adding up the gradients of a shared input. Maps of the usual widths have a kernel.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.nn.core.fusion import has_global_hooks, has_hooks, is_plain_linear, plain_parameters
from graphattn.ops import dispatch, memory
from graphattn.ops.eager import EagerFunction, check_unchanged, is_eager, is_plain_cpu


def project(
    x: Tensor, linears: Sequence[Any], channels: int, backend: str, skip: Any = None
) -> Sequence[Any]:
    """``linear(x)`` for each of ``linears`` as ``[N, heads, channels]``, and then ``skip(x)`` as
    it is, or ``None``."""
    maps = linears if skip is None else (*linears, skip)
    if is_plain_cpu(x) and all(map(is_plain_linear, maps)):
        widths, kernels = [linear.out_channels for linear in maps], dispatch.cpu_kernels(backend)
        kernels = kernels.linear if kernels and kernels.linear.takes(x, widths) else None
        if (kernels or _is_large(x, min(widths))) and (
            parameters := _bare_parameters(x, maps, channels)
        ):
            shapes = [(width // channels, channels) for width in widths[: len(linears)]]
            outs = _SharedInput.apply((kernels, [*shapes, widths[-1:]]), x, *parameters)
            return (*outs, None) if skip is None else outs
    # Not by unflatten, after which ONNX's tracer would fix the number of rows.
    heads = [t.view(-1, t.size(1) // channels, channels) for t in [linear(x) for linear in linears]]
    return *heads, None if skip is None else skip(x)


def _bare_parameters(x: Tensor, linears: Sequence[Any], channels: int) -> list[Any]:
    """Each weight and bias, or none unless they fit ``x`` and the maps do no more than use them."""
    parameters, features, dtype = list[Any](), x.shape[1], x.dtype
    for linear in linears:
        own = plain_parameters(linear, (linear.out_channels, features), dtype)
        if own is None or has_hooks(linear) or linear.out_channels % channels:
            return []
        parameters += own
    return [] if has_global_hooks() else parameters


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


def _is_large(x: Tensor, width: int) -> bool:
    """Whether a result of this width gains. A compiler must not see the test, or it would guard."""
    return (
        not torch.compiler.is_compiling() and x.size(0) * width * x.element_size() >= memory.LARGE
    )


class _SharedInput(EagerFunction):
    """``x @ weight.T + bias`` for each ``weight, bias`` that follows ``x``.

    ``options`` are ``graphattn.ops.cpu.linear``, or ``None`` for torch's products, and the shape
    of each result's rows.
    """

    @staticmethod
    def forward(ctx: Any, options: tuple, x: Tensor, *parameters: Any) -> tuple[Tensor, ...]:
        (ctx.kernels, shapes), weights, rows = options, parameters[::2], x.shape[0]
        _, wants_x, *wanted = ctx.needs_input_grad  # As in torch, the rest may change in place.
        saved = x if True in wanted[::2] else None, *(weights if wants_x else ())
        ctx.save_for_backward(*saved)
        ctx.shapes = [t.shape for t in saved if t is not None]
        ctx.set_materialize_grads(False)
        results = [memory.empty(rows, *shape, dtype=x.dtype) for shape in shapes[: len(weights)]]
        if ctx.kernels:
            ctx.kernels.forward(x, parameters, results)
            return tuple(results)
        for weight, bias, result in zip(weights, parameters[1::2], results, strict=True):
            if bias is None:
                torch.mm(x, weight.t(), out=result.flatten(1))
            else:
                torch.addmm(bias, x, weight.t(), out=result.flatten(1))
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        saved, (_, wants_x, *wanted) = ctx.saved_tensors, ctx.needs_input_grad
        check_unchanged(saved, ctx.shapes)
        x, *weights = saved
        is_first_order = not torch.is_grad_enabled() and is_eager(*saved, *grads, on_cpu=True)
        if (
            ctx.kernels
            and is_first_order
            and all(wanted[::2])
            and all(g is not None for g in grads)
        ):
            d_x, *found = ctx.kernels.backward(x, weights, grads)
            return None, d_x, *[d if want else None for d, want in zip(found, wanted, strict=True)]
        is_first_order = is_first_order and is_plain_cpu(*saved)
        d_x, found = None, list[Tensor | None]()
        for place, grad in enumerate(grads):
            if grad is None:
                found += [None, None]
                continue
            if is_first_order:
                grad = memory.contiguous(grad, grad.dtype)
            grad = grad.reshape(grad.size(0), grad.shape[1:].numel())
            wants_weight, wants_bias = wanted[2 * place : 2 * place + 2]
            found += [grad.t() @ x if wants_weight else None, grad.sum(0) if wants_bias else None]
            if not wants_x:
                continue
            weight = weights[place].to(grad.dtype)
            if not is_first_order:
                d_x = grad @ weight if d_x is None else d_x + grad @ weight
            elif d_x is None:
                d_x = memory.empty(grad.size(0), weight.size(1), dtype=grad.dtype)
                torch.mm(grad, weight, out=d_x)
            else:
                d_x.addmm_(grad, weight)
        return None, d_x, *found
