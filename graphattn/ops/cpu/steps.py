"""Kernels for steps that treat each row by itself: linear maps, layer norms and activations.

A model's weights fit in the cache, so a block of rows is read from memory once for all steps. The
steps and their widths are arguments, and one compiled kernel serves every layer.
"""

import math
import operator
from collections.abc import Iterator
from typing import Any, NamedTuple

from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import (
    BUILDER,
    F32,
    I64,
    Value,
    constant,
    exp,
    least,
    loop,
    only_if,
    where,
)
from graphattn.ops.cpu.matrices import Matrix, Strip, multiply, strips, sum_rows
from graphattn.ops.cpu.tables import Integers, Tile, local

LINEAR, NORM, GELU, RELU, ADD, TIMES = range(6)  # The first two kinds of step have parameters.
_EPS = 1e-5  # LayerNorm's default.
BLOCK = 252  # The rows that stay in the cache together. At most MAX_INNER.
_LANES = 16
# Abramowitz and Stegun's formula 7.1.26 for erfc, which is right to 1.5e-7.
_ERFC_SCALE = 0.3275911
_ERFC_SERIES = 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592


class Step(NamedTuple):
    """The sizes and addresses of a step from ``x`` to ``out``.

    In the backward pass, ``out`` and ``bias`` are gradients. An activation leaves its slope in
    ``x``. ``ADD`` and ``TIMES`` have a ``weight`` as large as ``x``, and no gradients.
    """

    kind: Any
    width: Any  # Of out.
    channels: Any  # The weights for each channel of out: the width of x, or 1 for a norm.
    x: Any
    out: Any
    weight: Any = 0
    bias: Any = 0
    d_x: Any = 0
    d_weight: Any = 0
    adds_to_d_x: Any = 0  # Whether an earlier linear map of the same x has written to d_x.
    shares: Any = 0  # For each chunk but the first, its share of d_weight and then of d_bias.

    def share_of(self, chunk: Value) -> tuple[Matrix, Matrix]:
        """Where a chunk sums the gradients of the weight and of the bias."""
        weight = self.shares + (chunk - 1) * self.width * (self.channels + 1) * 4
        bias = weight + self.width * self.channels * 4
        return (
            Matrix(where(chunk.equals(0), self.d_weight, weight), self.channels),
            Matrix(where(chunk.equals(0), self.bias, bias), self.width),
        )


@kernel
def forward(t: Any) -> None:
    """Where two threads share a chunk, each takes every other step."""
    for first, count, _ in _blocks(t):
        for place, s in _steps(t):
            x, out = (_rows(t, address, s.width, first) for address in (s.x, s.out))
            weight, bias = Matrix(s.weight, s.channels), Matrix(s.bias, s.width.like(0))
            for _ in only_if(s.kind.equals(LINEAR) & _is_own(t, place)):
                rows, by_channel = _rows(t, s.x, s.channels, first), weight.t()
                multiply(t.kind, out, bias, rows, by_channel, count, s.channels, s.width)
            for _ in only_if(s.kind.equals(NORM)):
                _norm(out, x, weight, bias, count)
            for kind, activation in (GELU, _gelu), (RELU, _relu):
                for _ in only_if(s.kind.equals(kind)):
                    for at in strips(count * s.width, _LANES):
                        value, slope = activation(at.read(x))
                        at.write(out, value)
                        at.write(x, slope)
            _combine(t, s, first, count)


