"""A pandas data frame as a table: its cells are the text that ``to_csv`` would write."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, count, repeat, tee
from typing import Any

from graphattn.files.table import Row, Table, trimmed


@dataclass(frozen=True)
class Frame(Table):
    """Its header is line 1, as in the file."""

    headings: tuple[str, ...] = ()
    columns: tuple[tuple[str, ...], ...] = field(default=(), repr=False)
    is_tidy: bool = False  # No cell has spaces around it, and no row ends in an empty one.

    def __iter__(self) -> Iterator[Row]:
        header = Row(1, trimmed(list(self.headings)), list(self.headings))
        raws = map(list, zip(*self.columns, strict=True))
        if self.is_tidy:
            # The rows are made without a Python call each, which would cost as much as parsing.
            return chain([header], map(tuple.__new__, repeat(Row), zip(count(2), *tee(raws))))
        rows = (Row(line, trimmed(raw), raw) for line, raw in enumerate(raws, 2))
        return chain([header], (row for row in rows if row.cells))


def is_frame(value: object) -> bool:
    """Whether it is a ``DataFrame`` or a ``Series``. Nobody has one unless pandas is loaded."""
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def table_of_frame(frame: Any, name: str = "the data frame") -> Frame:
    """The index is a column too, unless it only numbers the rows."""
    frame = frame.to_frame() if frame.ndim == 1 else frame
    index = frame.index
    is_numbering = index.nlevels == 1 and index.name is None and index.dtype.kind in "iu"
    levels = [] if is_numbering else map(index.get_level_values, range(index.nlevels))
    named = [("" if each.name is None else each.name, each.to_series()) for each in levels]
    named += frame.items()
    columns = tuple(_texts(column) for _, column in named)
    is_tidy = (
        bool(columns)
        and "" not in columns[-1]
        and all(each == tuple(map(str.strip, each)) for each in columns)
    )
    headings = tuple(str(heading) for heading, _ in named)
    return Frame(
        name, "", ",", has_header=True, headings=headings, columns=columns, is_tidy=is_tidy
    )


def _texts(column: Any) -> tuple[str, ...]:
    """A missing value is an empty cell."""
    if column.dtype.kind == "O":  # Text, categories, or Python's objects.
        texts = column.astype(str).to_numpy(object, copy=True)
        texts[column.isna().to_numpy()] = ""
        return tuple(texts.tolist())
    # Numbers and dates are slow to spell, so each is spelled once. A missing one has the code -1.
    codes, distinct = column.factorize()
    values = distinct.to_series()
    # Python spells a double as pandas does, and several times as fast.
    spelled = (
        map(repr, values.tolist()) if values.dtype == "float64" else values.astype(str).tolist()
    )
    return tuple(map([*spelled, ""].__getitem__, codes.tolist()))
