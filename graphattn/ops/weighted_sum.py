"""The last step of attention by itself, for weights that autograd must see on their way out."""

from typing import Any

import torch
from torch import Tensor

from graphattn.ops import reference
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import is_eager, is_plain_cpu


def weighted_sum(
    weights: Tensor, v: Tensor, edge_index: Tensor, num_targets: int, fused: bool
) -> Tensor:
    """``out[i,h] = sum of weights[e,h] * v[j,h]``, over checked edges. ``fused`` asks for the CPU
    kernel."""
    dtype = sum_dtype(v.dtype)
    operands = weights.to(dtype), v.to(dtype), edge_index, num_targets
    if fused and weights.numel() and is_eager(weights, v, edge_index):
        return _WeightedSum.apply(*operands).to(v.dtype)
    return reference.weighted_sum(*operands).to(v.dtype)


class _WeightedSum(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, weights: Tensor, v: Tensor, edge_index: Tensor, targets: int) -> Tensor:
        from graphattn.ops.cpu import passes  # LLVM loads with the first kernel.

        ctx.save_for_backward(weights, v, edge_index)
        return passes.weighted_sum(weights, v, edge_index, targets)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        from graphattn.ops.cpu import passes

        weights, v, edge_index = ctx.saved_tensors
        if not torch.is_grad_enabled() and is_plain_cpu(grad):
            return *passes.weighted_sum_backward(weights, v, edge_index, grad), None, None

        def run(weights: Tensor, v: Tensor) -> Tensor:
            return reference.weighted_sum(weights, v, edge_index, grad.size(0))

        return *torch.func.vjp(run, weights, v)[1](grad), None, None
