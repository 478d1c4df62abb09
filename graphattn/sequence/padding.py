"""Keeps padding from having any effect: by what it holds, or by the places that it takes."""

import operator
from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.eager import autocasts, is_eager
from graphattn.sequence.algebra import Band, Mask, is_causal
from graphattn.sequence.grid import Grid, Positions, Reach
from graphattn.sequence.patterns import Flagged, Keys, Padding

_HUGE = 1e15  # Its square still fits in float32.


class Unpadded(NamedTuple):
    """A self-attention mask under which each sequence is attended as it would be alone."""

    mask: Mask | None
    pattern: Mask | None  # The same, but for the padding.
    real: Tensor | None = None  # [rows, all tokens so far]
    positions: Tensor | None = None  # For RoPE and the biases, where they differ from the places.


def unpad(mask: Mask | None, grid: Grid, earlier: Tensor | None) -> Unpadded:
    """Let the real tokens close up. ``earlier`` marks those among the tokens of a cache.

    Unless the mask is causal, only leading tokens count as padding: ``flagged`` picks entities too.
    """
    factors = [] if mask is None else mask._factors()
    keys = [factor for factor in factors if isinstance(factor, Keys)]
    if mask is None or not (keys or earlier is not None):
        return Unpadded(mask, mask)
    if not grid.growing and all(isinstance(factor, Padding) for factor in keys):
        return Unpadded(mask, mask)
    return _unpad(mask, grid, earlier)


@torch.compiler.disable
def _unpad(mask: Mask, grid: Grid, earlier: Tensor | None) -> Unpadded:
    mask._fit(grid)
    real = _real_tokens(mask, grid, earlier)
    rest = [factor for factor in mask._factors() if not isinstance(factor, Keys)]
    if not rest:
        return Unpadded(mask, None)
    pattern = reduce(operator.and_, rest)
    if real.all():
        return Unpadded(pattern, pattern)

    leading = (real.cumsum(1) == 0).sum(1, keepdim=True) * real.any(1, keepdim=True)
    places = torch.arange(grid.num_keys, device=real.device)
    # Padding after the last real token keeps counting on, so it changes nothing until one follows.
    skipped = ((~real).cumsum(1) * real).cummax(1).values.maximum(leading)
    has_gaps = is_causal(mask) and bool((skipped != leading).any())
    skipped = skipped if has_gaps else leading
    if not (grid.growing or skipped.any()):
        return Unpadded(mask, pattern)
    counted = Positions((places - skipped).clamp(min=0), real.sum(1, keepdim=True), skipped)
    pattern = pattern._at(counted, evenly=not (has_gaps or grid.growing))
    if is_causal(mask):
        pattern = Band("causal()", Reach(ahead=0)) & pattern
    positions = places - skipped + leading if has_gaps else None
    return Unpadded(pattern & Flagged(real), pattern, real, positions)


def _real_tokens(mask: Mask, grid: Grid, earlier: Tensor | None) -> Tensor:
    row, start = grid.axes()[0].squeeze(2), grid.num_keys - grid.queries.size(0)
    places = torch.arange(grid.num_keys, device=row.device)
    known = places.expand(grid.rows, -1) >= 0
    if earlier is not None:
        known = F.pad(earlier, (0, grid.queries.size(0)), value=True)
    real = stated = known
    keys = [factor for factor in mask._factors() if isinstance(factor, Keys)]
    if keys:
        flags = (_flags(factor, row, places, known, start) for factor in keys)
        stated = reduce(operator.and_, flags).expand_as(known)
        real = known & stated
    if not torch.equal(stated[:, :start], known[:, :start]):
        raise InputError(
            f"{mask} marks other tokens of the cache as padding than the earlier steps did. Only "
            "add to the flags or the lengths, or start a new KVCache."
        )
    return real


