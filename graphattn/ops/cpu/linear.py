"""Several linear maps of one input, and all their gradients, each in one pass over its rows.

A layer's weights fit in the cache, so a block of rows is read from memory once for all products.
The widths are arguments, and one compiled kernel serves every layer.
"""

from array import array
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import BUILDER, I64, Value, least, loop, only_if, where
from graphattn.ops.cpu.matrices import MAX_INNER, Matrix, multiply, sum_rows
from graphattn.ops.cpu.tables import Integers

_BLOCK = 252  # The rows that stay in the cache together. At most MAX_INNER.
_MAX_CHUNKS, _CHUNK_WORK = 16, 2**21  # Multiplications that repay a thread and a share of sums.
_SMALL_WORK = 2**21
# The rows and columns of a product that the vector registers hold. Other processors use torch's.
_TILES = {"AVX2": (6, 16), "AVX512": (8, 32)}
_TILE = _TILES.get(torch.backends.cpu.get_cpu_capability())


def takes(x: Tensor, widths: Sequence[int]) -> bool:
    """Whether the kernels suit this processor, and maps from ``x`` to these widths.

    On wider maps torch's products are as fast, and for a single small one they start sooner.
    """
    (rows, channels), total = x.shape, sum(widths)
    repays = len(widths) > 1 or rows * channels * total > _SMALL_WORK
    fits = min(rows, channels, *widths) > 0 and max(channels, *widths) <= MAX_INNER
    return repays and fits and x.dtype is torch.float32 and _TILE is not None


def forward(x: Tensor, parameters: Sequence[Any], outs: Sequence[Tensor]) -> None:
    """Fill each of ``outs`` with ``x @ weight.T + bias``, for the ``parameters`` in pairs.

    All but ``x`` are contiguous.
    """
    maps = array("q")
    for weight, bias, out in zip(parameters[::2], parameters[1::2], outs, strict=True):
        address = 0 if bias is None else bias.data_ptr()
        maps.extend((weight.shape[0], weight.data_ptr(), out.data_ptr(), address, 0, 0))
    t = _arguments(x, maps, (parameters, outs))
    _forward(_TILE, t["chunks"] * t["parts"], torch.get_num_threads(), t)


