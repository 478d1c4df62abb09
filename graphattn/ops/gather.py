"""A row for each edge, from a table or a node tensor."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.ops import dispatch, memory
from graphattn.ops.eager import is_eager, is_plain_cpu
from graphattn.ops.values import FEW, checked_range

_MANY_ROWS, _COPIES = 4096, 256


def gather(table: Tensor, index: Tensor) -> Tensor:
    """``table.index_select(0, index)``, with a faster gradient."""
    if not torch.compiler.is_compiling() and index.shape[0] >= _MANY_ROWS:
        if is_plain_cpu(table) and index.size(0) >= table.size(0) and table.numel():
            return _Gather.apply(table, index)
        if table.is_cuda and is_eager(table) and table.requires_grad and _is_crowded(table, index):
            return _gather_from_copies(table, index)
    return table.index_select(0, index)


def look_up(table: Tensor, ids: Tensor, name: str, complaint: str) -> Tensor:
    """The rows of ``table`` at the int64 ``ids``, and zeros at -1. See ``checked_range``."""
    # If no id is -1, the table needs no row of zeros, and the ids need no shift.
    if is_eager(ids, on_cpu=True) and ids.numel() and not ids.is_inference():
        ends = ids.tolist() if ids.numel() < FEW else list(map(int, ids.aminmax()))
        if min(ends) >= 0 and max(ends) < table.shape[0]:
            return gather(table, ids)
    ids = checked_range(ids, -1, table.size(0) - 1, name, complaint)
    return gather(F.pad(table, (0, 0, 1, 0)), ids + 1)


def _is_crowded(table: Tensor, index: Tensor) -> bool:
    return index.size(0) >= 16 * _COPIES * max(table.size(0), 16)


def _gather_from_copies(table: Tensor, index: Tensor) -> Tensor:
    """On a GPU the gradient is a sum of atomic adds, and those to one address wait for each other.

    With the edges dealt over copies of the table, they spread over as many times the addresses.
    """
    copy = torch.arange(index.size(0), device=index.device) % _COPIES
    return table.repeat_interleave(_COPIES, 0).index_select(0, copy.add_(index, alpha=_COPIES))


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, index: Tensor) -> Tensor:
        ctx.save_for_backward(index)
        ctx.table_shape = table.shape
        rows = memory.empty(index.size(0), *table.shape[1:], dtype=table.dtype)
        return torch.index_select(table, 0, index, out=rows)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (index,) = ctx.saved_tensors
        if not torch.is_grad_enabled() and (kernels := dispatch.cpu_kernels("auto", grad)):
            return kernels.scatter_sum(grad, index, ctx.table_shape[0]), None
        return grad.new_zeros(ctx.table_shape).index_add(0, index, grad), None
