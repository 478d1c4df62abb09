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

    def unless(self, condition: Value) -> "Matrix":
        return self._replace(address=where(condition, 0, self.address))

    def at(self, row: Any, column: Any, width: int = 1) -> Row:
        """``width`` floats that follow each other in memory."""
        row, column = (column, row) if self.transposed else (row, column)
        builder = BUILDER.get()
        start = builder.inttoptr(self.address.ir, F32.as_pointer())
        return Row(builder.gep(start, [(self.stride * row + column).ir]), F32, (1, width))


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
    for column, mask in _strips(columns, width):
        panel = _packed(b, inner, column, columns, mask)
        done = rows.like(0)
        for size in height, 4, 1:
            stop = done + (rows - done) // size * size
            for row in loop(done, stop, size):
                sums = [local(F32, whole.shape).fill(0) for _ in range(size)]
                for r in range(size):
                    out.at(row + r, column, width).prefetch()
                for k in unrolled(inner, 4 if size == height else 1):
                    b_k = panel[Tile(panel.shape[0], k, 0, whole.shape)]
                    for r, total in enumerate(sums):
                        total[whole] += a.at(row + r, k)[element(0)] * b_k
                _put(out, plus, sums, row, column, columns, mask)
            done = stop


def sum_rows(out: Matrix, plus: Matrix, a: Matrix, rows: Value, columns: Value) -> None:
    """``out[0] = plus[0] + the sum of the rows of a``"""
    whole = Tile(1, 0, 0, (1, 32))
    for column, mask in _strips(columns, 32):
        total = local(F32, whole.shape).fill(0)
        for row in loop(0, rows):
            total[whole] += a.at(row, column, 32).read(mask)
        _put(out, plus, [total], 0, column, columns, mask)


def _strips(columns: Value, width: int) -> Iterator[tuple[Value, Value]]:
    """The first column of each strip, and which of its ``width`` columns exist."""
    for column in loop(0, columns, width):
        lanes = Value(count_up(width).ir, (1, width))
        yield column, lanes < least(columns - column, width).to(I32)


def _packed(b: Matrix, inner: Value, column: Value, columns: Value, mask: Value) -> Row:
    """A strip of ``b`` in memory of its own, where it stays in the cache."""
    assert mask.shape is not None
    width, step = mask.shape[1], 4
    panel = local(F32, (MAX_INNER, width))
    if not b.transposed:
        for k in loop(0, inner):
            panel[Tile(MAX_INNER, k, 0, mask.shape)] = b.at(k, column, width).read(mask)
        return panel
    block = local(F32, (width, step))
    for k, exists in _strips(inner, step):
        for c in range(width):  # Past the last column, it is that one again.
            block[Tile(width, c, 0, (1, step))] = b.at(
                k, least(column + c, columns - 1), step
            ).read(exists)
        panel[Tile(MAX_INNER, k, 0, (step, width))] = block[
            Tile(width, 0, 0, block.shape)
        ].transposed()
    return panel


def _put(
    out: Matrix, plus: Matrix, sums: list[Row], row: Any, column: Value, columns: Value, mask: Value
) -> None:
    """Rows of ``out`` become ``plus + sums``. Some processors are slow to write under a mask."""
    width = sums[0].shape[1]
    whole, is_partial = Tile(1, 0, 0, (1, width)), columns < column + width
    for _ in only_if(plus.address > 0):
        for r, total in enumerate(sums):
            total[whole] += plus.at(row + r, column, width).read(mask)
    for _ in only_if(is_partial.equals(0)):
        for r, total in enumerate(sums):
            out.at(row + r, column, width)[whole] = total[whole]
    for _ in only_if(is_partial):
        for r, total in enumerate(sums):
            out.at(row + r, column, width).write(total[whole], mask)
