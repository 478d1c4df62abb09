"""How work is laid out over programs, and the loads and stores that all kernels share.

Tiles are ``[edges of a step, rows, channels]``, where a row is one head of one segment. Threads
spread over rows and channels, so a sum over edges stays within a thread. A kernel's sizes are
compile-time constants, and the graph's sizes never are.
"""

from functools import cache
from math import gcd
from typing import NamedTuple

import torch
import triton
import triton.language as tl
from torch import Tensor

Pointer = tl.tensor  # An operand that a call lacks is None, and its code is compiled out.
Tile = tl.tensor

FLAT_BLOCK = tl.constexpr(1024)
_WARP = 32
_LOAD_BYTES = 16


class Tiling(NamedTuple):
    """A kernel's launch options."""

    ROWS: int
    EDGES: int
    num_warps: int

    def grid(self, num_rows: int) -> tuple[int]:
        return (-(-num_rows // self.ROWS),)


@cache
def tiling(itemsize: int, *widths: int) -> Tiling:
    """Give each thread one vector load of a row's channels per edge. A width of 0 is unused."""
    lanes = max(_lanes(width, itemsize) for width in widths if width)
    if lanes <= _WARP:
        return Tiling(ROWS=4 * _WARP // lanes, EDGES=4, num_warps=4)
    return Tiling(ROWS=1, EDGES=4 if lanes <= 512 else 2, num_warps=min(max(lanes // 64, 1), 16))


def _lanes(width: int, itemsize: int) -> int:
    return triton.next_power_of_2(width) // gcd(width, _LOAD_BYTES // itemsize)


def dense(x: Tensor | None) -> Tensor | None:
    """``x``, contiguous and aligned for vector loads. Any other would compile a new kernel."""
    if x is None or (x.is_contiguous() and x.data_ptr() % _LOAD_BYTES == 0):
        return x
    return x.clone(memory_format=torch.contiguous_format)


def pitched(x: Tensor | None) -> tuple[Tensor | None, int]:
    """``[N, H, C]`` and the distance between its nodes, counted in heads.

    A slice of a joint projection is read where it lies; other layouts are copied.
    """
    if x is None:
        return None, 0
    _, heads, channels = x.shape
    pitch, rest = divmod(x.stride(0), channels)
    if x.stride()[1:] == (channels, 1) and not rest and x.data_ptr() % _LOAD_BYTES == 0:
        return x, pitch
    return dense(x), heads


class Rows(NamedTuple):
    """A program's rows, each field ``[1, ROWS, 1]``. Rows past the last segment are not real."""

    segment: Tile
    head: Tile
    real: Tile
    node: Tile
    start: Tile
    length: Tile
    slot: Tile


@triton.jit
def flat_block(size: tl.tensor) -> tuple:
    """A program's share of ``range(size)``, and which of it exists."""
    index = tl.program_id(0).to(tl.int64) * FLAT_BLOCK + tl.arange(0, FLAT_BLOCK)
    return index, index < size


@triton.jit
def program_rows(HEADS: tl.constexpr, ROWS: tl.constexpr) -> tuple:
    """The item (a segment or an edge) and the head of each of this program's rows."""
    row = tl.program_id(0).to(tl.int64) * ROWS + tl.arange(0, ROWS)[None, :, None]
    return row // HEADS, (row % HEADS).to(tl.int32)


@triton.jit
def open_rows(
    segments: Pointer, num_segments: tl.tensor, HEADS: tl.constexpr, ROWS: tl.constexpr
) -> tuple:
    """This program's rows, and the length of the longest, which is the first."""
    segment, head = program_rows(HEADS, ROWS)
    real = segment < num_segments
    fields = segments + 4 * segment
    node, start = tl.load(fields, real, 0), tl.load(fields + 1, real, 0)
    length, slot = tl.load(fields + 2, real, 0), tl.load(fields + 3, real, 0)
    first = tl.program_id(0).to(tl.int64) * ROWS // HEADS
    return Rows(segment, head, real, node, start, length, slot), tl.load(segments + 4 * first + 2)


@triton.jit
def next_edges(
    edges: Pointer, neighbours: Pointer, rows: Rows, done: tl.tensor, EDGES: tl.constexpr
) -> tuple:
    """The next edges of each row, their other ends, and which of them exist."""
    step = done + tl.arange(0, EDGES)[:, None, None]
    live = step < rows.length
    place = rows.start.to(tl.int64) + step
    return tl.load(edges + place, live, 0), tl.load(neighbours + place, live, 0), live


@triton.jit
def at(item: Tile, head: Tile, pitch: tl.tensor) -> Tile:
    """The offset of ``[item, head]``, in 64 bits: tensors may pass 2**31 elements."""
    return item.to(tl.int64) * pitch + head


@triton.jit
def zeros(ROWS: tl.constexpr, WIDTH: tl.constexpr) -> Tile:
    return tl.full((1, ROWS, triton.next_power_of_2(WIDTH)), 0.0, tl.float32)


@triton.jit
def load_rows(table: Pointer, row: Tile, mask: Tile, WIDTH: tl.constexpr) -> Tile:
    """``table[row]`` in float32, with zeros where masked and in the padding of the channels."""
    channel = tl.arange(0, triton.next_power_of_2(WIDTH))[None, None, :]
    place = table + row.to(tl.int64) * WIDTH + channel
    return tl.load(place, mask & (channel < WIDTH), 0.0).to(tl.float32)


@triton.jit
def store_rows(table: Pointer, row: Tile, values: Tile, mask: Tile, WIDTH: tl.constexpr) -> None:
    channel = tl.arange(0, triton.next_power_of_2(WIDTH))[None, None, :]
    tl.store(table + row.to(tl.int64) * WIDTH + channel, values, mask & (channel < WIDTH))


@triton.jit
def store_result(
    result: Pointer, parts: Pointer, rows: Rows, values: Tile,
    HEADS: tl.constexpr, WIDTH: tl.constexpr,
) -> None:  # fmt: skip
    """Write each row to its node, or to its slot if the node is a hub. No two rows share one."""
    store_rows(result, at(rows.node, rows.head, HEADS), values, rows.real & (rows.slot < 0), WIDTH)
    store_rows(parts, at(rows.slot, rows.head, HEADS), values, rows.real & (rows.slot >= 0), WIDTH)


@triton.jit
def sum_edges(values: Tile) -> Tile:
    return tl.sum(values, 0, keep_dims=True)


@triton.jit
def dot(a: Tile, b: Tile) -> Tile:
    return tl.sum(a * b, 2, keep_dims=True)
