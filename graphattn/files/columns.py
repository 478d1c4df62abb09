"""A table's header, its rows of data, and its columns as a user names or numbers them."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from graphattn.errors import InputError, did_you_mean
from graphattn.files.source import warn_about
from graphattn.files.table import Row, Table, header_key

MAX_TITLE_ROWS = 30
Column = str | int
_SAMPLE_ROWS = 1000
_MARKDOWN_RULE = re.compile(r"(?::?-{3,}:?)+")


class NoSuchColumns(InputError):
    """A table has none of the names that were given as its columns."""


@dataclass(frozen=True)
class Sheet:
    """A table whose header, or lack of one, is known."""

    table: Table
    header: Row | None

    @cached_property
    def sample(self) -> list[Row]:
        """The first rows of data. A row of one cell may be a title, and is not among them."""
        rows = islice(self._content([]), _SAMPLE_ROWS)
        return [row for row in rows if row.filled > 1]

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

    @cached_property
    def width(self) -> int:
        return len(self.names) or max((len(row.cells) for row in self.sample), default=0)

    @property
    def repeats_header(self) -> bool:
        """Whether a heading comes again in its column, which shows that it is a value."""
        headings = ((column, name.casefold()) for column, name in enumerate(self.names) if name)
        return any(name in map(str.casefold, self.values(column)) for column, name in headings)

    def key(self, column: int) -> str:
        return self.keys[column] if self.keys else ""

    def values(self, column: int) -> list[str]:
        """The filled cells of a column, in the sample."""
        return [cell for row in self.sample if (cell := row.cell(column))]

    def place(self, column: Column) -> int:
        """The position of a column that is given by its heading, or by a number from 1."""
        text = str(column)
        if text.isdecimal() and 1 <= int(text) <= self.width:
            return int(text) - 1
        for among, wanted in ((self.names, text), (self.keys, header_key(text))):
            if among.count(wanted) == 1 and not text.isdecimal():
                return among.index(wanted)
        first = self.names or [cell for row in self.sample[:1] for cell in row.cells]
        raise self.table.error(
            f"no one column is {column!r}.{did_you_mean(text, set(first) - {text})} Give a name "
            f"from the header, or a number from 1 to {self.width}. The first row is {first}."
        )

    def listed(self, columns: Iterable[int]) -> str:
        """These columns as a message names them: ``2 ('team')``."""
        shown = (f"{c + 1} ({self.names[c]!r})" if self.key(c) else str(c + 1) for c in columns)
        return ", ".join(shown)

    def rows(self) -> Iterator[Row]:
        """The rows below the header that are no comment, and no copy of it as joined files have."""
        comments: list[Row] = []
        yield from self._content(comments)
        # An edge list often has its headings in a comment at the top.
        start = self.sample[0].line if self.sample and self.width == 2 else 0
        if doubtful := [r.line for r in comments if r.filled == self.width and r.line > start]:
            message = (
                f"taken for a comment, as are all such rows ({len(doubtful):,}). "
                'If "# " begins a name, put the name in quotes.'
            )
            warn_about(self.table.name, message, doubtful[0])

    def _content(self, comments: list[Row]) -> Iterator[Row]:
        table, header = self.table, self.header
        start, headings = (header.line, header.cells) if header else (0, [])
        if all(map(str.isdecimal, headings)):  # Below pandas's 0, 1, 2, the same is a triple.
            headings = []
        may_be_quoted = table.has_header or '"# ' in table.text
        for row in table:
            if row.line <= start or row.cells == headings:
                continue
            if table.separator == "|" and _MARKDOWN_RULE.fullmatch("".join(row.cells)):
                continue
            first = row.cells[0]
            # A hashtag has no space, so it is a name wherever more cells follow.
            if first[:1] == "#" and (row.filled < 2 or (first[1:2] == " " and not may_be_quoted)):
                comments.append(row)
            else:
                yield row


def sheet_of(
    table: Table, chosen: Iterable[Column | None], is_header: Callable[[Sheet], bool]
) -> Sheet:
    """The header is the row with the ``chosen`` names, or else the first that ``is_header``."""
    names = [each for each in chosen if each is not None and not str(each).lstrip("-").isdecimal()]
    top = list(islice(table, 1 if table.has_header else MAX_TITLE_ROWS))
    if header := header_with(table, names):
        return Sheet(table, header)
    if names:
        problem = f"no row has the names {names}. Give the header's, or numbers from 1."
        hint = did_you_mean(str(names[0]), (cell for row in top[:2] for cell in row.cells))
        first = [row.cells[:15] for row in top[:2]]
        raise NoSuchColumns(*table.error(f"{problem}{hint} The first rows are {first}.").args)
    sheets = (Sheet(table, row) for row in top)
    return next((s for s in sheets if table.has_header or is_header(s)), Sheet(table, None))


def header_with(table: Table, chosen: Iterable[Column | None]) -> Row | None:
    """The first row that has the most of the names among ``chosen``, if any has one."""
    keys = {header_key(each) for each in chosen if isinstance(each, str) and not each.isdecimal()}
    rows = islice(table, (1 if table.has_header else MAX_TITLE_ROWS) if keys else 0)
    counted = [(len(keys & set(map(header_key, row.cells))), -row.line, row) for row in rows]
    return max(counted)[2] if counted and max(counted)[0] else None
