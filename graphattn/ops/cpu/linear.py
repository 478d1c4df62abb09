"""Several linear maps of one input, and all their gradients, each in one pass over its rows.

A layer's weights fit in the cache, so a block of rows is read from memory once for all products.
The widths are arguments, and one compiled kernel serves every layer.
"""

import math
from array import array
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import BUILDER, F32, I64, Value, loop, where
from graphattn.ops.cpu.tables import Integers, Row, Tile, local

_STEP, _MAX_WIDTH = 16, 256  # On wider maps, torch's products are as fast.
_BLOCK = 192  # The rows that stay in the cache together. At most _MAX_WIDTH.
_MAX_CHUNKS = 16
_VECTORS = torch.backends.cpu.get_cpu_capability()


def takes(x: Tensor, widths: Sequence[int]) -> bool:
    """Whether the kernels are made for this processor, and for maps from ``x`` to these widths."""
    widths = x.size(1), *widths
    fits = min(x.size(0), *widths) > 0 and max(widths) <= _MAX_WIDTH
    is_whole = math.gcd(*widths) % _STEP == 0
    return fits and is_whole and x.dtype is torch.float32 and _VECTORS in ("AVX2", "AVX512")


def forward(
    x: Tensor, weights: Sequence[Tensor], biases: Sequence[Tensor | None], outs: Sequence[Tensor]
) -> None:
    """Fill each of the contiguous ``outs`` with ``x @ weight.T + bias``."""
    x = memory.contiguous(x, torch.float32)
    maps, owners = array("q"), list[Any](outs)
    for weight, bias, out in zip(weights, biases, outs, strict=True):
        weight, bias = weight.contiguous(), None if bias is None else bias.contiguous()
        maps.extend((weight.size(0), weight.data_ptr(), out.data_ptr(), _address(bias), 0, 0))
        owners.append((weight, bias))
    _run(_forward, x, maps, owners, -(-x.size(0) // _BLOCK))


def backward(
    x: Tensor, weights: Sequence[Tensor], grads: Sequence[Tensor], wants_x: bool
) -> tuple[Tensor | None, list[Tensor]]:
    """The gradient of ``x``, and those of each weight and its bias in turn."""
    x = memory.contiguous(x, torch.float32)
    (rows, channels), maps, found, owners = x.shape, array("q"), list[Tensor](), []
    # Each chunk sums its own share. Their number follows from the rows, so the bits always agree.
    chunks = min(_MAX_CHUNKS, 1 << (rows // 64).bit_length() // 2)
    widths = [weight.size(0) for weight in weights]
    share = 4 * (chunks - 1) * (channels + 1)  # Bytes for each row of a weight, with its bias.
    shares = memory.scratch(share * sum(widths)) if share else None
    address = _address(shares)
    for width, weight, grad in zip(widths, weights, grads, strict=True):
        weight, grad = weight.contiguous(), memory.contiguous(grad, torch.float32)
        d_weight = torch.empty_like(weight)
        d_bias = weight.new_empty(width)
        owners.append((weight, grad))
        found += d_weight, d_bias
        maps.extend((width, *map(Tensor.data_ptr, (weight, grad, d_bias, d_weight)), address))
        address += share * width
    d_x = memory.empty(rows, channels, dtype=torch.float32) if wants_x else None
    _run(_backward, x, maps, (owners, found, shares, d_x), chunks, _address(d_x))
    if share:
        _run(_add_shares, x, maps, (found, shares), chunks)
    return d_x, found


class _Map(NamedTuple):
    """The width and the addresses of one map. In the backward pass, all but one are gradients."""

    width: Value
    weight: Value
    out: Value
    bias: Value
    d_weight: Value
    shares: Value  # For each chunk but the first, its share of d_weight and then of d_bias.

    def share_of(self, chunk: Value, channels: Value) -> tuple["_Matrix", "_Matrix"]:
        """Where a chunk sums the gradients of the weight and of the bias."""
        weight = self.shares + (chunk - 1) * self.width * (channels + 1) * 4
        bias = weight + self.width * channels * 4
        return (
            _Matrix(where(chunk.equals(0), self.d_weight, weight), channels),
            _Matrix(where(chunk.equals(0), self.bias, bias), self.width),
        )


def _address(tensor: Tensor | None) -> int:
    return 0 if tensor is None else tensor.data_ptr()


def _run(body: kernel, x: Tensor, maps: array, owners: Any, chunks: int, d_x: int = 0) -> None:
    rows, channels = x.shape
    widths = maps[:: len(_Map._fields)]
    is_wide = _VECTORS == "AVX512" and math.gcd(channels, *widths) % (2 * _STEP) == 0
    words = array("q", (x.data_ptr(), d_x, rows, channels, chunks, len(maps))) + maps
    address, wide = words.buffer_info()[0], 1 if is_wide else None
    body(chunks, torch.get_num_threads(), keep=(x, words, owners), words=address, wide=wide)


def _read(t: Any) -> None:
    """Put what ``_run`` packed on ``t``."""
    words = BUILDER.get().inttoptr(t.words.ir, I64.as_pointer())
    t.x, t.d_x, t.rows, t.channels, t.chunks, t.num_words = (
        Integers(words, I64)[n] for n in range(6)
    )
    t.maps = Integers(BUILDER.get().gep(words, [I64(6)]), I64)


@kernel
def _forward(t: Any) -> None:
    _read(t)
    for first, count in _blocks(t, t.chunk * _BLOCK, _least((t.chunk + 1) * _BLOCK, t.rows)):
        x = _Matrix(t.x, t.channels).below(first)
        for _, m in _maps(t):
            out, bias = _Matrix(m.out, m.width).below(first), _Matrix(m.bias, m.width.like(0))
            weight = _Matrix(m.weight, t.channels, transposed=True)
            _multiply(t, out, bias, x, weight, count, t.channels, m.width)


@kernel
def _backward(t: Any) -> None:
    _read(t)
    start = t.chunk * t.rows // t.chunks
    for first, count in _blocks(t, start, (t.chunk + 1) * t.rows // t.chunks):
        x, d_x = (_Matrix(address, t.channels).below(first) for address in (t.x, t.d_x))
        for place, m in _maps(t):
            grad = _Matrix(m.out, m.width).below(first)
            for _ in _only_if(t.d_x):
                weight = _Matrix(m.weight, t.channels)
                _multiply(
                    t, d_x, d_x.unless(place.equals(0)), grad, weight, count, m.width, t.channels
                )
            d_weight, d_bias = m.share_of(t.chunk, t.channels)
            so_far, by_channel = (
                d_weight.unless(first.equals(start)),
                grad._replace(transposed=True),
            )
            _multiply(t, d_weight, so_far, by_channel, x, m.width, count, t.channels)
            _sum_rows(d_bias, d_bias.unless(first.equals(start)), grad, count)


@kernel
def _add_shares(t: Any) -> None:
    """Each chunk adds up its slice of every gradient."""
    _read(t)
    whole = Tile(1, 0, 0, (1, _STEP))
    for _, m in _maps(t):
        totals = m.share_of(t.chunk.like(0), t.channels)
        for chunk in loop(1, t.chunks):
            shares, sizes = m.share_of(chunk, t.channels), (m.width * t.channels, m.width)
            for total, share, size in zip(totals, shares, sizes, strict=True):
                first, stop = ((t.chunk + n) * (size // _STEP) // t.chunks * _STEP for n in (0, 1))
                for place in loop(first, stop, _STEP):
                    total.at(0, place, _STEP)[whole] += share.at(0, place, _STEP)[whole]


class _Matrix(NamedTuple):
    """Floats from ``address`` on, in rows of ``stride``. The address 0 stands for zeros."""

    address: Value
    stride: Value
    transposed: bool = False

    def below(self, rows: Value) -> "_Matrix":
        return self._replace(address=self.address + rows * self.stride * 4)

    def unless(self, condition: Value) -> "_Matrix":
        return self._replace(address=where(condition, 0, self.address))

    def at(self, row: Any, column: Any, width: int = 1) -> Row:
        """``width`` floats that follow each other in memory."""
        row, column = (column, row) if self.transposed else (row, column)
        builder = BUILDER.get()
        start = builder.inttoptr(self.address.ir, F32.as_pointer())
        return Row(builder.gep(start, [(self.stride * row + column).ir]), F32, (1, width))


def _multiply(
    t: Any,
    out: _Matrix,
    plus: _Matrix,
    a: _Matrix,
    b: _Matrix,
    rows: Value,
    inner: Value,
    columns: Value,
) -> None:
    """``out = plus + a @ b``, in tiles whose sums fill the vector registers."""
    height, width = (6, _STEP) if t.wide is None else (8, 2 * _STEP)
    whole = Tile(1, 0, 0, (1, width))
    panel = local(F32, (_MAX_WIDTH, width))  # Some columns of b, packed so that they stay cached.
    for column in loop(0, columns, width):
        for k in loop(0, inner):
            for c, n in [(c, 1) for c in range(width)] if b.transposed else [(0, width)]:
                panel[Tile(_MAX_WIDTH, k, c, (1, n))] = b.at(k, column + c, n)[
                    Tile(1, 0, 0, (1, n))
                ]
        done = rows.like(0)
        for size in height, 4, 1:
            stop = done + (rows - done) // size * size
            for row in loop(done, stop, size):
                sums = [local(F32, whole.shape).fill(0) for _ in range(size)]
                for r in range(size):
                    out.at(row + r, column, width).prefetch()
                for k in loop(0, inner):
                    b_k = panel[Tile(_MAX_WIDTH, k, 0, whole.shape)]
                    for r, total in enumerate(sums):
                        total[whole] += a.at(row + r, k)[Tile(1, 0, 0, (1, 1))] * b_k
                for _ in _only_if(plus.address):
                    for r, total in enumerate(sums):
                        total[whole] += plus.at(row + r, column, width)[whole]
                for r, total in enumerate(sums):
                    out.at(row + r, column, width)[whole] = total[whole]
            done = stop


def _sum_rows(out: _Matrix, plus: _Matrix, a: _Matrix, rows: Value) -> None:
    whole = Tile(1, 0, 0, (1, _STEP))
    for column in loop(0, a.stride, _STEP):
        total = local(F32, whole.shape).fill(0)
        for row in loop(0, rows):
            total[whole] += a.at(row, column, _STEP)[whole]
        for _ in _only_if(plus.address):
            total[whole] += plus.at(0, column, _STEP)[whole]
        out.at(0, column, _STEP)[whole] = total[whole]


def _maps(t: Any) -> Iterator[tuple[Value, _Map]]:
    for place in loop(0, t.num_words, len(_Map._fields)):
        yield place, _Map._make(t.maps[place + n] for n in range(len(_Map._fields)))


def _blocks(t: Any, start: Value, stop: Value) -> Iterator[tuple[Value, Value]]:
    for first in loop(start, stop, _BLOCK):
        yield first, _least(stop - first, first.like(_BLOCK))


def _least(a: Value, b: Value) -> Value:
    return where(a < b, a, b)


def _only_if(address: Value) -> Iterator[Value]:
    return loop(0, _least(address, address.like(1)))
