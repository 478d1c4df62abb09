"""The value that a name or a literal stands for, and the order of two values."""

import math
import re
from collections.abc import Hashable
from decimal import Decimal
from fractions import Fraction
from typing import Any

from graphattn.kg.literals import NUMERIC_TYPES, Literal, parse_number
from graphattn.kg.vocabulary import RDF, RDFS, XSD
from graphattn.logic.values.time import (
    DURATION_TYPES,
    MOMENT_TYPES,
    Duration,
    Moment,
    compare_durations,
    compare_moments,
    parse_duration,
    parse_moment,
)

MAX_DIGITS = 4000
Number = int | Decimal | Fraction | float
# Text is a `str`. A `Literal` is one that stands for no value known here, and has no order.
Value = Number | bool | str | Moment | Duration | Literal

_DECIMAL = re.compile(rf"\s*[+-]?(?=\.?[0-9])[0-9]{{0,{MAX_DIGITS}}}(\.[0-9]*)?\s*")
_DECIMAL_COMMA = re.compile(r"[+-]?[0-9]+,(?![0-9]{3}$)[0-9]+")  # 1,234 may be a thousand.
# Such as 1,234 or 31/12/2020 or $5 or 12 kg: the order of their text is not the one that is meant.
_QUANTITY = re.compile(r"[-+]?[$£€¥]? ?[0-9][0-9.,/:' \xa0-]*(?:[%$£€¥]|(?<= )[^\W\d_]{1,3})?")
_INTEGER = re.compile(r"\s*[+-]?[0-9]+\s*")
_FORMS = {XSD + "decimal": _DECIMAL, XSD + "hexBinary": re.compile(r"\s*([0-9a-fA-F]{2})*\s*")}
_BOOLEANS = {"0": False, "false": False, "1": True, "true": True}
_FLOATS = (XSD + "double", XSD + "float")
_STRINGS = {
    XSD + name
    for name in ("string", "normalizedString", "token", "language", "Name", "NCName", "NMTOKEN")
}
_INF = Decimal("Infinity")
_INTEGER_RANGES: dict[str, tuple[Number, Number]] = {
    XSD + "integer": (-_INF, _INF),
    XSD + "nonNegativeInteger": (0, _INF),
    XSD + "positiveInteger": (1, _INF),
    XSD + "nonPositiveInteger": (-_INF, 0),
    XSD + "negativeInteger": (-_INF, -1),
}
for _name, _bits in (("Long", 64), ("Int", 32), ("Short", 16), ("Byte", 8)):
    _INTEGER_RANGES[XSD + _name.lower()] = (-(2 ** (_bits - 1)), 2 ** (_bits - 1) - 1)
    _INTEGER_RANGES[f"{XSD}unsigned{_name}"] = (0, 2**_bits - 1)
PARSED_TYPES = frozenset({*NUMERIC_TYPES, *MOMENT_TYPES, *DURATION_TYPES, XSD + "boolean"})
_OTHER_TYPES = {XSD + name for name in ("anyURI", "hexBinary", "base64Binary")}
DATATYPES = PARSED_TYPES.union(
    _STRINGS,
    _OTHER_TYPES,
    (RDF + name for name in ("langString", "PlainLiteral", "XMLLiteral", "HTML")),
    [RDFS + "Literal"],
)


class Quotient(Literal):
    """A fraction that no decimal spells. It is shown, saved and joined as the nearest double."""

    exact: Fraction


def read(term: str | Literal) -> Value:
    """Names and plain strings count as what they spell, since a table's values are names."""
    if isinstance(term, str):
        return _spelled(term)
    if term.datatype in PARSED_TYPES:
        return term.exact if isinstance(term, Quotient) else _parsed(term)
    is_text = term.datatype in ("", XSD + "anyURI") or term.datatype in _STRINGS
    return _spelled(term.text) if is_text else term


def _parsed(literal: Literal) -> Value:
    text, datatype, _ = literal
    value: Value | None
    if datatype in NUMERIC_TYPES:
        value = number_in(text, exact=datatype not in _FLOATS)
    elif datatype in MOMENT_TYPES:
        value = parse_moment(text, MOMENT_TYPES[datatype])
    else:
        value = parse_duration(text) if datatype in DURATION_TYPES else _BOOLEANS.get(text.strip())
    return literal if value is None else value


def _spelled(text: str) -> Value:
    if text[:1].isalpha() and text[0] != "P" and text != "INF":
        return text
    number = number_in(text.replace(",", ".") if _DECIMAL_COMMA.fullmatch(text) else text)
    if number is not None:
        return number
    moments = (parse_moment(text, kind) for kind in ("date", "dateTime", "time", "gYearMonth"))
    value = next(filter(None, moments), None) or parse_duration(text)
    return value or (Literal(text) if _QUANTITY.fullmatch(text) else text)


