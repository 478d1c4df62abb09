"""Products of small float32 matrices of any shape, in the kernel language."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from graphattn.ops.cpu.language import (
    BUILDER,
    F32,
    I32,
    Shape,
    Value,
    count_up,
    least,
    loop,
    only_if,
    unrolled,
    where,
)
from graphattn.ops.cpu.tables import Row, Tile, element, local

MAX_INNER = 256


class Matrix(NamedTuple):
    """Floats from ``address`` on, in rows of ``stride``. The address 0 stands for zeros."""

    address: Value
    stride: Value
    transposed: bool = False

    def below(self, rows: Value) -> "Matrix":
        return self._replace(address=self.address + rows * self.stride * 4)

    def t(self) -> "Matrix":
        return self._replace(transposed=not self.transposed)

    def unless(self, condition: Value) -> "Matrix":
        return self._replace(address=where(condition, 0, self.address))

    def at(self, row: Any, column: Any, width: int = 1) -> Row:
        """``width`` floats that follow each other in memory."""
        row, column = (column, row) if self.transposed else (row, column)
        builder = BUILDER.get()
        start = builder.inttoptr(self.address.ir, F32.as_pointer())
        return Row(builder.gep(start, [(self.stride * row + column).ir]), F32, (1, width))


class Strip(NamedTuple):
    """``width`` columns from ``column`` on. Those of the ``mask`` exist."""

    column: Value
    width: int
    mask: Value
    is_partial: Value

    def read(self, matrix: Matrix, row: Any = 0) -> Value:
        return matrix.at(row, self.column, self.width).read(self.mask)

    def write(self, matrix: Matrix, *values: Value, row: Any = 0) -> None:
        """Fill a row for each of ``values``. Some processors are slow to write under a mask."""
        rows = [matrix.at(row + r, self.column, self.width) for r in range(len(values))]
        for _ in only_if(self.is_partial.equals(0)):
            for into, value in zip(rows, values, strict=True):
                into[Tile(1, 0, 0, into.shape)] = value
        for _ in only_if(self.is_partial):
            for into, value in zip(rows, values, strict=True):
                into.write(value, self.mask)


def strips(columns: Value, width: int) -> Iterator[Strip]:
    for column in loop(0, columns, width):
        lanes = Value(count_up(width).ir, (1, width))
        mask = lanes < least(columns - column, width).to(I32)
        yield Strip(column, width, mask, columns < column + width)


def multiply(
    tile: Shape,
    out: Matrix,
    plus: Matrix,
    a: Matrix,
    b: Matrix,
    rows: Value,
    inner: Value,
    columns: Value,
) -> None:
    """``out = plus + a @ b``, a ``tile`` at a time."""
    height, width = tile
    whole = Tile(1, 0, 0, (1, width))
    for strip in strips(columns, width):
        panel = _packed(b, inner, strip, columns)
        done = rows.like(0)
        for size in height, 4, 1:
            stop = done + (rows - done) // size * size
            for row in loop(done, stop, size):
                sums = [local(F32, whole.shape).fill(0) for _ in range(size)]
                for r in range(size):
                    out.at(row + r, strip.column, width).prefetch()
                for k in unrolled(inner, 4 if size == height else 1):
                    b_k = panel[Tile(panel.shape[0], k, 0, whole.shape)]
                    for r, total in enumerate(sums):
                        total[whole] += a.at(row + r, k)[element(0)] * b_k
                _put(out, plus, sums, row, strip)
            done = stop


def sum_rows(out: Matrix, plus: Matrix, a: Matrix, rows: Value, columns: Value) -> None:
    """``out[0] = plus[0] + the sum of the rows of a``"""
    whole = Tile(1, 0, 0, (1, 32))
    for strip in strips(columns, 32):
        total = local(F32, whole.shape).fill(0)
        for row in loop(0, rows):
            total[whole] += strip.read(a, row)
        _put(out, plus, [total], 0, strip)


def _packed(b: Matrix, inner: Value, strip: Strip, columns: Value) -> Row:
    """A strip of ``b`` in memory of its own, where it stays in the cache."""
    width, step = strip.width, 4
    panel = local(F32, (MAX_INNER, width))
    if not b.transposed:
        for k in loop(0, inner):
            panel[Tile(MAX_INNER, k, 0, (1, width))] = strip.read(b, k)
        return panel
    block = local(F32, (width, step))
    for run in strips(inner, step):
        for c in range(width):  # Past the last column, it is that one again.
            column = least(strip.column + c, columns - 1)
            block[Tile(width, c, 0, (1, step))] = run.read(b.t(), column)
        turned = block[Tile(width, 0, 0, block.shape)].transposed()
        panel[Tile(MAX_INNER, run.column, 0, (step, width))] = turned
    return panel


def _put(out: Matrix, plus: Matrix, sums: list[Row], row: Any, strip: Strip) -> None:
    """Rows of ``out`` become ``plus + sums``."""
    whole = Tile(1, 0, 0, (1, strip.width))
    for _ in only_if(plus.address > 0):
        for r, total in enumerate(sums):
            total[whole] += strip.read(plus, row + r)
    strip.write(out, *[total[whole] for total in sums], row=row)