def _flags(keys: Keys, row: Tensor, places: Tensor, known: Tensor, start: int) -> Tensor:
    """With a cache, lengths count the real tokens so far, and the new ones come first."""
    if not isinstance(keys, Padding) or start == 0:
        return keys._key_label(row, places)
    new = keys.lengths(row) - known[:, :start].sum(1, keepdim=True)
    if not (new > 0).any() or (new < 0).any():
        raise InputError(
            "masks.padding leaves this step no real token. With a cache, the lengths count all "
            "real tokens so far: add the new ones, or leave the padding out of the mask, since the "
            "cache remembers it. To feed padding alone, use masks.flagged."
        )
    return known & (places - start < new)


def hidden_tokens(mask: Mask | None, grid: Grid, pairs: Mapping[str, Any]) -> Tensor | None:
    """``[rows or 1, keys]``: some of those that no query attends, by the mask or a pair input."""
    hidden = None
    if mask is not None and mask._has_table:
        hidden = _hidden_by(mask, grid)
    for name in () if grid.growing else ("edge_keep", "edge_bias"):
        closed = closed_pairs(name, pairs.get(name), grid)
        if closed is not None:
            hidden = closed.all(1) if hidden is None else hidden | closed.all(1)
    return hidden


@torch.compiler.disable
def _hidden_by(mask: Mask, grid: Grid) -> Tensor | None:
    mask._fit(grid)
    return mask._hides(grid)


def closed_pairs(name: str, matrix: Any, grid: Grid, floor: float = -torch.inf) -> Tensor | None:
    """``[rows or 1, query, key]``: the pairs that ``edge_keep`` or ``edge_bias`` hides."""
    if not isinstance(matrix, Tensor):
        return None
    matrix = matrix.unsqueeze(0) if matrix.dim() == 2 else matrix
    if matrix.shape[:3] not in (grid.shape, (1, *grid.shape[1:])):
        return None  # pair_bias reports the wrong shape.
    closed = matrix == 0 if name == "edge_keep" else matrix <= floor
    return closed if closed.dim() == 3 else closed.flatten(3).all(3)


def scrubbed(x: Tensor, hidden: Tensor | None) -> Tensor:
    """``[rows, n, ...]``, with zeros for NaN and for numbers that would overflow in hidden tokens.

    Their weight of 0 keeps any other value out of the results and the gradients.
    """
    if hidden is None or is_tame(x):
        return x
    hidden = hidden.view(*hidden.shape, *[1] * (x.dim() - 2))
    return torch.where(hidden & ~(x.abs() <= _limit(x)), 0, x)


def is_tame(x: Tensor) -> bool:
    """Whether ``x`` is known to need no scrubbing. Only the CPU looks."""
    if not x.is_floating_point():
        return True
    is_readable = x.is_cpu and is_eager(x)
    return is_readable and all(abs(end.item()) <= _limit(x) for end in x.detach().aminmax())


def _limit(x: Tensor) -> float:
    dtype = torch.get_autocast_dtype(x.device.type) if autocasts(x.device) else x.dtype
    return min(_HUGE, torch.finfo(dtype).max)


def scrubbed_rows(matrix: Any, hidden: Tensor | None) -> Any:
    """A ``[query, key]`` or ``[rows, query, key, ...]`` input, without NaN at hidden queries."""
    if hidden is None or not isinstance(matrix, Tensor) or not matrix.is_floating_point():
        return matrix
    rows = matrix.unsqueeze(0) if matrix.dim() <= 2 else matrix
    rows_fit = len(rows) == len(hidden) or 1 in (len(rows), len(hidden))
    if rows.dim() < 3 or rows.size(1) != hidden.size(1) or not rows_fit:
        return matrix  # pair_bias reports the wrong shape.
    if rows.is_cpu and is_eager(rows) and rows.detach().max() < torch.inf:
        return matrix
    hidden = hidden.view(*hidden.shape, *[1] * (rows.dim() - 2))
    return torch.where(hidden & ~(rows < torch.inf), 0, rows)