def backward(x: Tensor, weights: Sequence[Tensor], grads: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient of ``x``, if ``weights`` are given, and those of each weight and its bias."""
    maps, found, owners = array("q"), list[Any]([None]), list[Tensor]()
    for grad, weight in zip_longest(grads, weights):
        grad, width = memory.contiguous(grad, torch.float32), grad.shape[1:].numel()
        d_weight, d_bias = grad.new_empty(width, x.shape[1]), grad.new_empty(width)
        weight = d_weight if weight is None else memory.contiguous(weight, torch.float32)
        maps.extend((width, *map(Tensor.data_ptr, (weight, grad, d_bias, d_weight)), 0))
        found += d_weight, d_bias
        owners += weight, grad
    t = _arguments(x, maps, (owners, found))
    if weights:
        found[0] = memory.empty(*x.shape, dtype=torch.float32)
        t["d_x"] = found[0].data_ptr()
    chunks, threads = t["chunks"], torch.get_num_threads()
    if chunks > 1:  # Each chunk sums its own share of the parameters' gradients.
        widths, size = maps[:: len(_Map._fields)], 4 * (chunks - 1) * (t["channels"] + 1)
        owners.append(shares := memory.scratch(size * sum(widths)))
        for place in range(len(widths)):
            start = shares.data_ptr() + size * sum(widths[:place])
            maps[(place + 1) * len(_Map._fields) - 1] = start
    _backward(_TILE, chunks * t["parts"], threads, t)
    if chunks > 1:
        _add_shares(_TILE, chunks, threads, t)
    return found


def _arguments(x: Tensor, maps: array, owners: object) -> dict[str, Any]:
    """The number of chunks follows from the shapes, so the bits agree on any number of threads."""
    x, (rows, channels) = memory.contiguous(x, torch.float32), x.shape
    widths = maps[:: len(_Map._fields)]
    work = rows * (channels + 16) * (sum(widths) + 16 * len(widths))  # Narrow tiles are no quicker.
    chunks = min(_MAX_CHUNKS, 1 << min(work // _CHUNK_WORK * 2, rows // 64).bit_length() // 2)
    parts = 2 if chunks == 1 and work > _CHUNK_WORK else 1  # Two threads share a lone chunk.
    t = dict(x=x.data_ptr(), d_x=0, rows=rows, channels=channels, chunks=chunks, parts=parts)
    return dict(t, maps=maps.buffer_info()[0], num_words=len(maps), owners=(x, maps, owners))


class _Map(NamedTuple):
    """The width and the addresses of one map. In the backward pass, all but one are gradients."""

    width: Value
    weight: Value
    out: Value
    bias: Value
    d_weight: Value
    shares: Value  # For each chunk but the first, its share of d_weight and then of d_bias.

    def share_of(self, chunk: Value, channels: Value) -> tuple[Matrix, Matrix]:
        """Where a chunk sums the gradients of the weight and of the bias."""
        weight = self.shares + (chunk - 1) * self.width * (channels + 1) * 4
        bias = weight + self.width * channels * 4
        return (
            Matrix(where(chunk.equals(0), self.d_weight, weight), channels),
            Matrix(where(chunk.equals(0), self.bias, bias), self.width),
        )


@kernel
def _forward(t: Any) -> None:
    """Where two threads share a chunk, each takes every other map."""
    for first, count, _ in _blocks(t):
        x = Matrix(t.x, t.channels).below(first)
        for place, m in _maps(t):
            out, bias = Matrix(m.out, m.width).below(first), Matrix(m.bias, m.width.like(0))
            weight = Matrix(m.weight, t.channels, transposed=True)
            for _ in _if_own(t, place):
                multiply(t.kind, out, bias, x, weight, count, t.channels, m.width)


@kernel
def _backward(t: Any) -> None:
    """Where two threads share a chunk, one computes the gradient of ``x`` and one the others."""
    for first, count, is_first in _blocks(t):
        x, d_x = (Matrix(address, t.channels).below(first) for address in (t.x, t.d_x))
        for place, m in _maps(t):
            grad, weight = Matrix(m.out, m.width).below(first), Matrix(m.weight, t.channels)
            for _ in _if_own(t, place.like(0)):
                so_far, columns = d_x.unless(place.equals(0)), where(t.d_x > 0, t.channels, t.d_x)
                multiply(t.kind, d_x, so_far, grad, weight, count, m.width, columns)
            for _ in _if_own(t, where(t.d_x > 0, 1, place)):
                d_weight, d_bias = m.share_of(t.chunk // t.parts, t.channels)
                so_far, by_channel = d_weight.unless(is_first), grad._replace(transposed=True)
                multiply(t.kind, d_weight, so_far, by_channel, x, m.width, count, t.channels)
                sum_rows(d_bias, d_bias.unless(is_first), grad, count, m.width)


@kernel
def _add_shares(t: Any) -> None:
    """Each chunk adds up its slice of every gradient."""
    for _, m in _maps(t):
        totals, shares = (m.share_of(t.chunk.like(n), t.channels) for n in (0, 1))
        for total, share, size in zip(totals, shares, (m.width * t.channels, m.width), strict=True):
            first, stop = ((t.chunk + n) * size // t.chunks for n in (0, 1))
            own = Matrix(total.address + first * 4, size)
            rows = Matrix(share.address + first * 4, m.width * (t.channels + 1))
            sum_rows(own, own, rows, t.chunks - 1, stop - first)


def _maps(t: Any) -> Iterator[tuple[Value, _Map]]:
    words = Integers(BUILDER.get().inttoptr(t.maps.ir, I64.as_pointer()), I64)
    for place in loop(0, t.num_words // (size := len(_Map._fields))):
        yield place, _Map._make(words[place * size + n] for n in range(size))


def _if_own(t: Any, task: Value) -> Iterator[None]:
    """The parts of a chunk take turns at its tasks."""
    return only_if(((task + t.chunk) // t.parts * t.parts).equals(task + t.chunk))


def _blocks(t: Any) -> Iterator[tuple[Value, Value, Value]]:
    """The first row and the number of rows of each of the chunk's blocks, and whether it leads."""
    start, stop = ((t.chunk // t.parts + n) * t.rows // t.chunks for n in (0, 1))
    for first in loop(start, stop, _BLOCK):
        yield first, least(stop - first, _BLOCK), first.equals(start)
