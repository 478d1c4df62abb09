"""The gradients of the relations' vectors, each a sum over the edges of one relation::

drelation_key[r]   = scale * sum of dscore[e] * q[i] * k[j]
drelation_value[r] = sum of kept[e] * g[i] * v[j]
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops.contract import Operands, Settings
from graphattn.ops.cuda import hubs
from graphattn.ops.cuda.plan import SEGMENT_EDGES, Plan, Side
from graphattn.ops.cuda.terms import after_dropout, dropout_arguments, times
from graphattn.ops.cuda.tiles import (
    Pointer,
    at,
    first_tile,
    load_rows,
    next_edges,
    open_rows,
    pitched,
    store_rows,
    sum_edges,
    tiling,
    zeros,
)


def gradients(
    x: Operands,
    plan: Plan,
    seed: Tensor | None,
    settings: Settings,
    weights: Tensor,
    grad_out: Tensor,
    grad_score: Tensor | None,
    wanted: frozenset[str],
) -> dict[str, Tensor]:
    """The gradients of ``relation_key`` and ``relation_value``, as far as they are ``wanted``."""
    assert x.edge_type is not None
    side, heads = _by_relation(x.edge_type, plan.sources, x.num_relations), settings.heads
    terms = {
        "relation_key": (grad_score, x.q, x.k, settings.scale, None),
        "relation_value": (weights, grad_out, x.v, 1.0, seed),
    }
    found = {}
    for name in terms.keys() & wanted:
        factors, at_target, at_source, scale, own_seed = terms[name]
        assert at_source is not None
        _, kv_heads, width = at_source.shape
        sums, tiles = hubs.buffers(side, heads, width, x.v.dtype), tiling(x.v.itemsize, width)
        _sum_products[tiles.strided_grid(len(side.segments) * heads)](
            side.edges, side.neighbours, side.segments, len(side.segments), plan.targets,
            factors, *dropout_arguments(own_seed, settings.dropout),
            *pitched(at_target), *pitched(at_source), scale, sums[1],
            HEADS=heads, GROUP=heads // kv_heads, WIDTH=width, **tiles._asdict(),
        )  # fmt: skip
        found[name] = hubs.merged(side, sums)
    return found


def _by_relation(edge_type: Tensor, sources: Tensor, num_relations: int) -> Side:
    """The edges grouped by relation, each relation a hub.

    There are as many segments as any types could need, the spare ones empty. So no size depends on
    the data, and nothing waits for the device.
    """
    types, edges = edge_type.sort(stable=True)
    relation = torch.arange(num_relations + 1, dtype=types.dtype, device=types.device)
    starts = torch.searchsorted(types, relation)
    count = (starts.diff() + SEGMENT_EDGES - 1) // SEGMENT_EDGES
    first_slot = count.cumsum(0) - count
    slot = torch.arange(len(types) // SEGMENT_EDGES + num_relations, device=types.device)
    owner = torch.searchsorted(first_slot, slot, right=True) - 1
    start = starts[owner] + (slot - first_slot[owner]) * SEGMENT_EDGES
    length = (starts[owner + 1] - start).clamp(0, SEGMENT_EDGES)
    segments = torch.stack([owner, start, length, slot], 1)[length.argsort(descending=True)]
    table = torch.stack([relation[:-1], first_slot, count], 1)
    return Side(edges.int(), sources[edges], segments.int(), table.int(), num_relations, len(slot))


@triton.jit(do_not_specialize=["num_segments", "threshold", "target_pitch", "source_pitch"])
def _sum_products(
    edges: Pointer, sources: Pointer, segments: Pointer, num_segments: tl.int64, targets: Pointer,
    factors: Pointer, seed: Pointer, threshold: tl.int64, gain: tl.float32,
    at_target: Pointer, target_pitch: tl.int32, at_source: Pointer, source_pitch: tl.int32,
    scale: tl.float32, parts: Pointer,
    HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr,
    ROWS: tl.constexpr, EDGES: tl.constexpr,
) -> None:  # fmt: skip
    tile = first_tile()
    while tile * ROWS < num_segments * HEADS:
        rows, longest = open_rows(segments, num_segments, tile, HEADS, ROWS)
        head = rows.head
        summed = zeros(ROWS, WIDTH)

        done = 0
        while done < longest:
            edge, source, live = next_edges(edges, sources, rows, done, EDGES)
            target = tl.load(targets + edge, live, 0)
            row_i = load_rows(at_target, at(target, head, target_pitch), live, WIDTH)
            row_j = load_rows(at_source, at(source, head // GROUP, source_pitch), live, WIDTH)
            factor = tl.load(factors + at(edge, head, HEADS), live, 0.0)
            factor = after_dropout(factor, edge, head, seed, threshold, gain)
            summed += sum_edges(times(factor, row_i * row_j))
            done += EDGES

        store_rows(parts, at(rows.slot, head, HEADS), scale * summed, rows.real, WIDTH)
        tile += tl.num_programs(0)
