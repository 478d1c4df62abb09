"""How work is laid out over programs, and the loads and stores that all kernels share.

Tiles are ``[rows, edges of a step, channels]``, where a row is one head of one segment. Threads
spread over rows and channels, so a sum over edges stays within a thread. A kernel's sizes are
compile-time constants, and the graph's sizes never are.
"""

from functools import cache
from math import gcd
from typing import NamedTuple, TypeAlias

import torch
import triton
import triton.language as tl
from torch import Tensor

Pointer: TypeAlias = tl.tensor  # An absent operand is None, and its code is compiled out.
Tile: TypeAlias = tl.tensor

INTERPRETED = triton.knobs.runtime.interpret
_FLAT_BLOCK = tl.constexpr(1024)
_WARP = 32
_LOAD_BYTES = 16
_FULL_GRID = 2**14  # Enough programs to fill any card several times over.
_TILES_PER_PROGRAM = 8


class Tiling(NamedTuple):
    """A kernel's launch options."""

    ROWS: int
    EDGES: int
    num_warps: int

    def grid(self, num_rows: int) -> tuple[int]:
        """One program for each tile."""
        return (-(-num_rows // self.ROWS),)

    def strided_grid(self, num_rows: int) -> tuple[int]:
        """For a kernel that loops over tiles: one of short segments is too little for a program."""
        (tiles,) = self.grid(num_rows)
        return (min(tiles, max(_FULL_GRID, tiles // _TILES_PER_PROGRAM)),)


def tiling(itemsize: int, *widths: int) -> Tiling:
    """The tile for rows of these widths. A width of 0 stands for an absent operand."""
    if INTERPRETED:  # Its time goes by the operation, hardly by the element.
        return Tiling(max(1024 // triton.next_power_of_2(max(widths)), 1), EDGES=16, num_warps=1)
    return _gpu_tiling(itemsize, *widths)


@cache
def _gpu_tiling(itemsize: int, *widths: int) -> Tiling:
    """One warp, whose threads each take one vector of a row's channels for each edge.

    In a single warp, sums over channels and changes of layout are shuffles: no warp waits for
    another. Only rows of more than 256 channels get more warps, so that registers suffice.
    """
    block = triton.next_power_of_2(max(widths))
    lanes = max(triton.next_power_of_2(w) // gcd(w, _LOAD_BYTES // itemsize) for w in widths if w)
    # With fewer edges than lanes in a row, Triton loads the indices in the layout that uses them.
    edges = 2 if lanes == 4 or block > 128 else 4
    return Tiling(max(_WARP // lanes, 1), edges, num_warps=min(max(block // 256, 1), 16))


def flat_grid(size: int) -> tuple[int]:
    """The programs of a kernel that takes its elements from ``flat_block``."""
    return (-(-size // _FLAT_BLOCK.value),)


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
    """A tile's rows, each field ``[ROWS, 1, 1]``. Rows past the last segment are not real."""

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
    index = tl.program_id(0).to(tl.int64) * _FLAT_BLOCK + tl.arange(0, _FLAT_BLOCK)
    return index, index < size


@triton.jit
def first_tile() -> tl.tensor:
    return tl.program_id(0).to(tl.int64)


@triton.jit
def tile_rows(tile: tl.tensor, HEADS: tl.constexpr, ROWS: tl.constexpr) -> tuple:
    """The item (a segment or an edge) and the head of each row of a tile."""
    row = tile * ROWS + tl.arange(0, ROWS)[:, None, None]
    return row // HEADS, (row % HEADS).to(tl.int32)


@triton.jit
def open_rows(
    segments: Pointer, num_segments: tl.tensor, tile: tl.tensor,
    HEADS: tl.constexpr, ROWS: tl.constexpr,
) -> tuple:  # fmt: skip
    """The rows of a tile, and the length of the longest, which is the first."""
    segment, head = tile_rows(tile, HEADS, ROWS)
    real = segment < num_segments
    fields = segments + 4 * segment
    node, start = tl.load(fields, real, 0), tl.load(fields + 1, real, 0)
    length, slot = tl.load(fields + 2, real, 0), tl.load(fields + 3, real, 0)
    longest = tl.load(segments + 4 * (tile * ROWS // HEADS) + 2)
    return Rows(segment, head, real, node, start, length, slot), longest


@triton.jit
def next_edges(
    edges: Pointer, neighbours: Pointer, rows: Rows, done: tl.tensor, EDGES: tl.constexpr
) -> tuple:
    """The next edges of each row, their other ends, and which of them exist."""
    step = done + tl.arange(0, EDGES)[None, :, None]
    live = step < rows.length
    place = rows.start.to(tl.int64) + step
    return tl.load(edges + place, live, 0), tl.load(neighbours + place, live, 0), live


@triton.jit
def only_if(mask: Tile, flag: tl.tensor) -> Tile:
    """``mask & (flag != 0)``, which Triton's interpreter would turn into integers."""
    return tl.where(mask, flag, 0) != 0


@triton.jit
def at(item: Tile, head: Tile, pitch: tl.tensor) -> Tile:
    """The offset of ``[item, head]``, in 64 bits: tensors may pass 2**31 elements."""
    return item.to(tl.int64) * pitch + head


@triton.jit
def zeros(ROWS: tl.constexpr, WIDTH: tl.constexpr) -> Tile:
    return tl.full((ROWS, 1, triton.next_power_of_2(WIDTH)), 0.0, tl.float32)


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
    return tl.sum(values, 1, keep_dims=True)


@triton.jit
def dot(a: Tile, b: Tile) -> Tile:
    return tl.sum(a * b, 2, keep_dims=True)
