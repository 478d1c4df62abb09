"""Memory as a kernel sees it: tables of ``(heads, channels)`` rows, read a tile at a time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from graphattn.ops.cpu.language import BUILDER, BYTES, I32, I64, Shape, Value, loop

_TILE_BYTES = 512  # About what the vector registers hold.
_LINE_BYTES, _FEW_LANES = 64, 8
_PREFETCH_BYTES = 2048  # Past this, the processor has noticed the stream by itself.


@dataclass(frozen=True)
class Tile:
    """``shape`` heads and channels, from ``head`` and ``channel`` on, of ``all_heads`` heads."""

    all_heads: int
    head: Value | int
    channel: Value | int
    shape: Shape


def element(channel: Value | int) -> Tile:
    """One channel of a row that has one head."""
    return Tile(1, 0, channel, (1, 1))


def tiles(*rows: Row | Product) -> Iterator[Tile]:
    """Loop over tiles that cover these rows. Code size does not grow with the rows' width."""
    heads, channels = (max(row.shape[axis] for row in rows) for axis in (0, 1))
    room = _TILE_BYTES // BYTES[rows[0].dtype] // (4 if channels == 1 else 1)
    width = min(channels, room)
    runs = [heads // row.shape[0] for row in rows]
    height = max(
        size
        for size in range(1, room // width + 1)
        if heads % size == 0 and all(size % run == 0 or run % size == 0 for run in runs)
    )
    whole = channels - channels % width
    for head in loop(0, heads, height):
        for channel in loop(0, whole, width):
            yield Tile(heads, head, channel, (height, width))
        if whole < channels:
            yield Tile(heads, head, whole, (height, channels - whole))


@dataclass(frozen=True)
class Row:
    """``(heads, channels)`` numbers in memory.

    A tile of a row with one channel is that channel. A tile of a row with fewer heads than the
    tile counts is made of the heads that those share.
    """

    pointer: Any
    dtype: Any
    shape: Shape

    def __getitem__(self, tile: Tile) -> Value:
        pointer, shape = self._locate(tile)
        if (lanes := math.prod(shape)) > _FEW_LANES and lanes.bit_count() > 1:
            # LLVM would carry it from edge to edge in registers, one number in each: it keeps only
            # powers of two whole across a branch. This fence forbids that, and costs no time.
            BUILDER.get().fence("acquire", "singlethread")
        return Value(BUILDER.get().load(pointer, align=BYTES[self.dtype]), shape)

    def __setitem__(self, tile: Tile, value: Value) -> None:
        pointer, shape = self._locate(tile)
        BUILDER.get().store(value.expand(shape).ir, pointer, align=BYTES[self.dtype])

    def read(self, mask: Value) -> Value:
        """The whole of a row with one head where ``mask`` is true, and 0 elsewhere."""
        zeros = ir.Constant(ir.VectorType(self.dtype, self.shape[1]), None)
        return Value(self._masked("load", zeros.type, [], [mask.ir, zeros]), self.shape)

    def write(self, value: Value, mask: Value) -> None:
        """Store a whole row with one head, without touching the memory where ``mask`` is false."""
        self._masked("store", ir.VoidType(), [value.ir], [mask.ir])

    def _masked(self, action: str, result: Any, before: list, after: list) -> Any:
        builder, (_, channels), size = BUILDER.get(), self.shape, BYTES[self.dtype]
        arguments = [*before, self.pointer, I32(size), *after]
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        name = f"llvm.masked.{action}.v{channels}f{8 * size}.p0"
        return builder.call(builder.module.declare_intrinsic(name, fnty=signature), arguments)

    def fill(self, number: float) -> Row:
        for tile in tiles(self):
            self[tile] = Value(self.dtype(float(number)))
        return self

    def prefetch(self) -> None:
        """Start to bring this row into the cache."""
        builder, size = BUILDER.get(), math.prod(self.shape) * BYTES[self.dtype]
        offsets = list(range(0, min(size, _PREFETCH_BYTES), _LINE_BYTES))
        if size < _PREFETCH_BYTES and size % _LINE_BYTES and _LINE_BYTES % size:
            offsets.append(size - 1)  # Rows of this size straddle one more line.
        start = builder.bitcast(self.pointer, ir.IntType(8).as_pointer())
        signature = ir.FunctionType(ir.VoidType(), [start.type, I32, I32, I32])
        prefetch = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=signature)
        # For reading, into the second level, as data. That level can wait for many more lines at
        # once than the first: prefetching into the first nearly doubles the time of a pass.
        for offset in offsets:
            builder.call(prefetch, [builder.gep(start, [I64(offset)]), I32(0), I32(2), I32(1)])

    def _locate(self, tile: Tile) -> tuple[Any, Shape]:
        heads, channels = self.shape
        run = tile.all_heads // heads
        shape = (max(tile.shape[0] // run, 1), tile.shape[1] if channels > 1 else 1)
        offset = tile.head // run * channels + (tile.channel if channels > 1 else 0)
        vector = ir.VectorType(self.dtype, math.prod(shape))
        return BUILDER.get().bitcast(_advance(self.pointer, offset), vector.as_pointer()), shape


@dataclass(frozen=True)
class Product:
    """Two rows, multiplied as they are read. It is tiled as the one with fewer heads is."""

    a: Row
    b: Row

    def __getitem__(self, tile: Tile) -> Value:
        return self.a[tile] * self.b[tile]

    @property
    def dtype(self) -> Any:
        return self.a.dtype

    @property
    def shape(self) -> Shape:
        return min(self.a.shape, self.b.shape)


def local(dtype: Any, shape: Shape) -> Row:
    """A small row, on the stack or in registers."""
    builder = BUILDER.get()
    block = builder.block
    builder.position_at_start(builder.function.entry_basic_block)
    space = builder.alloca(ir.ArrayType(dtype, math.prod(shape)))
    space.align = _LINE_BYTES
    builder.position_at_end(block)
    return Row(builder.bitcast(space, dtype.as_pointer()), dtype, shape)


@dataclass(frozen=True)
class Table:
    """A contiguous ``[N, heads, channels]`` or ``[N, heads]`` tensor of floats."""

    pointer: Any
    dtype: Any
    shape: Shape

    def __getitem__(self, index: Value | int) -> Row:
        return Row(_advance(self.pointer, index * math.prod(self.shape)), self.dtype, self.shape)


@dataclass(frozen=True)
class Integers:
    """A contiguous tensor of integers, seen flat and read as int64."""

    pointer: Any
    dtype: Any

    def __getitem__(self, index: Value | int) -> Value:
        return Value(BUILDER.get().load(_advance(self.pointer, index))).to(I64)

    def __setitem__(self, index: Value | int, value: Value) -> None:
        BUILDER.get().store(value.to(self.dtype).ir, _advance(self.pointer, index))

    def after(self, count: Value | int) -> Integers:
        return Integers(_advance(self.pointer, count), self.dtype)


def _advance(pointer: Any, offset: Value | int) -> Any:
    return BUILDER.get().gep(pointer, [offset.ir if isinstance(offset, Value) else I64(offset)])
