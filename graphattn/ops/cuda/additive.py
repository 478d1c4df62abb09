"""The gradients of GATv2's score, ``scale * <att, leaky_relu(z)>``::

    z[e]     = q[i] + k[j] + edge_k[e] + edge_key @ edge_attr[e]
    dz[e]    = scale * dscore[e] * att * leaky_relu'(z[e])
    datt     = scale * sum of dscore[e] * leaky_relu(z[e])

``dq`` and ``dk`` are the sums of ``dz`` by target and by source, so one kernel serves both.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops.contract import Operands, Settings, heads_of
from graphattn.ops.cuda import hubs
from graphattn.ops.cuda.plan import Plan, Side
from graphattn.ops.cuda.terms import by_feature, leaky_slope, plus_own, preactivation, times
from graphattn.ops.cuda.tiles import (
    Pointer,
    at,
    first_tile,
    load_rows,
    next_edges,
    open_rows,
    pitched,
    store_result,
    store_rows,
    sum_edges,
    tile_rows,
    tiling,
    zeros,
)

_CHUNK_ELEMENTS = 2**24


def gradients(
    x: Operands, plan: Plan, settings: Settings, grad_score: Tensor, wanted: frozenset[str]
) -> dict[str, Tensor]:
    """The gradients that reach ``x`` through the score: at least those in ``wanted``."""
    assert x.q is not None
    assert x.k is not None
    found = {}
    if wanted & {"q", "att"}:
        side = plan.by_target
        att_terms = grad_score.new_empty(len(side.segments), *x.q.shape[1:])
        found["q"] = _node_gradient(x, side, x.q, x.k, settings, grad_score, att_terms)
        found["att"] = att_terms.sum(0)
        del att_terms
    if "k" in wanted:
        found["k"] = _node_gradient(x, plan.by_source, x.k, x.q, settings, grad_score, None)
    if x.edge_key is not None and wanted & {"edge_key", "edge_attr"}:
        found |= _edge_gradients(x, plan, settings, grad_score, "edge_attr" in wanted)
    return found


def key_gradient(
    x: Operands, plan: Plan, settings: Settings, grad_score: Tensor, first: int, room: Tensor
) -> Tensor:
    """``room``, filled with the gradient of each edge's key from the edge ``first`` on.

    That is ``dz``, or for a dot product ``scale * dscore[e] * q[i]``.
    """
    count, heads, channels = room.shape
    tiles = tiling(x.v.itemsize, channels)
    _write_dz[tiles.grid(count * heads)](
        plan.sources, plan.targets, first, count, *pitched(x.q), *pitched(x.k),
        x.att, x.edge_attr, by_feature(x.edge_key), x.edge_k,
        grad_score, settings.scale, settings.negative_slope, room,
        HEADS=heads, GROUP=heads // x.v.size(1), K_HEADS=heads_of(x.edge_k, heads), C=channels,
        D=0 if x.edge_key is None else x.edge_key.size(2),
        ROWS=tiles.ROWS, num_warps=tiles.num_warps,
    )  # fmt: skip
    return room


def _node_gradient(
    x: Operands,
    side: Side,
    own: Tensor,
    other: Tensor,
    settings: Settings,
    grad_score: Tensor,
    att_terms: Tensor | None,
) -> Tensor:
    heads, channels = settings.heads, own.size(2)
    sums, tiles = hubs.gradient_buffers(side, heads, own), tiling(own.itemsize, channels)
    _sum_dz[tiles.strided_grid(len(side.segments) * heads)](
        side.edges, side.neighbours, side.segments, len(side.segments),
        *pitched(own), *pitched(other), x.att, x.edge_attr, by_feature(x.edge_key), x.edge_k,
        grad_score, settings.scale, settings.negative_slope, *sums, att_terms,
        HEADS=heads, OWN_GROUP=heads // own.size(1), OTHER_GROUP=heads // other.size(1),
        K_HEADS=heads_of(x.edge_k, heads),
        C=channels, D=0 if x.edge_key is None else x.edge_key.size(2), **tiles._asdict(),
    )  # fmt: skip
    return hubs.merged(side, sums)


def _edge_gradients(
    x: Operands, plan: Plan, settings: Settings, grad_score: Tensor, with_edge_attr: bool
) -> dict[str, Tensor]:
    """Both are matrix products with ``dz``, which is made for one chunk of edges at a time."""
    assert x.edge_key is not None
    assert x.edge_attr is not None
    (heads, channels, features), num_edges = x.edge_key.shape, len(x.edge_attr)
    chunk = min(triton.cdiv(num_edges, 4), triton.cdiv(_CHUNK_ELEMENTS, heads * channels))
    room = grad_score.new_empty(chunk, heads, channels)
    matrix = x.edge_key.reshape(-1, features).float()
    grad_key = matrix.new_zeros(matrix.shape)
    grad_attr = matrix.new_empty(num_edges if with_edge_attr else 0, features)

    for first in range(0, num_edges, chunk):
        edges = slice(first, first + chunk)
        dz = key_gradient(x, plan, settings, grad_score, first, room[: num_edges - first])
        dz = dz.flatten(1)
        unmasked = grad_score[edges].any(1, keepdim=True)
        grad_key.addmm_(dz.t(), x.edge_attr[edges].float().where(unmasked, 0))
        if with_edge_attr:
            torch.mm(dz, matrix, out=grad_attr[edges])
    return {"edge_key": grad_key.view(heads, channels, features), "edge_attr": grad_attr}


@triton.jit(do_not_specialize=["num_segments", "own_pitch", "other_pitch"])
def _sum_dz(
    edges: Pointer, neighbours: Pointer, segments: Pointer, num_segments: tl.int64,
    own: Pointer, own_pitch: tl.int32, other: Pointer, other_pitch: tl.int32,
    att: Pointer, edge_attr: Pointer, edge_key: Pointer, edge_k: Pointer,
    grad_score: Pointer, scale: tl.float32, negative_slope: tl.float32,
    result: Pointer, parts: Pointer, att_terms: Pointer,
    HEADS: tl.constexpr, OWN_GROUP: tl.constexpr, OTHER_GROUP: tl.constexpr, K_HEADS: tl.constexpr,
    C: tl.constexpr, D: tl.constexpr, ROWS: tl.constexpr, EDGES: tl.constexpr,
) -> None:  # fmt: skip
    tile = first_tile()
    while tile * ROWS < num_segments * HEADS:
        rows, longest = open_rows(segments, num_segments, tile, HEADS, ROWS)
        head = rows.head
        here = load_rows(own, at(rows.node, head // OWN_GROUP, own_pitch), rows.real, C)
        slope_sum, value_sum = zeros(ROWS, C), zeros(ROWS, C)

        done = 0
        while done < longest:
            edge, neighbour, live = next_edges(edges, neighbours, rows, done, EDGES)
            there = load_rows(other, at(neighbour, head // OTHER_GROUP, other_pitch), live, C)
            factor = tl.load(grad_score + at(edge, head, HEADS), live, 0.0)
            z = plus_own(here + there, edge_k, edge, head, live, HEADS, K_HEADS, C)
            z = preactivation(z, edge_attr, edge_key, edge, head, live, C, D)
            slope = factor * leaky_slope(z, negative_slope)
            slope_sum += sum_edges(slope)
            value_sum += sum_edges(times(slope, z))
            done += EDGES

        att_h = load_rows(att, head, rows.real, C)
        store_result(result, parts, rows, scale * att_h * slope_sum, HEADS, C)
        if att_terms is not None:
            store_rows(att_terms, at(rows.segment, head, HEADS), scale * value_sum, rows.real, C)
        tile += tl.num_programs(0)


@triton.jit(do_not_specialize=["first", "count", "q_pitch", "k_pitch"])
def _write_dz(
    sources: Pointer, targets: Pointer, first: tl.int64, count: tl.int64,
    q: Pointer, q_pitch: tl.int32, k: Pointer, k_pitch: tl.int32,
    att: Pointer, edge_attr: Pointer, edge_key: Pointer, edge_k: Pointer,
    grad_score: Pointer, scale: tl.float32, negative_slope: tl.float32, dz: Pointer,
    HEADS: tl.constexpr, GROUP: tl.constexpr, K_HEADS: tl.constexpr,
    C: tl.constexpr, D: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    item, head = tile_rows(first_tile(), HEADS, ROWS)
    edge, real = first + item, item < count
    q_i = load_rows(q, at(tl.load(targets + edge, real, 0), head, q_pitch), real, C)
    factor = scale * tl.load(grad_score + at(edge, head, HEADS), real, 0.0)
    if att is None:
        values = times(factor, q_i)
    else:
        k_j = load_rows(k, at(tl.load(sources + edge, real, 0), head // GROUP, k_pitch), real, C)
        z = plus_own(q_i + k_j, edge_k, edge, head, real, HEADS, K_HEADS, C)
        z = preactivation(z, edge_attr, edge_key, edge, head, real, C, D)
        values = factor * load_rows(att, head, real, C) * leaky_slope(z, negative_slope)
    store_rows(dz, at(item, head, HEADS), values, real, C)
