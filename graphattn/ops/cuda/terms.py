"""The pieces of the formula that several kernels compute, and must compute alike."""

from typing import Any

import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops import dropout
from graphattn.ops.contract import Operands
from graphattn.ops.cuda.tiles import Pointer, Tile, at, dense, load_rows

(_SHIFT_0, _FACTOR_0), (_SHIFT_1, _FACTOR_1), (_SHIFT_2, _) = (
    map(tl.constexpr, step) for step in dropout.MIX_STEPS
)
_HEAD_STEP = tl.constexpr(dropout.HEAD_STEP)


def dropout_arguments(seed: Tensor | None, p: float) -> tuple[Tensor | None, int, float]:
    """The ``seed``, ``threshold`` and ``gain`` of ``after_dropout``."""
    return dense(seed), dropout.threshold(p), dropout.gain(p)


def by_feature(edge_key: Tensor | None) -> Tensor | None:
    """``edge_key`` as ``[H, D, C]``, the layout that ``preactivation`` reads."""
    return None if edge_key is None else dense(edge_key.transpose(1, 2))


def prepared(x: Operands) -> Operands:
    """Dense tables, and types that stay inside them even after an edit that torch did not see."""
    names = "edge_attr", "att", "relation_key", "relation_value", "edge_k", "edge_v"
    edge_type = None if x.edge_type is None else x.edge_type.clamp(0, x.num_relations - 1)
    tables: dict[str, Any] = {name: dense(getattr(x, name)) for name in names}
    return x._replace(edge_type=edge_type, **tables)


@triton.jit
def related(
    rows: Tile, table: Pointer, edge_type: Pointer, edge: Tile, head: Tile, live: Tile,
    HEADS: tl.constexpr, WIDTH: tl.constexpr,
) -> Tile:  # fmt: skip
    """``rows * table[edge_type[e], h]``."""
    if table is not None:
        rows *= load_rows(table, at(tl.load(edge_type + edge, live, 0), head, HEADS), live, WIDTH)
    return rows


@triton.jit
def plus_own(
    rows: Tile, table: Pointer, edge: Tile, head: Tile, live: Tile,
    HEADS: tl.constexpr, OWN_HEADS: tl.constexpr, WIDTH: tl.constexpr,
) -> Tile:  # fmt: skip
    """``rows + table[e, h]``, for ``edge_k`` or ``edge_v``, which has ``OWN_HEADS``."""
    if table is not None:
        rows += load_rows(table, at(edge, head // (HEADS // OWN_HEADS), OWN_HEADS), live, WIDTH)
    return rows


@triton.jit
def _mix(x: Tile) -> Tile:
    # The hash wraps around on purpose, which TRITON_DEBUG=1 would report as an overflow.
    x = tl.mul(x ^ (x >> _SHIFT_0), _FACTOR_0, sanitize_overflow=False)
    x = tl.mul(x ^ (x >> _SHIFT_1), _FACTOR_1, sanitize_overflow=False)
    return x ^ (x >> _SHIFT_2)


@triton.jit
def after_dropout(
    weight: Tile, edge: Tile, head: Tile, seed: Pointer, threshold: tl.tensor, gain: tl.tensor
) -> Tile:
    """``weight`` times ``graphattn.ops.dropout.factors``."""
    if seed is not None:
        hashed = _mix(edge.to(tl.uint32) ^ tl.load(seed).to(tl.uint32))
        step = tl.mul(head.to(tl.uint32), _HEAD_STEP, sanitize_overflow=False)
        step = tl.add(step, tl.load(seed + 1).to(tl.uint32), sanitize_overflow=False)
        hashed = _mix(tl.add(hashed, step, sanitize_overflow=False))
        weight *= tl.where(hashed >= threshold.to(tl.uint32), gain, 0.0)
    return weight


@triton.jit
def preactivation(
    q_plus_k: Tile, edge_attr: Pointer, edge_key: Pointer, edge: Tile, head: Tile, live: Tile,
    C: tl.constexpr, D: tl.constexpr,
) -> Tile:  # fmt: skip
    """``q[i,h] + k[j,h] + edge_key[h] @ edge_attr[e]``, the inside of the additive score."""
    if edge_key is not None:
        for feature in range(D):
            amount = load_rows(edge_attr, at(edge, feature, D), live, 1)
            q_plus_k += amount * load_rows(edge_key, at(head, feature, D), head >= 0, C)
    return q_plus_k


@triton.jit
def times(factor: Tile, x: Tile) -> Tile:
    """``factor * x``, which is 0 for a masked edge's factor of 0 even if ``x`` is NaN."""
    return tl.where(factor == 0, 0.0, factor * x)


@triton.jit
def leaky_slope(z: Tile, negative_slope: tl.tensor) -> Tile:
    """The derivative of ``leaky_relu`` at ``z``. Times ``z``, it is the value."""
    return tl.where(z > 0, 1.0, negative_slope)


@triton.jit
def exp_below(score: Tile, top: Tile) -> Tile:
    """``exp(score - top)``, and 0 for a score of ``-inf`` whatever the top is."""
    return tl.exp(score - tl.where(score == -float("inf"), 0.0, top))


@triton.jit
def share(part: Tile, total: Tile) -> Tile:
    """``part / total``, and 0 in a row that has no weight at all."""
    return part / tl.where(total == 0, 1.0, total)


@triton.jit
def softmax_step(top: Tile, score: Tile, step_top: Tile) -> tuple:
    """One step of a running softmax: the new top score, the factor that brings earlier sums to
    it, and the weights of ``score`` before their division by the total."""
    new_top = tl.maximum(top, step_top)
    return new_top, exp_below(top, new_top), exp_below(score, new_top)
