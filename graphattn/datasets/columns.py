"""Named, typed columns from a table with a header."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

from graphattn.files.columns import header_with
from graphattn.files.table import header_key, is_missing, read_table

_WHOLE = re.compile(r"\d+(?:\.0|(?:\.\d+)?[eE]\+?\d+)?")  # Not 1.000, which may be a thousand.


def read_columns(
    path: Path, parsers: Mapping[str, Callable[[str], Any]], *, key_columns: int = 0
) -> Iterator[list[Any]]:
    """Each row's cells in the order of ``parsers``, whose ``ValueError`` says what was expected.

    No two rows may agree in all of the first ``key_columns``.
    """
    table = read_table(path)
    if (header := header_with(table, parsers)) is None:
        raise table.error(f"the header must name the columns {list(parsers)}, but no row does.")
    rows = (row for row in table if row.line > header.line)
    keys = [header_key(cell) for cell in header.cells]
    for name in parsers:
        if keys.count(header_key(name)) != 1:
            problem = f"the header must name one column {name!r}, but it is {header.cells}."
            raise table.error(problem, header.line)
    columns = [(name, keys.index(header_key(name)), parse) for name, parse in parsers.items()]

    if (first := next(rows, None)) is None:
        raise table.error("there are no rows below the header.")
    lines: dict[tuple[Any, ...], int] = {}
    for row in chain([first], rows):
        if len(row.cells) > len(keys) or len(row.raw) != len(header.raw):
            problem = f"this row has {len(row.raw)} cells, but the header has {len(header.raw)}."
            raise table.error(problem, row.line)
        values = []
        for name, place, parse in columns:
            cell = row.raw[place].strip()
            try:
                values.append(parse(cell))
            except ValueError as error:
                raise table.error(f"{name} is {cell!r}, not {error}.", row.line) from None
        key = tuple(values[:key_columns])
        if key and lines.setdefault(key, row.line) != row.line:
            named = ", ".join(
                f"{name} {value!r}" for name, value in zip(parsers, key, strict=False)
            )
            problem = f"{named} has two rows, here and in line {lines[key]}. Keep one of them."
            raise table.error(problem, row.line)
        yield values


def number(cell: str) -> float:
    """A finite number. A decimal comma is refused, as 1,234 could be read two ways."""
    try:
        value = float(cell.replace("\N{MINUS SIGN}", "-"))
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError("a number such as -1234.5, with a decimal point and no other marks")
    return value


def number_or_missing(cell: str) -> float:
    return math.nan if is_missing(cell) else number(cell)


def degrees(limit: int) -> Callable[[str], float]:
    """A parser for ``-limit .. limit``, which swapped columns or a row of totals exceed."""

    def parse(cell: str) -> float:
        if abs(value := number(cell)) > limit:
            raise ValueError(f"degrees from -{limit} to {limit}")
        return value

    return parse


def whole_number(low: int, high: int) -> Callable[[str], int]:
    """A parser for ``low .. high``. pandas may write 3 as ``3.0``, and NumPy as ``3.0e+00``."""

    def parse(cell: str) -> int:
        value = float(cell) if _WHOLE.fullmatch(cell) else math.nan
        if not (value.is_integer() and low <= value <= high):
            raise ValueError(f"a whole number from {low} to {high}")
        return int(value)

    return parse


def one_of(known: Mapping[str, Any], expected: str) -> Callable[[str], Any]:
    """A parser that looks a cell up, in any letter case."""
    folded = {name.casefold(): value for name, value in known.items()}

    def parse(cell: str) -> Any:
        if cell not in known and cell.casefold() not in folded:
            raise ValueError(expected)
        return known[cell] if cell in known else folded[cell.casefold()]

    return parse
