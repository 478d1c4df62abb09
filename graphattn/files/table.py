"""TSV and CSV files as people save and open them. Cells are never turned into numbers."""

import csv
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import NamedTuple

from graphattn.files.atomic import FilePath, write_text
from graphattn.files.source import FileError, Source, file_error, line_at, open_source

_SEPARATORS = "\t,;|"
_SAMPLE_ROWS = 200
_SEPARATOR_LINE = re.compile(r'"?sep=([^"\r\n])"?[\t,;]*(?=\r?\n)', re.IGNORECASE)
_QUOTED_CELLS = re.compile(r'"[^"\t\n]+"([,;])"[^"\t\n]+"\1"[^\t\n]*\n')
# A spreadsheet would run such a cell, unless an apostrophe stands before it. Numbers are safe.
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d++\.?\d*+(?:[eE][+-]?\d+)?\Z))")
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


class Row(NamedTuple):
    """``cells`` are without the spaces around them and the empty ones at the row's end."""

    line: int
    cells: list[str]
    raw: list[str]

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


@dataclass(frozen=True)
class Table:
    """Iterating gives the rows that are not empty, each time from the top."""

    name: str
    text: str
    separator: str
    quoted: bool = True
    has_header: bool = False  # The first row is known to be the header, as a data frame's is.

    def error(self, message: str, line: int = 0) -> FileError:
        return file_error(self.name, message, line)

    def __iter__(self) -> Iterator[Row]:
        if len(self.text) > csv.field_size_limit():  # Process-wide, so it is only ever raised.
            csv.field_size_limit(min(len(self.text), 2**31 - 1))
        reader = csv.reader(
            map(re.Match.group, _LINE.finditer(self.text)),
            delimiter=self.separator,
            quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
            skipinitialspace=True,
            strict=True,
        )
        line = 1
        try:
            for raw in reader:
                if cells := trimmed(raw):
                    yield Row(line, cells, raw)
                line = reader.line_num + 1
        except csv.Error as error:
            if "new-line character" in str(error):  # As awk and paste leave from Windows files.
                message = (
                    "a carriage return stands inside this row. Remove it, or end all lines alike."
                )
                raise self.error(message, line) from None
            raise self.error(
                f"this row cannot be read ({str(error).partition(' - ')[0]}). Close a quoted "
                'cell just before the separator, and write a quote inside it as "".',
                line,
            ) from None


def trimmed(raw: list[str]) -> list[str]:
    cells = [cell.strip() for cell in raw]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def read_table(path: FilePath, *, encoding: str | None = None) -> Table:
    """Open a table, finding its compression, encoding, separator and quoting from the content."""
    with open_source(path, encoding=encoding, spare_unicode=True) as source:
        return table_of(source)


def table_of(source: Source, *, separator: str | None = None) -> Table:
    """Like ``read_table``, for a file that is open."""
    # Joined files leave byte-order marks in the middle, and DOS a Ctrl-Z at the end.
    text = source.text().replace("\n\ufeff", "\n").removesuffix("\x1a")
    if "\0" in text:
        line = line_at(text, text.index("\0"))
        raise source.error("there is a NUL character, which is not text. Remove it.", line)
    if declared := _SEPARATOR_LINE.match(text):
        text, separator = text[declared.end() :], declared[1]
    table = Table(source.name, text, separator or "\t")
    if separator is None:
        table = replace(table, separator=_find_separator(table))
    if table.separator == " ":  # A comment would be cut into words, and might have three.
        table = replace(table, text=re.sub(r"(?m)^# .*", "", text))
    return replace(table, quoted=_uses_quotes(table))


def write_table(path: FilePath, rows: Sequence[Sequence[str]]) -> None:
    """For a spreadsheet: CSV if the name ends in ``.csv``, else TSV."""
    is_csv = re.search(r"(?i)\.csv(\.(gz|bz2|xz))?$", os.fspath(path))
    text = table_text(rows, "," if is_csv else "\t", for_spreadsheet=True)
    # Excel reads a CSV file as UTF-8 only after a byte-order mark.
    write_text(path, ["\ufeff" * bool(is_csv and not text.isascii()), text])


