"""Any result as a pandas data frame."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from numbers import Real
from typing import TYPE_CHECKING, Any

from graphattn import render
from graphattn.errors import InputError, require_extra
from graphattn.kg import Literal
from graphattn.logic.language.rule import Rule

if TYPE_CHECKING:
    import pandas

_NUMBERS = ("truth", "approximate", "confidence")


def to_frame(result: object) -> pandas.DataFrame:
    """A data frame with a row for each statement, answer, suggestion, rule or prediction.

    >>> from graphattn import KnowledgeGraph, Rules
    >>> kg = KnowledgeGraph.from_triples([("ann", "parent", "bo")])
    >>> to_frame(Rules.parse("0.3 :: likes(X, Y) :- parent(X, Y).").query(kg, "likes(X, Y)"))
         X   Y  probability  approximate
    0  ann  bo          0.3        False

    A dictionary, such as ``evaluate`` returns, is one row, and so is an explanation. The frame of a
    graph loads as that graph again. This needs pandas.
    """
    frame = require_extra("pandas", "pandas").DataFrame
    if isinstance(result, frame):
        return result
    if hasattr(result, "_table"):
        result = result._table()
    if isinstance(result, render.Table):
        return frame(list(result.rows), columns=list(result.columns))
    is_list = isinstance(result, Iterable) and not isinstance(result, str | Mapping)
    records = result if is_list and not hasattr(result, "_asdict") else [result]
    return frame(list(map(_row, records)))  # type: ignore[call-overload]


def _row(record: Any) -> dict[Any, Any]:
    """A record's fields. Those of a dictionary among them, as of variables, are columns too."""
    row: dict[Any, Any] = {}
    for name, value in _fields(record).items():
        if isinstance(value, Mapping) and name in ("bindings", "witnesses"):
            row |= {variable: _cell(each) for variable, each in value.items()}
        else:
            row["probability" if name == "truth" else name] = _cell(value)
    return row


def _fields(record: Any) -> Mapping[Any, Any]:
    if hasattr(record, "_asdict"):
        return dict(record._asdict())
    if hasattr(record, "to_dict"):
        return dict(record.to_dict())
    if isinstance(record, Rule):
        return {"rule": record, "probability": record.weight}
    # An answer has its truth beside its variables, and a mined rule computes its confidence.
    numbers = {name: getattr(record, name) for name in _NUMBERS if hasattr(record, name)}
    if isinstance(record, Mapping):
        return {**record, **numbers}
    if is_dataclass(record):
        public = (field.name for field in fields(record) if not field.name.startswith("_"))
        return {name: getattr(record, name) for name in public} | numbers
    if isinstance(record, tuple | list):
        return dict(enumerate(record))
    if isinstance(record, Real):
        return {"probability": record}
    raise InputError(
        f"A {type(record).__name__} has no rows. Pass a graph, or what a query, a predictor or a "
        "classifier returns."
    )


def _cell(value: Any) -> Any:
    """Numbers and text stay. A rule or a proof becomes its text."""
    if isinstance(value, Literal):
        return value.text
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(map(_cell, value))
    return value if value is None or isinstance(value, str | Real | Mapping) else str(value)
