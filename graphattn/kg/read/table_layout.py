"""Where a table's triples stand: below which header, and in which columns.

A header, a title and a triple can all be three cells of text. What tells them apart is that the
names of a triple tend to come again in other rows. Where that leaves a doubt, the user must choose.
"""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from graphattn.errors import InputError
from graphattn.files.columns import MAX_TITLE_ROWS, Columns, Sheet, header_with
from graphattn.files.source import FileError
from graphattn.files.table import Row, Table
from graphattn.kg.read.headings import Headings, headings_of

_SAMPLE_ROWS = 1000
_GEPHI_TYPES = ("Directed", "Undirected")  # There, Label names the relation.
_NODES = re.compile(r"\w*:ID(\(.*\))?,.*|.*,:LABEL(,.*)?|id,(.*,)?category(,.*)?")  # Neo4j, KGX


class NoSuchColumns(InputError):
    """A table has none of the names that were given as its columns."""


@dataclass(frozen=True)
class Layout(Sheet):
    """``sample`` is the first rows that may be triples."""

    columns: tuple[int, ...] = ()

    def doubt(self, problem: str, line: int = 0) -> FileError:
        """The error that shows the first rows, and the option that reads them by this layout."""
        typable = [name for name in self.names if re.fullmatch(r"[^\d,-][^,]*", name)]
        usable = {self.names.index(name): name for name in typable if typable.count(name) == 1}
        chosen = [usable.get(column, column + 1) for column in self.columns]
        shown = [self.header, *self.sample[:2]] if self.header else self.sample[:3]
        return self.table.error(
            f"{problem} columns={chosen} (--columns {shlex.quote(','.join(map(str, chosen)))}). "
            f"The first rows are {[[cell[:40] for cell in row.cells[:15]] for row in shown]}.",
            line,
        )


def layout_of(table: Table, chosen: Columns = ()) -> Layout:
    rows = list(islice(table, _SAMPLE_ROWS))
    if header := header_with(table, chosen):
        layout = Layout(table, header, _triples_below(header, rows))
    elif not all(str(each).lstrip("-").isdecimal() for each in chosen):
        problem = f"no row has the names {list(chosen)}. Give the header's, or numbers from 1."
        first = [row.cells[:15] for row in rows[:2]]
        raise NoSuchColumns(*table.error(f"{problem} The first rows are {first}.").args)
    else:
        layout = _under_header(table, rows, chosen) or _without_header(table, rows, chosen)
    if not chosen:
        return layout
    columns = tuple(map(layout.place, chosen))
    if len(set(columns)) < 3:
        raise table.error(f"columns is {list(chosen)}, but must be three different ones.")
    layout = replace(layout, columns=columns)
    # Of three columns, "1, 2, 3" says nothing but that the first row is a triple.
    is_settled = columns == (0, 1, 2) and {row.filled for row in layout.sample} == {3}
    if not (layout.header or is_settled):
        _check_first_row(layout)
    return layout


def _triples_below(top: Row | None, rows: Iterable[Row]) -> list[Row]:
    below = (row for row in rows if not top or (row.line > top.line and row.cells != top.cells))
    return [row for row in below if row.filled >= 3 and not row.cells[0].startswith("# ")]


def _recurring(row: Row, columns: Sequence[int], below: Iterable[Row]) -> int:
    """How many of the row's three names the rows below use again, as entity or as relation."""
    h, r, t = columns
    entities, relations = {row.cell(h), row.cell(t)}, {row.cell(r)}
    for other in below:
        entities -= {other.cell(h), other.cell(t)}
        relations -= {other.cell(r)}
    return 3 - len(entities) - len(relations)