def table_text(
    rows: Sequence[Sequence[str]], separator: str, *, for_spreadsheet: bool = False
) -> str:
    """In CSV, and in TSV ``for_spreadsheet``, no cell can run as a formula."""
    cells = {text: text for text in chain.from_iterable(rows)}
    if for_spreadsheet or separator == ",":
        cells = {text: "'" + text if FORMULA.match(text) else text for text in cells}
    # A spreadsheet may split at another sign, and then a cell's middle must not start a formula.
    signs = ",;" if for_spreadsheet else separator
    # A reader can tell quoting from a stray quote only if all cells are quoted.
    if any(map(re.compile(rf'["\r\n\t{signs}]|^(?:[ \ufeff]|# )').search, cells)):
        cells = {text: '"' + cell.replace('"', '""') + '"' for text, cell in cells.items()}
    return "".join(separator.join(map(cells.__getitem__, row)) + "\n" for row in rows)


def without_apostrophe(cell: str) -> str:
    """Takes off what ``table_text`` puts before a formula."""
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def is_missing(cell: str) -> bool:
    """Whether it is empty, or what R, Excel, pandas, SQL or Weka write for no value."""
    return cell.casefold() in ("", "na", "n/a", "#n/a", "nan", "<na>", "null", "?")


def header_key(cell: str) -> str:
    """A column's name without what differs from one person's spelling to the next.

    >>> header_key(" Head_Entity ") == header_key("head entity") == "headentity"
    True
    """
    return re.sub(r"[\W_]+", "", cell.casefold())


def _find_separator(table: Table) -> str:
    """The separator that splits the most rows into the same number of cells."""
    if quoted := _QUOTED_CELLS.match(table.text):  # Then even tabs may stand inside the cells.
        return quoted[1]
    sample = replace(table, text=table.text[: 1 << 18])
    scores = {each: _regular_rows(sample, each) for each in _SEPARATORS}
    best, tabbed = max(scores.values()), scores["\t"][0]
    if tabbed and 2 * tabbed >= best[0]:  # Nobody types a tab into a name.
        return "\t"
    if best[0] == 0:
        present = max(_SEPARATORS, key=sample.text.count)
        rows = sum(1 for line in sample.text.splitlines() if line.strip())
        return present if 2 * sample.text.count(present) >= rows else " "
    first, *others = (each for each in _SEPARATORS if scores[each] == best)
    if others:
        raise table.error(
            f"both {first!r} and {others[0]!r} could be the separator. "
            f"Say which in a first line such as sep={others[0]}"
        )
    return first


def _regular_rows(sample: Table, separator: str) -> tuple[int, bool]:
    """How many rows have the commonest number of cells, and whether that is more than two."""
    widths: Counter[int] = Counter()
    for quoted in (True, False):
        try:
            for row in islice(replace(sample, separator=separator, quoted=quoted), _SAMPLE_ROWS):
                widths[len(row.raw)] += not row.cells[0].startswith("# ")
        except FileError:  # A stray quote, or the sample's end inside a cell.
            if max(widths, default=0) < 2 and separator == "\t":
                continue
        break
    # A sign within a few names makes two cells as well, so two count only if most rows have them.
    least = 2 if 2 * widths[2] > widths.total() else 3
    return max(
        ((n, width > 2) for width, n in widths.items() if width >= least), default=(0, False)
    )


def _uses_quotes(table: Table) -> bool:
    """Whether quotes wrap cells. Spreadsheets quote in TSV files too, but most programs do not."""
    if table.separator != "\t" or '"' not in table.text:
        return True
    if re.match(r'"[^"\t]*"\t"', table.text):
        return True
    plain = [len(row.raw) for row in replace(table, quoted=False)]
    try:
        quoted = [len(row.raw) for row in table]
    except FileError:
        return False
    # Two stray quotes would swallow the rows between them, from a table that is regular without.
    return quoted == plain or len(set(plain)) > 1
