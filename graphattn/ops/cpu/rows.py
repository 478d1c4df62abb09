"""Adds rows into a table: the gradient of a gather."""

from typing import Any

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import loop
from graphattn.ops.cpu.tables import tiles
from graphattn.ops.values import checked_range


def scatter_sum(rows: Tensor, index: Tensor, size: int) -> Tensor:
    """``zeros(size, ...).index_add(0, index, rows)``, several times faster for narrow rows."""
    checked_range(index, 0, size - 1, "index", "so it was changed after the forward pass.")
    flat = memory.contiguous(rows, rows.dtype).view(rows.size(0), 1, -1)
    # In float64, as a row of a small table may be the sum of millions.
    total = torch.zeros(size, *flat.shape[1:], dtype=torch.float64, device="cpu")
    arguments = dict(total=total, rows=flat, index=index.contiguous(), count=index.size(0))
    _add_rows((rows.dtype, flat.size(2), index.dtype), 1, 1, arguments)
    return total.to(rows.dtype).view(size, *rows.shape[1:])


@kernel
def _add_rows(t: Any) -> None:
    for place in loop(0, t.count):
        total = t.total[t.index[place]]
        for tile in tiles(total):
            total[tile] += t.rows[place][tile].to(total.dtype)