def _under_header(table: Table, rows: list[Row], chosen: Columns) -> Layout | None:
    for place, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if (headings := headings_of(row.cells)) is None:
            continue
        above = _triples_below(None, rows[:place])
        layout = Layout(table, row, _triples_below(row, rows))
        shift = len(layout.names) - len(row.raw)
        layout = replace(layout, columns=tuple(column + shift for column in headings.columns))
        has_row_numbers = not layout.names[0] and any(each.cells[0] for each in layout.sample)
        if not (headings.certain or has_row_numbers or _is_header(layout, headings, above)):
            continue
        for title in above:
            is_like_a_row = title.line + 1 == row.line and title.filled == row.filled
            if is_like_a_row or _recurring(title, layout.columns, layout.sample):
                problem = f"this row reads like a triple, but is above the header, line {row.line}."
                raise layout.doubt(f"{problem} Move it, or, if it is a title, pass", title.line)
        h, r, t = layout.columns
        # A query's variables may stand for anything, but its predicates are IRIs.
        is_other_query = headings.certain and any(each.cell(r)[:1] != "<" for each in layout.sample)
        if headings.guessed and not chosen and (is_other_query or not h < r < t):
            problem = "the header does not say which columns are head, relation and tail."
            raise layout.doubt(f"{problem} Name them in that order, as in", row.line)
        if "label" in layout.keys and all(each.cell(r) in _GEPHI_TYPES for each in layout.sample):
            label = layout.keys.index("label")
            r = label if all(each.cell(label) for each in layout.sample) else r
        return replace(layout, columns=(h, r, t))
    return None


def _is_header(layout: Layout, headings: Headings, above: list[Row]) -> bool:
    """A lone "s, p, o" is more use as a triple, and "0, 1, 2" is one among other numbers."""
    assert layout.header
    row, columns, below = layout.header, headings.columns, layout.sample
    if not below or all(each.cell(columns[1]).isdecimal() for each in (row, *below)):
        return False
    if above and (headings.guessed or any(len(row.cells[column]) < 3 for column in columns)):
        return False
    return not any(_recurring(each, columns, below) for each in (row, *above))


def _without_header(table: Table, rows: list[Row], chosen: Columns) -> Layout:
    sample = _triples_below(None, rows)
    indent = min((next(i for i, cell in enumerate(r.cells) if cell) for r in sample), default=0)
    layout = Layout(table, None, sample, (indent, indent + 1, indent + 2))
    if not chosen and rows and _NODES.fullmatch(",".join(rows[0].cells)):
        raise table.error("this header lists nodes. Load the file of edges alone.", rows[0].line)
    if chosen or not sample:
        return layout
    if 2 * sum(row.filled > 3 for row in sample) > len(sample):
        advice = "Give head, relation and tail by their headings, or without any by number, as in"
        layout = _with_header(layout) if _may_be_header(layout) else layout
        raise layout.doubt(f"there are more than three columns. {advice}", sample[0].line)
    if rows[0].filled == 1 and "".join(rows[0].cells + sample[0].cells).isdecimal():
        problem = "a count above rows of ids is how OpenKE writes head, tail, relation. If so, pass"
        raise replace(layout, columns=(0, 2, 1)).doubt(problem, rows[0].line)
    _check_first_row(layout)
    return layout


def _with_header(layout: Layout) -> Layout:
    first, *below = layout.sample
    return Layout(layout.table, first, below, (headings_of(first.cells) or layout).columns)


def _check_first_row(layout: Layout) -> None:
    if _may_be_header(layout):
        raise _with_header(layout).doubt(
            "this row may be a header. If it is a triple, put a header above it that calls the "
            "columns head, relation and tail. If not, name those three, as in",
            layout.sample[0].line,
        )


def _may_be_header(layout: Layout) -> bool:
    """Whether the first row differs from the rest: in its words, its look, or its lack of links."""
    if len(layout.sample) < 2:
        return False
    (first, *below), columns = layout.sample, layout.columns
    if any(re.search(r"^[\d\W]|[:/]|\d\d", first.cell(column)) for column in columns):
        return False
    recurring = _recurring(first, columns, below)
    if headings_of(first.cells):
        return recurring < 2
    odd = [_look(first.cell(c)) not in {_look(row.cell(c)) for row in below} for c in columns]
    if all(odd) or recurring:
        return all(odd)
    has_only_gap = below[0].line > first.line + 1 and below[-1].line - below[0].line < len(below)
    # In a few rows, a relation that recurs is no sign that the first row should share a name.
    linking = columns if len(below) >= 10 else columns[::2]
    uses = Counter(name for row in below for name in set(map(row.cell, linking)))
    are_linked = len(below) >= 3 and all(any(uses[r.cell(c)] > 1 for c in linking) for r in below)
    if not (has_only_gap or are_linked or (odd[1] and first.cell(columns[1])[:1].isupper())):
        return False
    return not _recurring(first, columns, (row for row in layout.table if row.line > first.line))


def _look(cell: str) -> tuple[bool, bool]:
    return cell[:1].isupper(), bool(re.search(r"[\d:/]", cell))