@kernel
def backward(t: Any) -> None:
    """Where two threads share a chunk, one computes the gradient of ``x`` and one the others."""
    for first, count, is_first in _blocks(t):
        for place, s in _steps(t):
            width = where(s.kind.equals(LINEAR), s.channels, s.width)
            x, d_x = (_rows(t, address, width, first) for address in (s.x, s.d_x))
            grad, weight = _rows(t, s.out, s.width, first), Matrix(s.weight, s.channels)
            d_weight, d_bias = s.share_of(t.chunk // t.parts)
            sums_parameters = _is_own(t, where(s.d_x > 0, 1, place))
            for _ in only_if(s.kind.equals(LINEAR) & (s.d_x > 0) & _is_own(t, place.like(0))):
                so_far = d_x.unless(s.adds_to_d_x.equals(0))
                multiply(t.kind, d_x, so_far, grad, weight, count, s.width, s.channels)
            for _ in only_if(s.kind.equals(LINEAR) & sums_parameters):
                so_far = d_weight.unless(is_first)
                multiply(t.kind, d_weight, so_far, grad.t(), x, s.width, count, s.channels)
            for _ in only_if(s.kind.equals(NORM)):
                _backward_norm(d_x, d_weight, is_first, grad, x, weight, count)
            for _ in only_if((s.kind < GELU) & sums_parameters):
                sum_rows(d_bias, d_bias.unless(is_first), grad, count, s.width)
            _combine(t, s, first, count)


@kernel
def add_shares(t: Any) -> None:
    """Each chunk adds up its slice of every gradient."""
    for _, s in _steps(t):
        totals, shares = (s.share_of(t.chunk.like(n)) for n in (0, 1))
        width = where(s.kind < GELU, s.width, s.width.like(0))
        for total, share, size in zip(totals, shares, (width * s.channels, width), strict=True):
            first, stop = ((t.chunk + n) * size // t.chunks for n in (0, 1))
            own = Matrix(total.address + first * 4, size)
            rows = Matrix(share.address + first * 4, width * (s.channels + 1))
            sum_rows(own, own, rows, t.chunks - 1, stop - first)


def _combine(t: Any, s: Step, first: Value, count: Value) -> None:
    x, weight, out = (_rows(t, address, s.width, first) for address in (s.x, s.weight, s.out))
    for kind, operation in (ADD, operator.add), (TIMES, operator.mul):
        for _ in only_if(s.kind.equals(kind)):
            for at in strips(count * s.width, _LANES):
                at.write(out, operation(at.read(x), at.read(weight)))


def _gelu(x: Value) -> tuple[Value, Value]:
    """``x`` times the normal distribution's mass below it, and the derivative of that."""
    bell = exp(x * x * -0.5)
    u = x.like(1) / (abs(x) * (_ERFC_SCALE / math.sqrt(2)) + 1)
    tail = u * (_ERFC_SERIES[0] / 2)
    for coefficient in _ERFC_SERIES[1:]:
        tail = (tail + coefficient / 2) * u
    mass = where(x < 0, tail * bell, x.like(1) - tail * bell)
    return x * mass, mass + x * bell * (1 / math.sqrt(2 * math.pi))


def _relu(x: Value) -> tuple[Value, Value]:
    return where(x < 0, 0, x), where(x > 0, 1, x.like(0))


def _norm(out: Matrix, x: Matrix, weight: Matrix, bias: Matrix, rows: Value) -> None:
    """``out = (x - mean) / deviation * weight + bias``"""
    for row in loop(0, rows):
        mean, scale = _moments(x.below(row))
        for at in strips(x.stride, _LANES):
            normed = (at.read(x, row) - mean) * scale
            at.write(out, normed * at.read(weight) + at.read(bias), row=row)


def _backward_norm(
    d_x: Matrix,
    d_weight: Matrix,
    is_first: Value,
    grad: Matrix,
    x: Matrix,
    weight: Matrix,
    rows: Value,
) -> None:
    """For ``g = grad * weight``: ``d_x = (g - mean(g) - normed * mean(g * normed)) / deviation``"""
    for _ in only_if(is_first):
        for at in strips(x.stride, _LANES):
            at.write(d_weight, constant(0, F32).expand((1, _LANES)))
    for row in loop(0, rows):
        (mean, scale), level, tilt = _moments(x.below(row)), _Mean(x), _Mean(x)
        for at in strips(x.stride, _LANES):
            normed, d_out = (at.read(x, row) - mean) * scale, at.read(grad, row)
            at.write(d_weight, at.read(d_weight) + d_out * normed)
            level.add(at, d_out * at.read(weight))
            tilt.add(at, d_out * at.read(weight) * normed)
        mean_g, mean_tilt = level.value(), tilt.value()
        for at in strips(x.stride, _LANES):
            normed, g = (at.read(x, row) - mean) * scale, at.read(grad, row) * at.read(weight)
            at.write(d_x, (g - mean_g - normed * mean_tilt) * scale, row=row)


def _moments(x: Matrix) -> tuple[Value, Value]:
    """The mean of the first row of ``x``, and one over its standard deviation."""
    first, second = _Mean(x), _Mean(x)
    for at in strips(x.stride, _LANES):
        first.add(at, at.read(x))
    mean = first.value()
    for at in strips(x.stride, _LANES):
        second.add(at, (at.read(x) - mean) * (at.read(x) - mean))
    return mean, mean.like(1) / (second.value() + _EPS).sqrt()


class _Mean:
    """A mean over a row of ``like``, which is summed a strip at a time."""

    _WHOLE = Tile(1, 0, 0, (1, _LANES))

    def __init__(self, like: Matrix) -> None:
        self._total, self._count = local(F32, self._WHOLE.shape).fill(0), like.stride.to(F32)

    def add(self, at: Strip, terms: Value) -> None:
        self._total[self._WHOLE] += where(at.mask, terms, terms.like(0))

    def value(self) -> Value:
        return self._total[self._WHOLE].sum_channels() * (self._count.like(1) / self._count)


def _rows(t: Any, address: Value, width: Value, first: Value) -> Matrix:
    """The matrix at ``address`` from the row ``first`` on. One that lies in the scratch space has
    room for only one block of each chunk."""
    is_scratch = address - t.scratch < t.scratch_size
    return Matrix(address, width).below(where(is_scratch, least(first, t.chunk * BLOCK), first))


def _steps(t: Any) -> Iterator[tuple[Value, Step]]:
    words = Integers(BUILDER.get().inttoptr(t.steps.ir, I64.as_pointer()), I64)
    for place in loop(0, t.num_steps):
        yield (
            place,
            Step._make(words[place * len(Step._fields) + n] for n in range(len(Step._fields))),
        )


def _is_own(t: Any, task: Value) -> Value:
    """The parts of a chunk take turns at its tasks."""
    return ((task + t.chunk) // t.parts * t.parts).equals(task + t.chunk)


def _blocks(t: Any) -> Iterator[tuple[Value, Value, Value]]:
    """The first row and the number of rows of each of the chunk's blocks, and whether it leads."""
    start, stop = ((t.chunk // t.parts + n) * t.rows // t.chunks for n in (0, 1))
    for first in loop(start, stop, BLOCK):
        yield first, least(stop - first, BLOCK), first.equals(start)
