"""Scores, softmax and weighted sum, in one walk over the edges that enter each target."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops.contract import Operands, Outputs, Settings, heads_of
from graphattn.ops.cuda import hubs, plan_cache
from graphattn.ops.cuda.plan import Plan
from graphattn.ops.cuda.terms import (
    after_dropout,
    by_feature,
    dropout_arguments,
    exp_below,
    leaky_slope,
    plus_own,
    preactivation,
    prepared,
    related,
    share,
    softmax_step,
    times,
)
from graphattn.ops.cuda.tiles import (
    Pointer,
    at,
    dense,
    dot,
    first_tile,
    flat_block,
    flat_grid,
    load_rows,
    next_edges,
    only_if,
    open_rows,
    pitched,
    store_result,
    sum_edges,
    tiling,
    zeros,
)
from graphattn.ops.sync import may_read


def forward(x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings) -> Outputs:
    """See ``graphattn.ops.contract.Kernels``."""
    with torch.cuda.device_of(edge_index):
        plan = plan_cache.plan_for(edge_index, x.v.size(0), settings)
        if not may_read(edge_index):
            plan_cache.watch(plan, edge_index)
        return _run(prepared(x), plan, seed, settings)


def _run(x: Operands, plan: Plan, seed: Tensor | None, settings: Settings) -> Outputs:
    side, heads, num_edges = plan.by_target, settings.heads, len(plan.targets)
    _, kv_heads, value_channels = x.v.shape
    channels = 0 if x.q is None else x.q.size(2)
    features = 0 if x.edge_attr is None else x.edge_attr.size(1)

    out = hubs.buffers(side, heads, value_channels, x.v.dtype)
    edge_out = hubs.buffers(side, heads, features, x.v.dtype) if settings.sum_edges else None
    stats = hubs.buffers(side, heads, 2, torch.float32)
    scores = x.v.new_empty(num_edges if settings.keep_weights else 1, heads, dtype=torch.float32)

    tiled_features = features if settings.sum_edges or x.edge_query is not None else 0
    tiles = tiling(x.v.itemsize, channels, value_channels, tiled_features)
    _attend[tiles.strided_grid(len(side.segments) * heads)](
        side.edges, side.neighbours, side.segments, len(side.segments), plan.stale,
        *pitched(x.q), *pitched(x.k), *pitched(x.v), dense(x.bias),
        x.edge_attr, dense(x.edge_query), x.att, by_feature(x.edge_key),
        x.edge_type, x.relation_key, x.relation_value, x.edge_k, x.edge_v,
        settings.scale, settings.negative_slope, *dropout_arguments(seed, settings.dropout),
        *out, *(edge_out or (None, None)), *stats, scores, int(settings.keep_weights),
        HEADS=heads, GROUP=heads // kv_heads, C=channels, C_V=value_channels, D=features,
        K_HEADS=heads_of(x.edge_k, heads), V_HEADS=heads_of(x.edge_v, heads),
        BIAS_HEADS=0 if x.bias is None else x.bias.size(1), **tiles._asdict(),
    )  # fmt: skip
    return Outputs(
        hubs.merged(side, out, stats),
        None if edge_out is None else hubs.merged(side, edge_out, stats),
        _weights(scores, plan, stats[0]) if settings.keep_weights else None,
    )


def _weights(scores: Tensor, plan: Plan, stats: Tensor) -> Tensor:
    """``stats`` holds each target's top score and total weight, with the hubs' already merged."""
    size = scores.numel()
    _normalize[flat_grid(size)](scores, plan.targets, stats, size, HEADS=scores.size(1))
    return scores


@triton.jit(
    do_not_specialize=["num_segments", "q_pitch", "k_pitch", "v_pitch", "threshold", "keep_scores"]
)
def _attend(
    edges: Pointer, sources: Pointer, segments: Pointer, num_segments: tl.int64, stale: Pointer,
    q: Pointer, q_pitch: tl.int32, k: Pointer, k_pitch: tl.int32, v: Pointer, v_pitch: tl.int32,
    bias: Pointer, edge_attr: Pointer, edge_query: Pointer, att: Pointer, edge_key: Pointer,
    edge_type: Pointer, relation_key: Pointer, relation_value: Pointer,
    edge_k: Pointer, edge_v: Pointer,
    scale: tl.float32, negative_slope: tl.float32,
    seed: Pointer, threshold: tl.int64, gain: tl.float32,
    out: Pointer, out_parts: Pointer, edge_out: Pointer, edge_out_parts: Pointer,
    stats: Pointer, stats_parts: Pointer, scores: Pointer, keep_scores: tl.int32,
    HEADS: tl.constexpr, GROUP: tl.constexpr, C: tl.constexpr, C_V: tl.constexpr, D: tl.constexpr,
    K_HEADS: tl.constexpr, V_HEADS: tl.constexpr, BIAS_HEADS: tl.constexpr,
    ROWS: tl.constexpr, EDGES: tl.constexpr,
) -> None:  # fmt: skip
    tile = first_tile()
    while tile * ROWS < num_segments * HEADS:
        rows, longest = open_rows(segments, num_segments, tile, HEADS, ROWS)
        head, kv_head = rows.head, rows.head // GROUP
        if q is not None:
            q_i = load_rows(q, at(rows.node, head, q_pitch), rows.real, C)
        if att is not None:
            att_h = load_rows(att, head, rows.real, C)
        if edge_query is not None:
            edge_query_i = load_rows(edge_query, at(rows.node, head, HEADS), rows.real, D)
        if edge_out is not None:
            edge_sum = zeros(ROWS, D)
        top, total, value_sum = zeros(ROWS, 1) - float("inf"), zeros(ROWS, 1), zeros(ROWS, C_V)

        done = 0
        while done < longest:
            edge, source, live = next_edges(edges, sources, rows, done, EDGES)
            if q is not None:
                k_j = load_rows(k, at(source, kv_head, k_pitch), live, C)
                k_j = related(k_j, relation_key, edge_type, edge, head, live, HEADS, C)
            v_j = load_rows(v, at(source, kv_head, v_pitch), live, C_V)
            v_j = related(v_j, relation_value, edge_type, edge, head, live, HEADS, C_V)
            v_j = plus_own(v_j, edge_v, edge, head, live, HEADS, V_HEADS, C_V)
            if edge_query is not None or edge_out is not None:
                attr_e = load_rows(edge_attr, edge, live, D)
            score = tl.full((ROWS, EDGES, 1), 0.0, tl.float32)
            if bias is not None:
                score = tl.load(bias + at(edge, head % BIAS_HEADS, BIAS_HEADS), live, 0.0)
            unmasked = live & (score != -float("inf"))

            if att is not None:
                z = plus_own(q_i + k_j, edge_k, edge, head, live, HEADS, K_HEADS, C)
                z = preactivation(z, edge_attr, edge_key, edge, head, live, C, D)
                score += scale * dot(att_h, z * leaky_slope(z, negative_slope))
            elif q is not None:
                k_j = plus_own(k_j, edge_k, edge, head, live, HEADS, K_HEADS, C)
                score += scale * dot(q_i, k_j)
            if edge_query is not None:
                score += scale * dot(edge_query_i, attr_e)
            score = tl.where(unmasked, score, -float("inf"))

            top, decay, weight = softmax_step(top, score, tl.max(score, 1, keep_dims=True))
            total = total * decay + sum_edges(weight)
            weight = after_dropout(weight, edge, head, seed, threshold, gain)
            value_sum = value_sum * decay + sum_edges(times(weight, v_j))
            if edge_out is not None:
                edge_sum = edge_sum * decay + sum_edges(times(weight, attr_e))
            tl.store(scores + at(edge, head, HEADS), score, only_if(live, keep_scores))
            done += EDGES

        total = tl.where(tl.load(stale) != 0, float("nan"), total)
        store_result(out, out_parts, rows, share(value_sum, total), HEADS, C_V)
        if edge_out is not None:
            store_result(edge_out, edge_out_parts, rows, share(edge_sum, total), HEADS, D)
        # Kept apart: as one logarithm they would lose the weights' digits when scores are large.
        top_and_total = tl.where(tl.arange(0, 2)[None, None, :] == 0, top, total)
        store_result(stats, stats_parts, rows, top_and_total, HEADS, 2)
        tile += tl.num_programs(0)


@triton.jit(do_not_specialize=["size"])
def _normalize(
    scores: Pointer, targets: Pointer, stats: Pointer, size: tl.int64, HEADS: tl.constexpr
) -> None:
    """Turn the ``[E, H]`` scores into weights, in place."""
    index, real = flat_block(size)
    row = at(tl.load(targets + index // HEADS, real, 0), index % HEADS, HEADS)
    top, total = tl.load(stats + 2 * row, real, 0.0), tl.load(stats + 2 * row + 1, real, 0.0)
    score = tl.load(scores + index, real, 0.0)
    tl.store(scores + index, times(exp_below(score, top), share(1.0, total)), real)
