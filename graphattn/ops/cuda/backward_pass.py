"""The gradients. With ``g`` for the gradient of ``out`` and ``kept = dropout * weight``::

    dv[j]       = sum of kept[e] * g[i]                              by source, gathers g
    pull[e]     = kept[e] * <g[i], v[j]> + weight[e] * dweight[e]    in the same walk
    dscore[e]   = pull[e] - weight[e] * (sum of pull over the edges that enter i)
    dq[i]       = scale * sum of dscore[e] * k[j]                    by target, gathers k
    dk[j]       = scale * sum of dscore[e] * q[i]                    by source, gathers q

Starting by source spares a gather of ``v``. Each walk owns the rows it writes: no atomics.
A relation multiplies whatever a walk gathers. ``edge_v`` and ``edge_k`` get the terms of ``dv`` and
``dk`` before their sums.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops.contract import Operands, Outputs, Settings, fold_heads, heads_of
from graphattn.ops.cuda import additive, hubs, plan_cache, relations
from graphattn.ops.cuda.plan import Plan, Side
from graphattn.ops.cuda.terms import after_dropout, dropout_arguments, prepared, related, times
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
    store_rows,
    sum_edges,
    tile_rows,
    tiling,
    zeros,
)


def backward(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    weights: Tensor,
    grad: Outputs,
    wanted: frozenset[str],
) -> dict[str, Tensor]:
    """See ``graphattn.ops.contract.Kernels``."""
    x = prepared(x)
    if x.edge_attr is not None and settings.sum_edges and grad.edge_out is None:
        grad = grad._replace(edge_out=x.v.new_zeros(*grad.out.shape[:2], x.edge_attr.size(1)))
    weights = weights.contiguous()
    with torch.cuda.device_of(edge_index):
        plan = plan_cache.plan_for(edge_index, x.v.size(0), settings)
        found, pull = _value_gradients(x, plan.by_source, seed, settings, weights, grad)
        grad_score = None
        if wanted - {"v", "relation_value", "edge_v"}:
            grad_score = _score_gradient(plan, pull, weights)
            score = _dot_gradients if x.att is None else additive.gradients
            found |= score(x, plan, settings, grad_score, wanted) | {"bias": grad_score}
            if x.edge_k is not None and "edge_k" in wanted:
                room = hubs.per_query_head(x.edge_k, settings.heads)
                found["edge_k"] = additive.key_gradient(x, plan, settings, grad_score, 0, room)
            if "edge_attr" in wanted and (x.edge_query is not None or settings.sum_edges):
                rest = _feature_gradient(x, plan, seed, settings, weights, grad, grad_score)
                found["edge_attr"] = found["edge_attr"] + rest if "edge_attr" in found else rest
        if wanted & {"relation_key", "relation_value"}:
            known = weights, grad.out, grad_score
            found |= relations.gradients(x, plan, seed, settings, *known, wanted)
    return {name: _like(found[name], getattr(x, name)) for name in wanted}


def _like(gradient: Tensor, operand: Tensor) -> Tensor:
    """Sum over the query heads that share a head of the operand, and take on its type."""
    return fold_heads(gradient, operand.size(1)).to(operand.dtype)


def _value_gradients(
    x: Operands, side: Side, seed: Tensor | None, settings: Settings, weights: Tensor, grad: Outputs
) -> tuple[dict[str, Any], Tensor]:
    heads, (_, kv_heads, channels) = settings.heads, x.v.shape
    features = 0 if grad.edge_out is None else grad.edge_out.size(2)
    grad_v, pull = hubs.gradient_buffers(side, heads, x.v), torch.empty_like(weights)
    grad_edge_v = None if x.edge_v is None else hubs.per_query_head(x.edge_v, heads)
    tiles = tiling(x.v.itemsize, channels, features)
    _pull_values[tiles.strided_grid(len(side.segments) * heads)](
        side.edges, side.neighbours, side.segments, len(side.segments),
        *pitched(x.v), x.edge_attr if features else None, x.edge_type, x.relation_value, weights,
        *dropout_arguments(seed, settings.dropout), *pitched(grad.out), dense(grad.edge_out),
        weights if grad.weights is None else dense(grad.weights), int(grad.weights is not None),
        *grad_v, pull, x.edge_v, grad_edge_v, V_HEADS=heads_of(x.edge_v, heads),
        HEADS=heads, GROUP=heads // kv_heads, C_V=channels, D=features, **tiles._asdict(),
    )  # fmt: skip
    return {"v": hubs.merged(side, grad_v), "edge_v": grad_edge_v}, pull


def _score_gradient(plan: Plan, pull: Tensor, weights: Tensor) -> Tensor:
    """``dscore``, in the memory of ``pull``."""
    side, heads = plan.by_target, pull.size(1)
    pull_sum = _weighted_sum(side, pull, None, hubs.buffers(side, heads, 1, torch.float32), 1.0)
    _center[flat_grid(pull.numel())](
        pull, weights, plan.targets, pull_sum, pull.numel(), HEADS=heads
    )
    return pull


def _dot_gradients(
    x: Operands, plan: Plan, settings: Settings, grad_score: Tensor, wanted: frozenset[str]
) -> dict[str, Tensor]:
    """Each factor of a dot product gets the sum of the other, weighted by ``dscore``."""

    own_edges = plan.by_target._replace(neighbours=plan.by_target.edges)

    def gradient(name: str, side: Side, other: Tensor | None) -> Tensor:
        sums = hubs.gradient_buffers(side, settings.heads, getattr(x, name))
        relation = (None, None) if side is own_edges else (x.edge_type, x.relation_key)
        return _weighted_sum(side, grad_score, other, sums, settings.scale, *relation)

    found = {}
    if "q" in wanted:
        found["q"] = gradient("q", plan.by_target, x.k)
        if x.edge_k is not None:
            found["q"] += gradient("q", own_edges, x.edge_k)
    if "k" in wanted:
        found["k"] = gradient("k", plan.by_source, x.q)
    if "edge_query" in wanted and x.edge_attr is not None:
        found["edge_query"] = gradient("edge_query", own_edges, x.edge_attr.unsqueeze(1))
    return found


def _weighted_sum(
    side: Side,
    factors: Tensor,
    table: Tensor | None,
    sums: hubs.Buffers,
    scale: float,
    edge_type: Tensor | None = None,
    relation: Tensor | None = None,
) -> Tensor:
    """For each node, ``scale * sum of factors[e] * table[neighbour]``, or of the factors alone."""
    _, heads, width = sums[0].shape
    tiles = tiling((factors if table is None else table).itemsize, width)
    _sum_neighbours[tiles.strided_grid(len(side.segments) * heads)](
        side.edges, side.neighbours, side.segments, len(side.segments),
        factors, *pitched(table), edge_type, relation, scale, *sums,
        HEADS=heads, GROUP=1 if table is None else heads // table.size(1), WIDTH=width,
        **tiles._asdict(),
    )  # fmt: skip
    return hubs.merged(side, sums)


def _feature_gradient(
    x: Operands,
    plan: Plan,
    seed: Tensor | None,
    settings: Settings,
    weights: Tensor,
    grad: Outputs,
    grad_score: Tensor,
) -> Tensor:
    assert x.edge_attr is not None
    result = torch.empty_like(x.edge_attr)
    num_edges, features = result.shape
    tiles = tiling(result.itemsize, features)
    _pull_features[tiles.grid(num_edges)](
        plan.targets, num_edges, grad_score, dense(x.edge_query), settings.scale,
        weights, *dropout_arguments(seed, settings.dropout), dense(grad.edge_out), result,
        HEADS=settings.heads, D=features, ROWS=tiles.ROWS, num_warps=tiles.num_warps,
    )  # fmt: skip
    return result


@triton.jit(
    do_not_specialize=["num_segments", "v_pitch", "threshold", "grad_pitch", "has_grad_weights"]
)
def _pull_values(
    edges: Pointer, targets: Pointer, segments: Pointer, num_segments: tl.int64,
    v: Pointer, v_pitch: tl.int32, edge_attr: Pointer,
    edge_type: Pointer, relation: Pointer, weights: Pointer,
    seed: Pointer, threshold: tl.int64, gain: tl.float32,
    grad_out: Pointer, grad_pitch: tl.int32, grad_edge_out: Pointer,
    grad_weights: Pointer, has_grad_weights: tl.int32,
    grad_v: Pointer, grad_v_parts: Pointer, pull: Pointer,
    edge_v: Pointer, grad_edge_v: Pointer, V_HEADS: tl.constexpr,
    HEADS: tl.constexpr, GROUP: tl.constexpr, C_V: tl.constexpr, D: tl.constexpr,
    ROWS: tl.constexpr, EDGES: tl.constexpr,
) -> None:  # fmt: skip
    tile = first_tile()
    while tile * ROWS < num_segments * HEADS:
        rows, longest = open_rows(segments, num_segments, tile, HEADS, ROWS)
        v_j = load_rows(v, at(rows.node, rows.head // GROUP, v_pitch), rows.real, C_V)
        summed = zeros(ROWS, C_V)

        done = 0
        while done < longest:
            edge, target, live = next_edges(edges, targets, rows, done, EDGES)
            place = at(edge, rows.head, HEADS)
            g_i = load_rows(grad_out, at(target, rows.head, grad_pitch), live, C_V)
            grad_i = related(g_i, relation, edge_type, edge, rows.head, live, HEADS, C_V)
            weight = tl.load(weights + place, live, 0.0)
            grad_weight = tl.load(grad_weights + place, only_if(live, has_grad_weights), 0.0)
            if grad_edge_out is not None:
                edge_grad_i = load_rows(grad_edge_out, at(target, rows.head, HEADS), live, D)
                attr_e = load_rows(edge_attr, edge, live, D)

            kept = after_dropout(weight, edge, rows.head, seed, threshold, gain)
            summed += sum_edges(times(kept, grad_i))
            grad_kept = dot(grad_i, v_j)
            if edge_v is not None:
                own = at(edge, rows.head // (HEADS // V_HEADS), V_HEADS)
                grad_kept += dot(g_i, load_rows(edge_v, own, live, C_V))
                store_rows(grad_edge_v, place, times(kept, g_i), live, C_V)
            if grad_edge_out is not None:
                grad_kept += dot(edge_grad_i, attr_e)
            tl.store(pull + place, times(kept, grad_kept) + times(weight, grad_weight), live)
            done += EDGES

        store_result(grad_v, grad_v_parts, rows, summed, HEADS, C_V)
        tile += tl.num_programs(0)


@triton.jit(do_not_specialize=["num_segments", "pitch"])
def _sum_neighbours(
    edges: Pointer, neighbours: Pointer, segments: Pointer, num_segments: tl.int64,
    factors: Pointer, table: Pointer, pitch: tl.int32, edge_type: Pointer, relation: Pointer,
    scale: tl.float32, result: Pointer, parts: Pointer,
    HEADS: tl.constexpr, GROUP: tl.constexpr, WIDTH: tl.constexpr,
    ROWS: tl.constexpr, EDGES: tl.constexpr,
) -> None:  # fmt: skip
    tile = first_tile()
    while tile * ROWS < num_segments * HEADS:
        rows, longest = open_rows(segments, num_segments, tile, HEADS, ROWS)
        summed = zeros(ROWS, WIDTH)

        done = 0
        while done < longest:
            edge, neighbour, live = next_edges(edges, neighbours, rows, done, EDGES)
            term = tl.load(factors + at(edge, rows.head, HEADS), live, 0.0)
            if table is not None:
                row = at(neighbour, rows.head // GROUP, pitch)
                there = load_rows(table, row, live, WIDTH)
                there = related(there, relation, edge_type, edge, rows.head, live, HEADS, WIDTH)
                term = times(term, there)
            summed += sum_edges(term)
            done += EDGES

        store_result(result, parts, rows, scale * summed, HEADS, WIDTH)
        tile += tl.num_programs(0)


@triton.jit(do_not_specialize=["size"])
def _center(
    pull: Pointer, weights: Pointer, targets: Pointer, pull_sum: Pointer, size: tl.int64,
    HEADS: tl.constexpr,
) -> None:  # fmt: skip
    index, real = flat_block(size)
    row = at(tl.load(targets + index // HEADS, real, 0), index % HEADS, HEADS)
    expected = times(tl.load(weights + index, real, 0.0), tl.load(pull_sum + row, real, 0.0))
    tl.store(pull + index, tl.load(pull + index, real, 0.0) - expected, real)


@triton.jit(do_not_specialize=["num_edges", "threshold"])
def _pull_features(
    targets: Pointer, num_edges: tl.int64,
    grad_score: Pointer, edge_query: Pointer, scale: tl.float32,
    weights: Pointer, seed: Pointer, threshold: tl.int64, gain: tl.float32, grad_edge_out: Pointer,
    result: Pointer, HEADS: tl.constexpr, D: tl.constexpr, ROWS: tl.constexpr,
) -> None:  # fmt: skip
    """``sum over h of scale * dscore[e,h] * edge_query[i,h] + kept[e,h] * dedge_out[i,h]``."""
    edge, head = tile_rows(first_tile(), 1, ROWS)
    real = edge < num_edges
    target = tl.load(targets + edge, real, 0)
    summed = zeros(ROWS, D)
    for _ in range(HEADS):
        place, row = at(edge, head, HEADS), at(target, head, HEADS)
        if edge_query is not None:
            factor = scale * tl.load(grad_score + place, real, 0.0)
            summed += times(factor, load_rows(edge_query, row, real, D))
        if grad_edge_out is not None:
            weight = tl.load(weights + place, real, 0.0)
            kept = after_dropout(weight, edge, head, seed, threshold, gain)
            summed += times(kept, load_rows(grad_edge_out, row, real, D))
        head += 1
    store_rows(result, edge, summed, real, D)
