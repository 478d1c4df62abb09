"""Where a table's triples stand: below which header, and in which columns.

A header, a title and a triple can all be three cells of text. What tells them apart is that the
names of a triple tend to come again in other rows. Where that leaves a doubt, it is reported.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import islice

from graphattn.kg.literals import parse_number
from graphattn.kg.read.headings import ROLES, Headings, headings_of
from graphattn.kg.table import Row, Table, header_key

SAMPLE_ROWS = 1000
MAX_TITLE_ROWS = 30
_ENOUGH_TO_COMPARE = 10
_NAME_THE_COLUMNS = "To be sure, begin with a row that calls the columns head, relation and tail."


@dataclass(frozen=True)
class Layout:
    """A row's cells lie in ``range(indent, width)``. Each doubt is a line and a message."""

    header: Row | None
    columns: dict[str, int]
    width: int
    indent: int = 0
    doubts: list[tuple[int, str]] = field(default_factory=list)


def layout_of(table: Table) -> Layout:
    sample = list(islice(table, SAMPLE_ROWS))
    above: list[Row] = []  # The rows so far that are wide enough to be triples.
    for position, row in enumerate(sample[:MAX_TITLE_ROWS]):
        headings = headings_of(row.cells)
        if headings and (not above or _may_follow_titles(row, headings)):
            below = _full([other for other in sample[position + 1 :] if other.cells != row.cells])
            if layout := _under(table, row, headings, above, below):
                return layout
        above += _full([row])
    return _without_header(_full(sample))


def _full(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows if row.filled >= 3 and not row.cells[0].startswith("# ")]


def _may_follow_titles(row: Row, headings: Headings) -> bool:
    are_words = all(len(row.cells[headings.columns[role]]) > 2 for role in ROLES)
    return are_words and not headings.guessed


def _recurring(row: Row, columns: dict[str, int], below: list[Row]) -> int:
    """How many of the row's three names the rows below use again, as entity or as relation."""
    h, r, t = (columns[role] for role in ROLES)
    rows = [other.cells for other in below if len(other.cells) > max(h, r, t)]
    entities, relations = {cells[i] for cells in rows for i in (h, t)}, {cells[r] for cells in rows}
    cells = dict(enumerate(row.cells))
    return (cells.get(h) in entities) + (cells.get(r) in relations) + (cells.get(t) in entities)


def _under(
    table: Table, row: Row, headings: Headings, above: list[Row], below: list[Row]
) -> Layout | None:
    """The layout with ``row`` as its header, or None if that row is a triple."""
    numbered = _has_row_numbers(row, below)
    shift = int(numbered and bool(row.cells[0]))
    cells = [""] * shift + row.cells
    columns = {name: i + shift for name, i in headings.columns.items()}
    certain = headings.certain or numbered
    if not certain and _is_triple(row, columns, below):
        return None
    if misplaced := [title for title in above if _recurring(title, columns, below)]:
        if not certain:
            return None
        raise table.error(
            f"this row reads like a triple, but stands above the header in line {row.line}. "
            "Move the header to the top, or begin a title with #.",
            misplaced[0].line,
        )
    if headings.guessed and not _in_order(columns) and _has_numbers(below, columns["relation"]):
        raise table.error(
            f"the header {row.cells} names no relation column. Add one, "
            "or call a column that holds the relations 'relation'.",
            row.line,
        )

    columns["relation"] = _relation_column(cells, columns["relation"], below)
    doubts = []
    if above and above[-1].line + 1 == row.line and above[-1].filled == row.filled:
        doubts.append((above[-1].line, "taken for a title, since a header follows."))
    if headings.guessed or (not certain and _recurring(row, columns, below)):
        roles = ", ".join(f"{cells[columns[role]]!r} as {role}" for role in ROLES)
        doubts.append((row.line, f"taken for a header, with {roles}. {_NAME_THE_COLUMNS}"))
    if unused := [cell for i, cell in enumerate(cells) if cell and i not in columns.values()]:
        doubts.append((row.line, f"the columns {unused} are not read."))
    return Layout(row, columns, len(row.raw) + shift, doubts=doubts)


def _is_triple(row: Row, columns: dict[str, int], below: list[Row]) -> bool:
    """A lone "s, p, o" is more use as a triple, and "0, 1, 2" is one among other numbers."""
    if not below or _has_numbers([row, *below], columns["relation"]):
        return True
    # To overlook a header that reorders the columns would spoil every row, so that takes more.
    return _recurring(row, columns, below) > (0 if _in_order(columns) else 1)


def _in_order(columns: dict[str, int]) -> bool:
    return columns["head"] < columns["relation"] < columns["tail"]


def _has_row_numbers(header: Row, below: list[Row]) -> bool:
    """pandas and R leave their heading empty; R's ``write.table`` leaves even the cell out."""
    width = len(header.raw) + bool(header.cells[0])
    numbers = {row.cells[0] for row in below if len(row.cells) == width}
    return len(numbers) == len(below) > 0 and all(map(str.isdecimal, numbers))


def _relation_column(header: list[str], column: int, below: list[Row]) -> int:
    """Gephi's Type only says whether an edge is directed; its Label names the relation."""
    keys = list(map(header_key, header))
    if "label" in keys and all(_cell(row, column) in ("Directed", "Undirected") for row in below):
        label = keys.index("label")
        return label if all(_cell(row, label) for row in below) else column
    return column


def _without_header(rows: list[Row]) -> Layout:
    indent = min((next(i for i, cell in enumerate(row.cells) if cell) for row in rows), default=0)
    columns = dict(zip(ROLES, range(indent, indent + 3), strict=True))
    layout = Layout(None, columns, indent + 3, indent)
    if len(rows) > 1 and _stands_out(rows[0], columns, rows[1:]):
        message = (
            f"{rows[0].cells[indent:]} is read as a triple. If it is a title, begin it with #. "
            "If it is a header, call the columns head, relation and tail."
        )
        layout.doubts.append((rows[0].line, message))
    return layout


def _stands_out(first: Row, columns: dict[str, int], below: list[Row]) -> bool:
    recurring = _recurring(first, columns, below)
    if headings_of(first.cells) and not _has_numbers([first], columns["relation"]):
        return recurring < 2
    if recurring:
        return False
    if below[0].line > first.line + 1:  # The only gap.
        return below[-1].line - below[0].line == len(below) - 1
    uses = Counter(cell for row in below for cell in set(row.cells) if cell)
    others_recur = all(any(uses[cell] > 1 for cell in row.cells) for row in below)
    return others_recur and len(below) >= _ENOUGH_TO_COMPARE


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _has_numbers(rows: list[Row], column: int) -> bool:
    return not any(math.isnan(parse_number(_cell(row, column))) for row in rows)
