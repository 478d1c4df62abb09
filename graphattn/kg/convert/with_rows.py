"""Statements from rows of Python values."""

from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any

import numpy as np

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Collector, Statements


def from_rows(rows: Iterable[Any], prefixes: dict[str, str]) -> Statements:
    if hasattr(rows, "tolist"):
        rows = rows.tolist()
    if isinstance(rows, str) or not isinstance(rows, Iterable):
        raise InputError(f"Expected rows, but got {rows!r:.60}. KnowledgeGraph.load reads a file.")
    collector = Collector()
    for position, row in enumerate(rows):
        try:
            collector.add(*_statement(row))
        except InputError as error:
            raise InputError(f"rows[{position}] is {row!r:.200}. {error}") from None
    return collector.finish(prefixes)


def literal_of(value: Any) -> Literal | None:
    """The literal for a text, number or truth value of Python or NumPy; else None."""
    if isinstance(value, Literal):
        return value._checked()
    is_plain = isinstance(value, (str, Real, np.bool_))
    return Literal.of(value) if is_plain else None


def _statement(row: Any) -> tuple[str, str, str | Literal]:
    is_ordered = isinstance(row, Iterable) and not isinstance(row, str | dict | set | frozenset)
    parts = list(row) if is_ordered else []
    if len(parts) != 3:
        raise InputError("A row must be a head, a relation and a tail, in a tuple or a list.")
    head, relation, tail = parts
    if isinstance(tail, Real) and tail != tail:
        raise InputError("Its tail is NaN. If that was a name, read the table as text.")
    is_name = isinstance(tail, str) or (_is_integer(head) and _is_integer(tail))
    value = _name(tail) if is_name else literal_of(tail)
    if value is None:
        raise InputError("A tail must be a name, a number or a Literal.")
    return _name(head), _name(relation), value


def _is_integer(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _name(value: Any) -> str:
    if type(value) is str and value:
        return value
    if type(value).__module__.startswith("rdflib"):
        raise InputError("For rdflib's terms, use KnowledgeGraph.from_rdflib().")
    if not (isinstance(value, str) or _is_integer(value)) or value == "":
        raise InputError(f"{value!r} is not a name: that must be an integer, or text, not empty.")
    return str(value)
