"""Triples from the rows of a table."""

import re
from collections.abc import Iterator

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.kg.read.headings import LITERAL_COLUMNS, ROLES
from graphattn.kg.read.table_layout import MAX_TITLE_ROWS, layout_of
from graphattn.kg.source import FileError, warn_about
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.table import Row, Table

PLAIN_TEXT = "text"  # In the datatype column: a literal with neither datatype nor language.
# A spreadsheet would run such a cell, unless an apostrophe stands before it. Numbers are safe.
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d++\.?\d*+(?:[eE][+-]?\d+)?\Z))")
_MARKDOWN_RULE = re.compile(r"(?::?-{3,}:?)+")


def triples_of(table: Table) -> Statements:
    """A row is a head, a relation and a tail, in the header's order if there is a header."""
    layout = layout_of(table)
    header, columns, indent = layout.header, layout.columns, layout.indent
    rows = _content(table, header)
    if header is None:
        rows = _below_titles(table, rows)

    collector = Collector()
    h, r, t = (columns[role] for role in ROLES)
    needed = max(h, r, t) + 1
    has_literals = any(name in columns for name in LITERAL_COLUMNS)
    has_apostrophes = table.separator == "," and "'" in table.text
    for row in rows:
        cells = row.cells
        if has_apostrophes:
            cells = list(map(_without_apostrophe, cells))
        if not needed <= len(cells) <= layout.width or (indent and any(cells[:indent])):
            raise _misshapen(table, row, header)
        literal = _literal(table, row, columns) if has_literals else None
        if not (cells[h] and cells[r] and (cells[t] or literal)):
            raise _misshapen(table, row, header)
        collector.add(cells[h], cells[r], literal or cells[t])
    for line, doubt in layout.doubts:
        warn_about(table.name, doubt, line)
    return collector.finish()


def _content(table: Table, header: Row | None) -> Iterator[Row]:
    """The rows below the header that are no comment, and no copy of it, as joined files have."""
    start, headings = (header.line, header.cells) if header else (0, None)
    quotes_hashes = '"# ' in table.text  # Then a row that begins so may have been quoted.
    commented_out = []
    for row in table:
        if row.line <= start or row.cells == headings:
            continue
        if table.separator == "|" and _MARKDOWN_RULE.fullmatch("".join(row.cells)):
            continue
        first = row.cells[0]
        if first.startswith("#") and row.filled < 3:
            continue
        if first.startswith("# ") and not quotes_hashes:  # A hashtag has no space.
            commented_out += [row.line] if row.filled <= len(headings or ROLES) else []
            continue
        yield row
    if commented_out:
        message = (
            f"taken for a comment, as are all such rows ({len(commented_out):,}). "
            'If "# " begins a name, put the name in quotes.'
        )
        warn_about(table.name, message, commented_out[0])


def _below_titles(table: Table, rows: Iterator[Row]) -> Iterator[Row]:
    """Without a header, only a gap tells a title from a first row that is broken."""
    titles: list[Row] = []
    for row in rows:
        if row.filled < 3 and len(titles) < MAX_TITLE_ROWS:
            titles.append(row)
            continue
        if row.filled < 3:
            break
        if titles and titles[-1].line + 1 == row.line:
            raise _misshapen(table, titles[0], None, " If it is a title, begin it with #.")
        yield row
        yield from rows
        return
    if titles:
        raise _misshapen(table, titles[0], None)


def _without_apostrophe(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell


def _literal(table: Table, row: Row, columns: dict[str, int]) -> Literal | None:
    datatype, language = (
        "".join(row.cells[columns[name] :][:1]) if name in columns else ""
        for name in LITERAL_COLUMNS
    )
    if not (datatype or language):
        return None
    text = row.raw[columns["tail"]]
    text = _without_apostrophe(text) if table.separator == "," else text
    try:
        return Literal(text, "" if datatype == PLAIN_TEXT else datatype, language)._checked()
    except InputError as error:
        raise table.error(str(error), row.line) from None


def _misshapen(table: Table, row: Row, header: Row | None, advice: str = "") -> FileError:
    if not advice and header is None and row.filled > 3:
        advice = (
            " Quote a name that holds the separator, or, if there are more columns, "
            "add a header that names head, relation and tail."
        )
    shown = [cell[:60] for cell in row.cells[:6]]
    expected = "a head, a relation and a tail" + (" under the header" if header else "")
    separator = {"\t": "tabs", " ": "spaces"}.get(table.separator, repr(table.separator))
    return table.error(
        f"expected {expected}, separated by {separator}, but found {shown}.{advice}", row.line
    )
