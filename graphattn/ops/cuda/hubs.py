"""Results by node, and the merging of a hub's partial results in a fixed order."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops.cuda.plan import Side
from graphattn.ops.cuda.terms import share, softmax_step
from graphattn.ops.cuda.tiles import Pointer, at, load_rows, store_rows, sum_edges, zeros

_MERGE_TILE = 2048

# A result [nodes, H, width], and the float32 slots [slots, H, width] that its hubs write to.
Buffers = tuple[Tensor, Tensor]


def buffers(side: Side, heads: int, width: int, dtype: torch.dtype) -> Buffers:
    """Room for a result of this side."""
    return (
        side.edges.new_empty(side.num_nodes, heads, width, dtype=dtype),
        side.edges.new_empty(max(side.num_slots, 1), heads, width, dtype=torch.float32),
    )


def gradient_buffers(side: Side, heads: int, operand: Tensor) -> Buffers:
    """Room for an operand's gradient by query head: in float32 if heads are still to be summed."""
    dtype = operand.dtype if operand.size(1) == heads else torch.float32
    return buffers(side, heads, operand.size(2), dtype)


def per_query_head(operand: Tensor, heads: int) -> Tensor:
    """The same for an operand with a row for each edge, which no two programs share."""
    dtype = operand.dtype if operand.size(1) == heads else torch.float32
    return operand.new_empty(len(operand), heads, operand.size(2), dtype=dtype)


def merged(side: Side, sums: Buffers, softmax: Buffers | None = None) -> Tensor:
    """The result, with each hub's slots added up.

    With ``softmax``, each slot is a weighted mean with its own top score and total weight, and
    these two are merged as well.
    """
    result, parts = sums
    _, heads, width = result.shape
    if side.num_slots:
        slots_per_step = min(max(_MERGE_TILE // triton.next_power_of_2(width), 1), 64)
        _merge[(len(side.hubs) * heads,)](
            side.hubs, result, parts, *(softmax or (None, None)),
            HEADS=heads, WIDTH=width, SLOTS=slots_per_step, num_warps=4 if width <= 4096 else 16,
        )  # fmt: skip
    return result


@triton.jit
def _merge(
    hubs: Pointer, result: Pointer, parts: Pointer, stats: Pointer, part_stats: Pointer,
    HEADS: tl.constexpr, WIDTH: tl.constexpr, SLOTS: tl.constexpr,
) -> None:  # fmt: skip
    hub, head = hubs + 3 * (tl.program_id(0) // HEADS), tl.program_id(0) % HEADS
    node, first, count = tl.load(hub), tl.load(hub + 1), tl.load(hub + 2)
    top, total, summed = -float("inf"), 0.0, zeros(1, WIDTH)

    done = 0
    while done < count:
        step = done + tl.arange(0, SLOTS)[None, :, None]
        row, live = at(first + step, head, HEADS), step < count
        part = load_rows(parts, row, live, WIDTH)
        if stats is not None:
            part_top = tl.load(part_stats + 2 * row, live, -float("inf"))
            part_total = tl.load(part_stats + 2 * row + 1, live, 0.0)
            top, decay, weight = softmax_step(top, part_top, tl.max(part_top))
            total = total * decay + tl.sum(weight * part_total)
            summed, part = summed * decay, weight * part_total * part
        summed += sum_edges(part)
        done += SLOTS

    place = at(node, head, HEADS)
    if stats is not None:
        summed = share(summed, total)
        tl.store(stats + 2 * place, top)
        tl.store(stats + 2 * place + 1, total)
    store_rows(result, place, summed, True, WIDTH)
