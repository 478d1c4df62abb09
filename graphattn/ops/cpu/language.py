"""A small language for vector kernels: Python that runs once, and writes LLVM IR as it goes.

Arithmetic on a ``Value`` emits an instruction, and ``for i in loop(a, b)`` emits a loop whose
Python body runs one time. An ordinary ``if`` is decided while the kernel is written, so an option
that is off costs nothing. Vectors are LLVM's generic ones, which it maps to AVX or NEON.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

I32, I64, F32, F64 = ir.IntType(32), ir.IntType(64), ir.FloatType(), ir.DoubleType()
BYTES = {I32: 4, I64: 8, F32: 4, F64: 8}
BUILDER: ContextVar[ir.IRBuilder] = ContextVar("builder")

Shape = tuple[int, int]  # (heads, channels)


def _operator(on_floats: str | None, on_integers: str | None) -> Callable[..., Value]:
    def apply(self: Value, other: Value | float) -> Value:
        a, b = _broadcast(self, other)
        if a.is_float:  # "contract" allows a fused multiply-add, and no other shortcut.
            result = getattr(BUILDER.get(), str(on_floats))(a.ir, b.ir, flags=["contract"])
        else:
            result = getattr(BUILDER.get(), str(on_integers))(a.ir, b.ir)
        return Value(result, a.shape)

    return apply


def _comparison(symbol: str) -> Callable[..., Value]:
    def apply(self: Value, other: Value | float) -> Value:
        a, b = _broadcast(self, other)
        builder = BUILDER.get()
        compare = builder.fcmp_ordered if a.is_float else builder.icmp_unsigned
        return Value(compare(symbol, a.ir, b.ir), a.shape)

    return apply


@dataclass(frozen=True, eq=False)
class Value:
    """A scalar, or a ``(heads, channels)`` vector that broadcasts as an array would.

    Integers compare, divide and shift as unsigned.
    """

    ir: Any
    shape: Shape | None = None

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__ = _operator("fsub", "sub")
    __truediv__ = _operator("fdiv", None)
    __floordiv__ = _operator(None, "udiv")
    __and__ = _operator(None, "and_")
    __xor__ = _operator(None, "xor")
    __lshift__ = _operator(None, "shl")
    __rshift__ = _operator(None, "lshr")
    __lt__ = _comparison("<")
    __gt__ = _comparison(">")
    equals = _comparison("==")

    def __bool__(self) -> bool:
        raise TypeError("A kernel's values are not known while it is written: use where().")

    def __abs__(self) -> Value:
        return self._intrinsic("fabs")

    def sqrt(self) -> Value:
        return self._intrinsic("sqrt")

    @property
    def dtype(self) -> Any:
        return self.ir.type.element if self.shape else self.ir.type

    @property
    def is_float(self) -> bool:
        return self.dtype in (F32, F64)

    def like(self, number: Value | float) -> Value:
        """``number`` as a constant of this value's type."""
        return number if isinstance(number, Value) else constant(number, self.dtype)

    def to(self, dtype: Any) -> Value:
        """Convert between sizes of float or of integer, or from an integer to a float."""
        if dtype == self.dtype:
            return self
        if dtype in (F32, F64) and not self.is_float:
            return self._cast("sitofp", dtype)
        narrow, widen = ("fptrunc", "fpext") if self.is_float else ("trunc", "sext")
        return self._cast(narrow if BYTES[dtype] < BYTES[self.dtype] else widen, dtype)

    def bits_as(self, dtype: Any) -> Value:
        return self._cast("bitcast", dtype)

    def expand(self, shape: Shape) -> Value:
        """Repeat a lone channel, and each head over its run of heads."""
        if self.shape is None:
            empty = ir.Constant(ir.VectorType(self.dtype, 1), None)
            return Value(BUILDER.get().insert_element(empty, self.ir, I32(0)), (1, 1)).expand(shape)
        if self.shape == shape:
            return self
        run = shape[0] // self.shape[0]
        return self._pick([h // run for h in range(shape[0])], _columns(self.shape[1], shape[1]))

    def sum_channels(self) -> Value:
        """``(heads, 1)``, by adding halves."""
        assert self.shape is not None
        heads, width = list(range(self.shape[0])), self.shape[1]
        return _sum_halves(self, width, lambda x, columns: x._pick(heads, columns))

    def sum_heads(self) -> Value:
        """``(1, channels)``, by adding halves."""
        assert self.shape is not None
        height, columns = self.shape[0], list(range(self.shape[1]))
        return _sum_halves(self, height, lambda x, heads: x._pick(heads, columns))

    def transposed(self) -> Value:
        assert self.shape is not None
        heads, channels = self.shape
        lanes = [h * channels + c for c in range(channels) for h in range(heads)]
        return Value(Value(self.ir, (1, len(lanes)))._pick([0], lanes).ir, (channels, heads))

    def _pick(self, heads: list[int], channels: list[int]) -> Value:
        assert self.shape is not None
        lanes = [I32(h * self.shape[1] + c) for h in heads for c in channels]
        mask = ir.Constant(ir.VectorType(I32, len(lanes)), lanes)
        picked = BUILDER.get().shuffle_vector(self.ir, self.ir, mask)
        return Value(picked, (len(heads), len(channels)))

    def _intrinsic(self, name: str) -> Value:
        builder, kind = BUILDER.get(), self.ir.type
        name = f"llvm.{name}.{f'v{kind.count}' if self.shape else ''}f{8 * BYTES[self.dtype]}"
        function = builder.module.declare_intrinsic(name, fnty=ir.FunctionType(kind, [kind]))
        return Value(builder.call(function, [self.ir]), self.shape)

    def _cast(self, instruction: str, dtype: Any) -> Value:
        target = ir.VectorType(dtype, math.prod(self.shape)) if self.shape else dtype
        return Value(getattr(BUILDER.get(), instruction)(self.ir, target), self.shape)


def constant(number: float, dtype: Any) -> Value:
    return Value(dtype(float(number) if dtype in (F32, F64) else int(number)))


def count_up(size: int) -> Value:
    """The 32-bit numbers ``0 .. size - 1``, one per head."""
    return Value(ir.Constant(ir.VectorType(I32, size), [I32(i) for i in range(size)]), (size, 1))


def loop(start: Value | int, stop: Value | int, step: int = 1) -> Iterator[Any]:
    """Emit ``for i in range(start, stop, step)``. A known range of one step needs no loop."""
    if isinstance(start, int) and isinstance(stop, int) and stop - start <= step:
        yield from range(start, stop, step)
        return
    first, end = (x if isinstance(x, Value) else constant(x, I64) for x in (start, stop))
    builder = BUILDER.get()
    before = builder.block
    test, body, after = (builder.append_basic_block() for _ in range(3))
    builder.branch(test)
    builder.position_at_end(test)
    index = Value(builder.phi(I64))
    index.ir.add_incoming(first.ir, before)
    builder.cbranch((index < end).ir, body, after)
    builder.position_at_end(body)
    yield index
    index.ir.add_incoming((index + step).ir, builder.block)
    builder.branch(test)
    builder.position_at_end(after)


def unrolled(stop: Value | int, times: int) -> Iterator[Any]:
    """Emit ``for i in range(stop)``, with the body written several ``times`` over."""
    most = stop // times * times
    for first in loop(0, most, times):
        yield from (first + n for n in range(times))
    if isinstance(most, int) and isinstance(stop, int):  # A known rest is written out too.
        yield from range(most, stop)
    elif times > 1:
        yield from loop(most, stop)


def only_if(condition: Value) -> Iterator[None]:
    """Emit ``if condition:``, for the body of a ``for``."""
    with BUILDER.get().if_then(condition.ir):
        yield


def least(a: Value, b: Value | int) -> Value:
    return where(a < b, a, a.like(b))


def where(condition: Value, yes: Value | float, no: Value) -> Value:
    yes, no = _broadcast(no.like(yes), no)
    condition, yes = _broadcast(condition, yes)
    no = _broadcast(no, yes)[0]
    return Value(BUILDER.get().select(condition.ir, yes.ir, no.ir), yes.shape)


def exp(x: Value) -> Value:
    """``e ** x`` for ``x <= 0``, to the last bit or two. NaN stays NaN; subnormals become 0.

    With ``x = n ln 2 + r``, it is ``2 ** n``, made in the exponent bits, times a series in ``r``.
    """
    integer, mantissa_bits, exponent_bias, degree = _FLOAT_FORMATS[x.dtype]
    rounder = 1.5 * 2**mantissa_bits  # Adding it rounds to an integer, left in the low bits.
    shifted = x * math.log2(math.e) + rounder
    n = shifted - rounder
    r = x - n * _LN2_HIGH - n * _LN2_LOW
    series = x.like(1 / math.factorial(degree))
    for power in reversed(range(degree)):
        series = series * r + 1 / math.factorial(power)
    two_to_n = ((shifted.bits_as(integer) + exponent_bias) << mantissa_bits).bits_as(x.dtype)
    return where(x < (2 - exponent_bias) * math.log(2), 0, series * two_to_n)


_FLOAT_FORMATS = {F32: (I32, 23, 127, 7), F64: (I64, 52, 1023, 13)}
_LN2_HIGH, _LN2_LOW = 355 / 512, -2.1219444005469058277e-4  # n times the first is exact.


def _broadcast(a: Value, other: Value | float) -> tuple[Value, Value]:
    b = a.like(other)
    if a.shape == b.shape:
        return a, b
    (a_heads, a_channels), (b_heads, b_channels) = a.shape or (1, 1), b.shape or (1, 1)
    shape = (max(a_heads, b_heads), max(a_channels, b_channels))
    return a.expand(shape), b.expand(shape)


def _columns(have: int, want: int) -> list[int]:
    return list(range(want)) if have == want else [0] * want


def _sum_halves(x: Value, size: int, pick: Callable[[Value, list[int]], Value]) -> Value:
    if size == 1:
        return x
    half = size // 2
    halves = pick(x, list(range(half))) + pick(x, list(range(half, 2 * half)))
    total = _sum_halves(halves, half, pick)
    return total + pick(x, [size - 1]) if size % 2 else total
