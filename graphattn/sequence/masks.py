"""Attention patterns. A mask is a graph: it gives edges, or a boolean matrix.

>>> (causal() & window(1)).dense(3).int()
tensor([[1, 0, 0],
        [1, 1, 0],
        [0, 1, 1]], dtype=torch.int32)
>>> (causal() & window(1)).edge_index(3)
tensor([[0, 0, 1, 1, 2],
        [0, 1, 1, 2, 2]])

Throughout, ``i`` is the position of the query and ``j`` that of the key.
"""

import operator
from collections.abc import Sequence
from functools import reduce
from numbers import Integral
from typing import Any

import torch
from torch import Tensor

from graphattn.errors import InputError, check_count
from graphattn.ops.arguments import plain_edge_index
from graphattn.ops.values import checked_range
from graphattn.sequence import patterns
from graphattn.sequence.algebra import Band, Mask
from graphattn.sequence.grid import FAR, MAX_PAIRS, Reach

__all__ = [
    "Mask",
    "block",
    "causal",
    "dilated",
    "flagged",
    "from_dense",
    "from_edges",
    "global_tokens",
    "groups",
    "hierarchical",
    "padding",
    "random",
    "strided",
    "window",
]


def causal() -> Mask:
    """``j <= i``."""
    return Band("causal()", Reach(ahead=0))


def window(radius: int) -> Mask:
    """``|i - j| <= radius``."""
    radius = check_count("radius", radius, least=0)
    return Band(f"window({radius})", Reach(radius, radius))


def strided(stride: int) -> Mask:
    """``i - j`` is a multiple of ``stride`` (Child et al. 2019)."""
    return patterns.Strided(min(check_count("stride", stride), FAR))


def dilated(radius: int, dilation: int) -> Mask:
    """Every ``dilation``-th token, ``radius`` of them to each side (Beltagy et al. 2020)."""
    dilation = check_count("dilation", dilation)
    return window(check_count("radius", radius, least=0) * dilation) & strided(dilation)


def hierarchical(radius: int, scales: Sequence[int] = (1, 4, 16)) -> Mask:
    """A dilated window at each scale: near tokens one by one, far ones ever more thinly."""
    if not isinstance(scales, Sequence) or not scales:
        raise InputError(f"scales is {scales!r}, but it must list dilations, such as (1, 4, 16).")
    return reduce(operator.or_, (dilated(radius, scale) for scale in scales))


def block(size: int) -> Mask:
    """``i // size == j // size``."""
    return patterns.Block(min(check_count("size", size), FAR))


def global_tokens(tokens: int | Sequence[int] | Tensor) -> Mask:
    """The first ``tokens`` tokens, or those at the listed positions, attend and serve all."""
    if isinstance(tokens, Integral):
        tokens = torch.arange(check_count("tokens", tokens), device="cpu")
    positions = _counts("tokens", tokens, {1: "a list of positions"})
    return patterns.Chosen(positions, queries=False) | patterns.Chosen(positions, queries=True)


def random(count: int, *, seed: int = 0) -> Mask:
    """Each token draws ``count`` of the tokens up to itself, and the two attend each other.

    Unlike BigBird's (Zaheer et al. 2020), the draw does not depend on the length. So it suits a KV
    cache, and ``& causal()`` leaves every query all its ``count`` keys.
    """
    count = min(check_count("count", count), MAX_PAIRS)
    return patterns.Random(count, check_count("seed", seed, least=0))


def padding(lengths: int | Sequence[int] | Tensor) -> Mask:
    """``j < lengths[b]`` in sequence ``b``. For padding on the left, see ``flagged``.

    With a cache, ``lengths`` counts the real tokens so far.
    """
    return patterns.Padding(_counts("lengths", lengths, {0: "a number", 1: "[batch]"}))


def flagged(flags: Tensor) -> Mask:
    """``flags[j]``, from ``[n]`` or ``[batch, n]`` booleans: entity tokens, say, or real ones."""
    return patterns.Flagged(_table("flags", flags, {1: "[n]", 2: "[batch, n]"}, boolean=True))


def groups(ids: Tensor) -> Mask:
    """``ids[i] == ids[j]``, from ``[n]`` or ``[batch, n]`` integers: documents, say."""
    return patterns.Groups(_table("ids", ids, {1: "[n]", 2: "[batch, n]"}, boolean=False))


def from_edges(edge_index: Tensor) -> Mask:
    """The edges ``j -> i`` of a graph over the positions. Parallel edges count once."""
    complaint = "but a position counts from 0, and stays below 2**31."
    edge_index = checked_range(plain_edge_index(edge_index), 0, MAX_PAIRS, "edge_index", complaint)
    return patterns.EdgeList(edge_index)


def from_dense(matrix: Tensor) -> Mask:
    """``matrix[i, j]``. ``True`` attends, which is the reverse of ``nn.MultiheadAttention``."""
    shapes = {2: "[query, key]", 3: "[batch, query, key]"}
    return patterns.Matrix(_table("matrix", matrix, shapes, boolean=True))


def _table(name: str, values: Any, shapes: dict[int, str], boolean: bool) -> Tensor:
    try:
        table = torch.as_tensor(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} must be a tensor, not {type(values).__name__}.") from error
    if table.dim() not in shapes or table.numel() == 0:
        wanted = " or ".join(shapes.values())
        raise InputError(f"{name} has shape {list(table.shape)}, but must be {wanted}, not empty.")
    if table.is_floating_point() or table.is_complex() or (table.dtype == torch.bool) != boolean:
        cure = (
            "booleans, with True to attend: call .bool(). Numbers to add go in edge_bias"
            if boolean
            else "integers. Booleans go to masks.flagged"
        )
        raise InputError(f"{name} is {table.dtype}, but it must hold {cure}.")
    return table


def _counts(name: str, values: Any, shapes: dict[int, str]) -> Tensor:
    table = _table(name, values, shapes, boolean=False).long()
    checked_range(table.reshape(-1), 0, MAX_PAIRS, name, "but it must count from 0.")
    return table
