"""Triples from the rows of a table."""

import re
import warnings
from collections.abc import Iterator, Sequence
from itertools import islice

from graphattn.errors import InputError
from graphattn.kg.literals import Literal
from graphattn.kg.source import FileError
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.table import Row, Table, header_key

ROLES = ("head", "relation", "tail")
LITERAL_COLUMNS = ("datatype", "language")
PLAIN_TEXT = "text"  # In the datatype column: a literal with neither datatype nor language.
# A spreadsheet would run such a cell, unless an apostrophe stands before it. Numbers are safe.
FORMULA = re.compile(r"'*(?:[=@\t\r]|[+-](?!\d++\.?\d*+(?:[eE][+-]?\d+)?\Z))")

_SAMPLE_ROWS = 200
_MAX_TITLE_ROWS = 30
_WORDS = {
    "head": "head subject subj source src from start entity1 node1 e1 s h",
    "relation": "relation predicate pred rel relationship property edge p r type label",
    "tail": "tail object obj target dst destination to end entity2 node2 e2 o t value",
}
_ENDINGS = ("", "s", "id", "name", "entity", "node", "label", "type", "uri", "iri")
# By ending first, so that of "head" and "head_label" the plain one is chosen.
_HEADINGS = {
    role: [word + end for end in _ENDINGS for word in words.split() if len(word) > 2 or not end]
    for role, words in _WORDS.items()
}
_UNMISTAKABLE = {"relation", "predicate", "relationship", "head", "subject", "tail", "object"}


def triples_of(table: Table) -> Statements:
    """A row is a head, a relation and a tail, in the header's order if there is a header."""
    sample = list(islice(table, _SAMPLE_ROWS))
    header, columns = _find_header(sample)
    rows = _data_rows(table, header)
    if header is None:
        first = min((_indent(row) for row in sample if row.filled >= 3), default=0)
        columns = dict(zip(ROLES, range(first, first + 3), strict=True))
        width = first + 3
    else:
        _warn_of_unused(table, header, columns)
        first, width = 0, len(header.raw)

    collector = Collector()
    h, r, t = (columns[role] for role in ROLES)
    needed = max(h, r, t) + 1
    has_literals = any(name in columns for name in LITERAL_COLUMNS)
    has_apostrophes = table.separator == "," and "'" in table.text
    for row in rows:
        cells = row.cells
        if has_apostrophes:
            cells = list(map(_without_apostrophe, cells))
        if len(cells) < needed or len(cells) > width or (first and any(cells[:first])):
            if _is_comment(row):
                continue
            raise _misshapen(table, row, header)
        literal = _literal(table, row, columns) if has_literals else None
        if not (cells[h] and cells[r] and (cells[t] or literal)):
            if _is_comment(row):
                continue
            raise _misshapen(table, row, header)
        collector.add(cells[h], cells[r], literal or cells[t])
    return collector.finish()


def header_columns(cells: Sequence[str]) -> dict[str, int] | None:
    """The column of each role, if these cells read as a header."""
    keys = [header_key(cell) for cell in cells]
    columns = {}
    for role in ROLES:
        heading = next((word for word in _HEADINGS[role] if word in keys), None)
        if heading is not None:
            columns[role] = keys.index(heading)
    named = [i for i, key in enumerate(keys) if key]
    if len(named) == 3 and any(keys[i] in _UNMISTAKABLE for i in columns.values()):
        # As in "drug, relation, disease": the other columns take the open roles in order.
        sure = len(columns) > 1 or "relation" in columns
        open_roles = [role for role in ROLES if role not in columns and sure]
        columns |= dict(zip(open_roles, sorted(set(named) - set(columns.values())), strict=False))
    if len(columns) < 3:
        return None
    return columns | {name: keys.index(name) for name in LITERAL_COLUMNS if name in keys}


def _find_header(sample: list[Row]) -> tuple[Row | None, dict[str, int]]:
    """The header is the first full row, unless its words go on being used as data."""
    for position, row in enumerate(sample[:_MAX_TITLE_ROWS]):
        columns = header_columns(row.cells)
        if columns and not _is_data(row, columns, sample[position + 1 :]):
            return row, columns
        if row.filled >= 3 and not _is_preamble(row, sample[position + 1 :]):
            break
    return None, {}


def _is_data(row: Row, columns: dict[str, int], below: list[Row]) -> bool:
    keys = {header_key(row.cells[columns[role]]) for role in ROLES}
    if len(keys & _UNMISTAKABLE) > 1:
        return False
    r = columns["relation"]
    others = [other for other in below if other.cells != row.cells]
    if not others:  # A lone "s, p, o" is more use as a triple than as an empty table.
        return not keys & _UNMISTAKABLE
    return any(other.cells[r : r + 1] == [row.cells[r]] for other in others)


def _is_preamble(row: Row, below: list[Row]) -> bool:
    """A comment, or a title with separators in it, which a gap or a header below gives away."""
    if row.cells[0].startswith("# "):
        return True
    return any(
        len(_UNMISTAKABLE.intersection(map(header_key, other.cells))) >= 3 for other in below[:3]
    )


def _is_comment(row: Row) -> bool:
    """A full row may well begin with a hashtag."""
    return row.cells[0].startswith("#") and (row.filled < 3 or row.cells[0].startswith("# "))


def _data_rows(table: Table, header: Row | None) -> Iterator[Row]:
    rows = iter(table)
    if header is not None:  # Joined files repeat it.
        yield from (row for row in rows if row.line > header.line and row.cells != header.cells)
        return
    titles: list[Row] = []
    for row in rows:
        if row.cells[0].startswith("# ") or _is_comment(row):
            continue
        if row.filled < 3:
            titles.append(row)
            continue
        # Without a header, only a gap tells a title from a first row that is broken.
        if titles and (titles[-1].line + 1 == row.line or len(titles) > _MAX_TITLE_ROWS):
            break
        yield row
        yield from rows
        return
    if titles:
        raise _misshapen(table, titles[0], None, " If it is a title, begin it with #.")


def _indent(row: Row) -> int:
    return next(i for i, cell in enumerate(row.cells) if cell)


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
        return Literal(text, "" if datatype == PLAIN_TEXT else datatype, language).checked()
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


def _warn_of_unused(table: Table, header: Row, columns: dict[str, int]) -> None:
    unused = [cell for i, cell in enumerate(header.cells) if cell and i not in columns.values()]
    if unused:
        warnings.warn(f"{table.name}: the columns {unused} are not read.", stacklevel=1)
