"""What ``is`` computes. A result is exact if it can be, and otherwise the nearest double."""

import math
from collections.abc import Callable, Sequence
from decimal import Context, Decimal, Inexact
from fractions import Fraction
from typing import Any

from graphattn.kg.literals import Literal
from graphattn.kg.vocabulary import XSD
from graphattn.logic.values.reading import (
    MAX_DIGITS,
    Number,
    Quotient,
    Value,
    compare,
    is_number,
    kind_of,
    simplest,
)
from graphattn.logic.values.time import DAY, Duration, Moment, Seconds

_PRECISION = 60  # The digits of an exact decimal, and of a quotient's denominator.
_LARGEST = 10**MAX_DIGITS
_TOO_LARGE = f"the result has over {MAX_DIGITS:,} digits"
CONSTANTS: dict[object, Literal] = {
    name: Literal.of(value) for name, value in (("pi", math.pi), ("e", math.e), ("inf", math.inf))
}


def calculate(formula: Callable[[Any], Any], values: Any) -> str | Literal:
    """``formula(values)`` as a term. Raises a ``ValueError`` that says in words what went wrong."""
    try:
        return term_of(formula(values))
    except ZeroDivisionError:
        raise ValueError("division by zero") from None
    except OverflowError:
        raise ValueError("the result is too large") from None


def term_of(value: Value) -> Literal:
    if isinstance(value, Moment | Duration):
        return value.literal()
    if isinstance(value, Decimal | Fraction) and isinstance(value := number(value), Fraction):
        context = Context(prec=_PRECISION)
        digits = context.divide(value.numerator, value.denominator)
        if not context.flags[Inexact]:
            return Literal(f"{digits:f}", XSD + "decimal")
        quotient = Quotient(*Literal.of(float(value)))
        quotient.exact = value
        return quotient if value.denominator < 10**_PRECISION else Literal(*quotient)
    if isinstance(value, int) and abs(value) >= _LARGEST:
        raise ValueError(_TOO_LARGE)
    if value != value or isinstance(value, complex):
        raise ValueError("the result is not defined")
    return value if isinstance(value, Literal) else Literal.of(value)


def number(value: Any) -> Any:
    """An ``int`` or a ``Fraction``, on which arithmetic is exact, or else a ``float``."""
    if not is_number(value):
        raise ValueError(f"it needs a number, but got {kind_of(value)}")
    if type(value) is Decimal:
        value = Fraction(value) if value.is_finite() else float(value)
    return int(value) if type(value) is Fraction and value.denominator == 1 else value


def _scaled(seconds: Any, factor: Any) -> Seconds:
    """To the nanosecond."""
    return simplest(Decimal(round(number(seconds) * number(factor) * 10**9)).scaleb(-9))


def _integer(value: Any) -> int:
    if number(value) % 1 != 0:
        raise ValueError("it needs whole numbers")
    return int(value)


def add(one: Any, other: Any) -> Value:
    if isinstance(one, Duration) and isinstance(other, Moment):
        return other.plus(one)
    if isinstance(one, Moment) and isinstance(other, Duration):
        return one.plus(other)
    if isinstance(one, Duration) and isinstance(other, Duration):
        return Duration(one.months + other.months, one.seconds + other.seconds)
    return number(one) + number(other)


def _subtract(one: Any, other: Any) -> Value:
    if isinstance(one, Moment) and isinstance(other, Moment):
        if (one.kind == "time") != (other.kind == "time"):
            raise ValueError("a date and a time of day have no difference")
        if (one.zone is None) != (other.zone is None):
            raise ValueError("only one of the two has a time zone")
        return Duration(0, one.instant - other.instant)
    return add(one, _multiply(other, -1))


def _multiply(one: Any, other: Any) -> Value:
    if isinstance(other, Duration):
        one, other = other, one
    if isinstance(one, Duration):
        return Duration(_integer(one.months * number(other)), _scaled(one.seconds, other))
    product = number(one) * number(other)
    if abs(product) >= _LARGEST and math.inf not in (abs(one), abs(other)):
        raise OverflowError if type(product) is float else ValueError(_TOO_LARGE)
    return product


def divide(one: Any, other: Any) -> Value:
    if isinstance(one, Duration) and isinstance(other, Duration):
        if one.seconds or other.seconds:
            return divide(_seconds(one), _seconds(other))
        return divide(one.months, other.months)
    if isinstance(one, Duration):
        return _multiply(one, divide(1, other))
    return number(Fraction(1) * number(one) / number(other))


