"""A table's columns, as a user names or numbers them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from graphattn.errors import did_you_mean
from graphattn.files.table import Row, Table, header_key

MAX_TITLE_ROWS = 30
Columns = Sequence[str | int]


@dataclass(frozen=True)
class Sheet:
    """A table whose header, or lack of one, is known. ``sample`` has rows of its data."""

    table: Table
    header: Row | None
    sample: list[Row]

    @cached_property
    def names(self) -> list[str]:
        """The header's cells, with the one that R's ``write.table`` omits above its row numbers."""
        if self.header is None:
            return []
        width, rows = len(self.header.raw), self.sample
        numbers = {row.cells[0] for row in rows if len(row.raw) > width}
        is_numbered = len(numbers) == len(rows) and all(map(str.isdecimal, numbers))
        is_numbered &= 2 * sum(len(row.cells) > width for row in rows) > len(rows)
        return [""] * is_numbered + [cell.strip() for cell in self.header.raw]

    @cached_property
    def keys(self) -> list[str]:
        return list(map(header_key, self.names))

    def place(self, column: str | int) -> int:
        """Of a name in the header, or a number from 1."""
        text, width = str(column), max([len(self.names), *(len(r.cells) for r in self.sample)])
        if text.isdecimal() and 1 <= int(text) <= width:
            return int(text) - 1
        for among, wanted in ((self.names, text), (self.keys, header_key(text))):
            if among.count(wanted) == 1 and not text.isdecimal():
                return among.index(wanted)
        first = self.names or [cell for row in self.sample[:1] for cell in row.cells]
        raise self.table.error(
            f"no one column is {column!r}.{did_you_mean(text, set(first) - {text})} Give a name "
            f"from the header, or a number from 1 to {width}. The first row is {first}."
        )


def header_with(table: Table, chosen: Columns) -> Row | None:
    """The first row that has the most of the names among ``chosen``, if any has one."""
    keys = {header_key(each) for each in map(str, chosen) if not each.isdecimal()}
    rows = islice(table, MAX_TITLE_ROWS if keys else 0)
    counted = [(len(keys & set(map(header_key, row.cells))), -row.line, row) for row in rows]
    return max(counted)[2] if counted and max(counted)[0] else None