def number_in(text: str, *, exact: bool = True) -> Number | None:
    """A double counts as the shortest decimal that it is nearest to, so ``1e-1`` equals ``0.1``."""
    if exact and (match := _DECIMAL.fullmatch(text)):
        return int(text) if match[1] is None else simplest(Decimal(text))
    number = parse_number(text)
    return simplest(Decimal(repr(number))) if number == number else None


def simplest(number: Decimal) -> int | Decimal:
    return int(number) if number.is_finite() and number == number.to_integral_value() else number


def is_number(value: object) -> bool:
    return type(value) in (int, Decimal, Fraction, float)


def as_double(number: Number) -> float:
    try:
        return float(number)
    except OverflowError:
        return math.inf if number > 0 else -math.inf


def identity(literal: Literal) -> Hashable:
    """What two literals share if and only if they are the same value."""
    if literal.datatype == XSD + "hexBinary":
        return literal._replace(text=literal.text.strip().upper())
    if literal.datatype not in PARSED_TYPES:
        if literal.language or literal.datatype in _STRINGS:
            return Literal(literal.text, language=literal.language.lower())
        return literal
    value = _parsed(literal)
    if literal.datatype in _INTEGER_RANGES and not (
        _INTEGER.fullmatch(literal.text) and _is_within(value, literal.datatype)
    ):
        return literal
    if isinstance(value, Moment):
        return value.kind, value.instant, value.zone is None
    return (value,) if isinstance(value, bool) else value  # To Python, True is 1.


def compare(one: Any, other: Any) -> int | None:
    """-1, 0 or 1, or None for two values that have no order."""
    if type(one) is not type(other) and not (is_number(one) and is_number(other)):
        return None
    if isinstance(one, Moment):
        return compare_moments(one, other)
    if isinstance(one, Duration):
        return compare_durations(one, other)
    if isinstance(one, Literal):
        return 0 if one == other else None
    return (one > other) - (one < other)


def kind_of(value: Value) -> str:
    """For messages."""
    if isinstance(value, Moment):
        zone = "with no zone" if value.zone is None else "with a zone"
        return f"{'a time of day' if value.kind == 'time' else 'a date'} {zone}"
    if isinstance(value, Duration):
        return "a duration in months" if value.months else "a duration"
    words: dict[type, str] = {str: "text", bool: "a boolean", Literal: "a value in an unknown form"}
    return words.get(type(value), "a number")


def sort_key(term: str | Literal) -> tuple[Any, ...]:
    """A total order, for ``@<`` and for answers: numbers, moments, durations, then all text."""
    value, spelling = read(term), (term,) if isinstance(term, str) else tuple(term)
    if is_number(value):
        return 0, value, spelling
    if isinstance(value, Moment):
        return 1, value.instant, spelling
    if isinstance(value, Duration):
        return 2, value.months * 2_629_746 + value.seconds, spelling  # The mean month.
    return 3, 0, spelling


def python_value(literal: Literal) -> int | float | Literal:
    """The Python number for a numeric literal; any other literal stays as it is."""
    if literal.datatype not in NUMERIC_TYPES or (number := number_in(literal.text)) is None:
        return literal
    is_integer = isinstance(number, int) and literal.text.strip().lstrip("+-").isdigit()
    return int(number) if is_integer else parse_number(literal.text)


def in_datatype(literal: Literal, datatype: str) -> bool:
    """Whether its value is one of the datatype's. All numeric types share their numbers."""
    if datatype == RDFS + "Literal":
        return True
    if datatype in PARSED_TYPES:
        value = _parsed(literal) if literal.datatype in PARSED_TYPES else literal
        if datatype in _INTEGER_RANGES:
            return _is_within(value, datatype)
        if datatype in NUMERIC_TYPES:
            return is_number(value) or (literal.datatype in _FLOATS and literal.text == "NaN")
        if datatype in MOMENT_TYPES:
            return isinstance(value, Moment) and value.kind == MOMENT_TYPES[datatype]
        return isinstance(value, Duration if datatype in DURATION_TYPES else bool)
    is_string = literal.datatype == "" or literal.datatype in _STRINGS
    if datatype == RDF + "PlainLiteral":
        return is_string
    if datatype in _STRINGS:
        return is_string and not literal.language
    return (
        bool(literal.language) if datatype == RDF + "langString" else literal.datatype == datatype
    )


def _is_within(value: Value, datatype: str) -> bool:
    low, high = _INTEGER_RANGES[datatype]
    return type(value) is int and low <= value <= high


def is_ill_typed(literal: Literal) -> bool:
    """Whether its text is none of its datatype's, as with ``"1e3"^^xsd:integer``."""
    text, datatype, _ = literal
    form = _INTEGER if datatype in _INTEGER_RANGES else _FORMS.get(datatype)
    if form and not form.fullmatch(text):
        return True
    return datatype in PARSED_TYPES and not in_datatype(literal, datatype)