def _truncated(one: Any, other: Any) -> int:
    quotient = abs(_integer(one)) // abs(_integer(other))
    return quotient if (one < 0) == (other < 0) else -quotient


def _power(base: Any, exponent: Any) -> Any:
    base, exponent = number(base), number(exponent)
    if type(base) is not float and type(exponent) is int:
        base = Fraction(base)
        size = max(abs(base.numerator), base.denominator)
        if abs(exponent) * math.log10(size) <= MAX_DIGITS:
            return base**exponent
        if base.denominator == 1 and exponent > 0:
            raise ValueError(_TOO_LARGE)
    return _in_doubles(math.pow)(base, exponent)


def extreme(sign: int, values: Sequence[Any]) -> int:
    """The place of the least value for -1, and of the greatest for 1."""
    best = 0
    for place, value in enumerate(values):
        order = compare(value, values[best])
        if order is None:
            raise ValueError(f"{kind_of(value)} and {kind_of(values[best])} have no order")
        best = place if order == sign else best
    return best


def _in_doubles(function: Callable[..., float]) -> Callable[..., float]:
    def compute(*values: Any) -> float:
        floats = [float(number(value)) for value in values]
        try:
            return function(*floats)
        except ValueError:
            raise ValueError("the result is not defined") from None

    return compute


def _date(value: Any) -> Moment:
    if not isinstance(value, Moment) or value.kind == "time":
        raise ValueError(f"it needs a date, but got {kind_of(value)}")
    return value


def _clock(value: Any) -> Number:
    return (value if isinstance(value, Moment) else _date(value)).clock


def _seconds(value: Any) -> Number:
    if not isinstance(value, Duration) or value.months:
        raise ValueError(f"it needs a duration in days or less, but got {kind_of(value)}")
    return value.seconds


# Each of these is a built-in predicate as well, with the result as one more argument.
DATE_FUNCTIONS: dict[str, Callable[[Any], Any]] = {
    "year": lambda d: d if type(d) is int else _date(d).civil()[0],  # A table's year is a number.
    "month": lambda d: _date(d).civil()[1],
    "day": lambda d: _date(d).civil()[2],
    "weekday": lambda d: (_date(d).days + 5) % 7 + 1,  # Monday is 1.
    "hour": lambda t: _clock(t) // 3600,
    "minute": lambda t: _clock(t) // 60 % 60,
    "second": lambda t: _clock(t) % 60,
    "days": lambda d: divide(_seconds(d), DAY),
    "seconds": _seconds,
}
_DOUBLES = ("sqrt", "exp", "log", "log2", "log10", "sin", "cos", "tan", "asin", "acos", "atan")
FUNCTIONS: dict[tuple[str, int], Callable[..., Any]] = {
    ("+", 2): add,
    ("-", 2): _subtract,
    ("*", 2): _multiply,
    ("/", 2): divide,
    ("//", 2): _truncated,
    ("div", 2): lambda a, b: _integer(a) // _integer(b),
    ("mod", 2): lambda a, b: _integer(a) % _integer(b),
    ("rem", 2): lambda a, b: _integer(a) - _truncated(a, b) * _integer(b),
    ("**", 2): _power,
    ("^", 2): _power,
    ("min", 2): lambda *both: both[extreme(-1, both)],
    ("max", 2): lambda *both: both[extreme(1, both)],
    ("gcd", 2): lambda a, b: math.gcd(_integer(a), _integer(b)),
    ("atan2", 2): _in_doubles(math.atan2),
    ("log", 2): _in_doubles(lambda base, x: math.log(x, base)),
    ("+", 1): number,
    ("-", 1): lambda a: _multiply(a, -1),
    ("abs", 1): lambda a: FUNCTIONS["max", 2](a, _multiply(a, -1)),
    ("sign", 1): lambda a: compare(number(a), 0),
    ("floor", 1): lambda a: math.floor(number(a)),
    ("ceiling", 1): lambda a: math.ceil(number(a)),
    ("truncate", 1): lambda a: math.trunc(number(a)),
    ("round", 1): lambda a: (compare(a, 0) or 0) * math.floor(abs(number(a)) + Fraction(1, 2)),
    ("integer", 1): lambda a: FUNCTIONS["round", 1](a),
    ("float", 1): _in_doubles(float),
    **{(name, 1): _in_doubles(getattr(math, name)) for name in _DOUBLES},
    **{(name, 1): function for name, function in DATE_FUNCTIONS.items()},
}
