"""Literals, kept exactly as they were written, and the numbers that they stand for."""

import math
import re
from functools import cached_property
from numbers import Real
from typing import NamedTuple

import numpy as np

from graphattn.errors import InputError
from graphattn.kg.vocabulary import XSD

_NUMBER = re.compile(r"\s*+[+-]?(?:(?:\d++\.?\d*+|\.\d++)(?:[eE][+-]?\d++)?|INF)\s*+", re.ASCII)
_LANGUAGE = re.compile(r"[A-Za-z]+(?:-[A-Za-z0-9]+)*")
NUMERIC_TYPES = frozenset(
    XSD + name
    for name in (
        *("decimal", "double", "float", "integer", "long", "int", "short", "byte"),
        *("nonNegativeInteger", "positiveInteger", "nonPositiveInteger", "negativeInteger"),
        *("unsignedLong", "unsignedInt", "unsignedShort", "unsignedByte"),
    )
)


def parse_number(text: str) -> float:
    """The number that ``text`` spells in XML Schema's notation, or NaN.

    >>> parse_number("2.5e3"), parse_number("1_000")
    (2500.0, nan)
    """
    return float(text) if _NUMBER.fullmatch(text) else math.nan


class Literal(NamedTuple):
    """A value in a statement: its text, and a datatype IRI or a language tag ("" for none).

    >>> Literal("Mont Blanc", language="fr").text
    'Mont Blanc'
    """

    text: str
    datatype: str = ""
    language: str = ""

    @classmethod
    def of(cls, value: bool | float | str) -> "Literal":
        """The literal for a Python value.

        >>> Literal.of(4806).datatype
        'http://www.w3.org/2001/XMLSchema#integer'
        """
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, str):
            return cls(value)
        if not isinstance(value, Real):
            raise InputError(f"Literal.of takes text, a number or a bool, but got {value!r:.60}.")
        if isinstance(value, bool):
            return cls(str(value).lower(), XSD + "boolean")
        if isinstance(value, int):
            return cls(str(value), XSD + "integer")
        return cls(repr(float(value)).replace("inf", "INF").replace("nan", "NaN"), XSD + "double")

    def _checked(self) -> "Literal":
        """This literal, if RDF can hold it."""
        if not all(isinstance(part, str) for part in self):
            raise InputError(f"The parts of {self} must be text. For a number, use Literal.of().")
        if self.language and self.datatype:
            raise InputError(f"{self.text!r} has both a datatype and a language. Keep one.")
        if self.language and not _LANGUAGE.fullmatch(self.language):
            raise InputError(f"{self.language!r} is not a language tag, such as 'en' or 'pt-BR'.")
        if self.datatype and ":" not in self.datatype:
            raise InputError(f"The datatype {self.datatype!r} must be an IRI, like {XSD}date.")
        return self


class Literals(list[Literal]):
    """A graph's distinct literals, by id. ``"01"`` and ``"1"`` are two, with one number."""

    @cached_property
    def numbers(self) -> np.ndarray:
        """``[len(self)]`` float64: each literal's value, or NaN where it is no typed number."""
        values = (
            parse_number(text) if datatype in NUMERIC_TYPES else math.nan
            for text, datatype, _ in self
        )
        return np.fromiter(values, np.float64, len(self))

    def __repr__(self) -> str:
        return f"<{len(self):,} literals>"
