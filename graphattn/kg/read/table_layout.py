"""Where a table's triples stand: below which header, and in which columns.

A header, a title and a triple can all be three cells of text. What tells them apart is that the
names of a triple tend to come again in other rows. Where that leaves a doubt, the user must choose.
A message offers a ``columns=`` only where the header tells every role, the direction included.
"""

import math
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from graphattn.files.columns import Column, Sheet, sheet_of
from graphattn.files.source import FileError, warn_about
from graphattn.files.table import Row, Table
from graphattn.kg.literals import parse_number
from graphattn.kg.read.headings import (
    LITERAL_COLUMNS,
    ROLES,
    heading_key,
    headings_of,
    in_order,
    marked_ends,
    relation_column,
)
from graphattn.kg.read.options import Columns, by_role
from graphattn.kg.read.truth_columns import Doubt, are_truths, doubts_in
from graphattn.kg.weak import NOTES, PROBABILITY, PROBABILITY_WORDS

Roles = Mapping[str, int | None]
# Whether a cell makes its edge go both ways: as Gephi's Type, and under two headings.
_GEPHI_TYPES = {"directed": False, "undirected": True, "mutual": True}
_BOTH_WAYS = {
    "directed": {"true": False, "1": False, "false": True, "0": True},
    "undirected": {"true": True, "1": True, "false": False, "0": False},
}
# The English of a relation, as in "knows", "visited", "has part" and "bornIn". A heading is a noun.
_VERB = re.compile(r"\b(\w+[^\Wsiu]s|\w+ed|is|of|in|by|to|at|on|for|from|with)\b|^type$")
# Columns that number the rows, and those that KGX and PrimeKG always have.
_EXPECTED = re.compile(r"|unnamed0|id|index|category|(display)?relation|[xy](index|id|type|source)")
NAME_THEM = (
    "give the columns of the head, the relation and the tail to columns= (--columns), in that "
    "order. A fourth is the probability, and two are an edge list."
)


@dataclass(frozen=True)
class Layout(Sheet):
    """``roles`` has the columns of head and tail, and of relation and probability if any."""

    roles: Mapping[str, int]

    @cached_property
    def keys(self) -> list[str]:
        return list(map(heading_key, self.names))

    @cached_property
    def direction(self) -> int | None:
        """The column that says of each edge whether it is directed."""
        ends = self.roles.get("head"), self.roles.get("tail")
        for column, key in enumerate(self.keys):
            cells = set(map(str.casefold, self.values(column)))
            if cells and column not in ends and cells <= _BOTH_WAYS.get(key, _GEPHI_TYPES).keys():
                return column
        return None

    def is_undirected(self, row: Row) -> bool:
        assert self.direction is not None
        meanings = _BOTH_WAYS.get(self.key(self.direction), _GEPHI_TYPES)
        return meanings.get(row.cell(self.direction).casefold(), False)

    @cached_property
    def unread(self) -> list[int]:
        """The columns that hold something which no role reads."""
        aside = (*LITERAL_COLUMNS, *NOTES) if PROBABILITY in self.roles else LITERAL_COLUMNS
        # In the export of Neo4j's APOC, the columns before _start belong to the rows of nodes.
        first = self.names.index("_start") if {"_labels", "_start"} <= {*self.names} else 0
        return [
            column
            for column in range(first, self.width)
            if column not in (*self.roles.values(), self.direction)
            if not (
                self.keys and (self.key(column) in aside or _EXPECTED.fullmatch(self.key(column)))
            )
        ]

    @cached_property
    def doubts(self) -> list[Doubt]:
        """A column called label may hold truth values, and not the relations that it seems to."""
        column = self.roles.get("relation")
        if column is not None and self.key(column) == "label" and are_truths(self.values(column)):
            return doubts_in(self, [column, *self.unread])
        return doubts_in(self, self.unread)

    def with_roles(self, roles: Roles) -> "Layout":
        return Layout(self.table, self.header, {k: c for k, c in roles.items() if c is not None})

    def advice(self, roles: Roles) -> str:
        """The option that gives these roles, for Python and for the command line."""
        typable = [name for name in self.names if re.fullmatch(r"[^\d,=-][^,=]*", name)]
        usable = {self.names.index(name): name for name in typable if typable.count(name) == 1}
        order = [role for role in (*ROLES, PROBABILITY) if role in roles]
        chosen = {r: c if (c := roles[r]) is None else usable.get(c, c + 1) for r in order}
        if tuple(order) == ROLES:
            listed = ",".join(map(str, chosen.values()))
            return f"columns={list(chosen.values())} (--columns {shlex.quote(listed)})"
        listed = ",".join(f"{role}={column or ''}" for role, column in chosen.items())
        return f"columns={chosen} (--columns {shlex.quote(listed)})"

    def doubt(self, problem: str, line: int = 0) -> FileError:
        """An error that also shows the first rows."""
        shown = [self.header, *self.sample[:2]] if self.header else self.sample[:3]
        first = [[cell[:40] for cell in row.cells[:15]] for row in shown]
        return self.table.error(f"{problem} The first rows are {first}.", line)


def layout_of(table: Table, columns: Columns | None = None, *, as_facts: bool = True) -> Layout:
    """Without ``as_facts`` the rows are questions about a graph. No column can call them false,
    and they need share no names: a header shows there as a row of names that the graph lacks."""
    chosen = by_role(columns)
    sheet = sheet_of(table, chosen.values(), _is_header)
    layout = _as_chosen(sheet, chosen) if chosen else _as_found(sheet)
    # Where those are all the columns, "1, 2, 3" says nothing but that the first row is a triple.
    is_settled = layout.header or (chosen and [*layout.roles.values()] == [*range(layout.width)])
    if as_facts and not is_settled and _may_be_header(layout):
        first = _full_rows(layout)[0]
        cure = "put a header above it" if chosen else "give columns= the numbers of all columns"
        problem, otherwise = "this row may be a header.", f" If it is a triple, {cure}."
        raise _which_columns(Sheet(table, first), problem, first.line, otherwise)
    layout = layout if PROBABILITY in chosen else _weighed(layout)
    is_all_certain = PROBABILITY in chosen and chosen[PROBABILITY] is None
    for doubt in layout.doubts if as_facts and not is_all_certain else ():
        if PROBABILITY not in chosen and not isinstance(columns, list | tuple):
            raise _truth_question(layout, doubt)
        warn_about(table.name, f"{_said(layout, doubt)} It is read as a fact.", doubt.line)
    if layout.header and layout.unread and as_facts and not chosen:
        unread = [layout.names[column] for column in layout.unread if layout.values(column)]
        if unread:
            warn_about(table.name, f"the columns {unread} are not read.", layout.header.line)
    return layout


def _as_chosen(sheet: Sheet, chosen: Mapping[str, Column | None]) -> Layout:
    roles = {role: sheet.place(each) for role, each in chosen.items() if each is not None}
    if len(set(roles.values())) < len(roles):
        raise sheet.table.error(f"columns is {list(chosen.values())}, but must be different ones.")
    return Layout(sheet.table, sheet.header, roles)


def _as_found(sheet: Sheet) -> Layout:
    table, sample = sheet.table, sheet.sample
    if sheet.header:
        return _under_header(sheet)
    indent = min((next(i for i, cell in enumerate(r.cells) if cell) for r in sample), default=0)
    size = 2 if sample and sheet.width == indent + 2 else 3
    layout = Layout(table, None, in_order(range(indent, indent + size)))
    if 2 * sum(row.filled > 3 for row in sample) > len(sample):
        problem = "there are more than three columns."
        if _may_be_header(layout):
            raise _which_columns(Sheet(table, sample[0]), problem, sample[0].line)
        raise layout.doubt(f"{problem} Count them from 1, and {NAME_THEM}", sample[0].line)
    first = next(iter(table), None)
    top = first.cells + sample[0].cells if first and first.filled == 1 and sample else []
    if first and len(top) == 4 and "".join(top).isdecimal():
        problem = "a count above rows of ids is how OpenKE writes head, tail, relation."
        advice = layout.advice(in_order([0, 2, 1]))
        raise layout.doubt(f"{problem} If so, pass {advice}.", first.line)
    return layout


def _under_header(sheet: Sheet) -> Layout:
    assert sheet.header
    line, headings = sheet.header.line, headings_of(sheet.names)
    problem = "the header does not say which columns are head, relation and tail."
    if headings is None:
        raise _which_columns(sheet, problem, line)
    layout = Layout(sheet.table, sheet.header, headings.roles)
    for title in _above(layout):
        is_like_a_row = title.line + 1 == line and title.filled == sheet.header.filled
        if is_like_a_row or _recurring(title, layout.roles, layout.sample):
            problem = f"this row reads like a triple, but is above the header, line {line}."
            advice = "Move it, or, if it is a title, begin it with a # and a space."
            raise layout.doubt(f"{problem} {advice}", title.line)
    if headings.guessed:
        h, r, t = (layout.roles[role] for role in ROLES)
        # A query's variables may stand for anything, but its predicates are IRIs.
        is_other_query = headings.certain and any(cell[0] != "<" for cell in layout.values(r))
        if is_other_query or not (h < r < t or marked_ends(layout.keys) == (h, t)):
            raise _which_columns(sheet, problem, line)
    layout = _with_named_relation(layout) if layout.direction is not None else layout
    if "relation" not in layout.roles and _texts(_weighed(layout)):
        raise _which_columns(sheet, problem, line)
    return layout


def _with_named_relation(layout: Layout) -> Layout:
    """Gephi's Type is the direction, so another column names the relation, or none does."""
    keys = [
        key if column != layout.direction and layout.values(column) else ""
        for column, key in enumerate(layout.keys)
    ]
    return layout.with_roles({**layout.roles, "relation": relation_column(keys)})


def _weighed(layout: Layout) -> Layout:
    free = {key: c for c, key in enumerate(layout.keys) if c not in layout.roles.values()}
    column = next((free[word] for word in PROBABILITY_WORDS if word in free), None)
    return layout if column is None else layout.with_roles({**layout.roles, PROBABILITY: column})


def _texts(layout: Layout) -> list[int]:
    """The unread columns that hold words, as one of relations would."""
    judging = {doubt.column for doubt in layout.doubts}
    words = (
        c for c in layout.unread if any(not re.match(r"[-+.]?\d", v) for v in layout.values(c))
    )
    return [column for column in words if column not in judging]


def _which_columns(sheet: Sheet, problem: str, line: int, otherwise: str = "") -> FileError:
    """Asks for the roles under this header. It offers no value while a column may deny rows."""
    headings = headings_of(sheet.names)
    ends = marked_ends(list(map(heading_key, sheet.names)))
    if headings and not headings.guessed:
        ends = headings.roles["head"], headings.roles["tail"]
    layout = Layout(sheet.table, sheet.header, in_order(ends) if ends else {})
    layout, cure = _weighed(_with_named_relation(layout)), f"By their headings, {NAME_THEM}"
    if layout.doubts:
        cure += f" Mind that {_said(layout, layout.doubts[0])}"
    elif ends and ("relation" in layout.roles or not layout.unread):
        cure = f"To go by its headings, pass {layout.advice(layout.roles)}."
    elif ends and len(texts := _texts(layout)) == 1:
        cells, advice = (
            layout.values(texts[0]),
            layout.advice({**layout.roles, "relation": texts[0]}),
        )
        if len(set(cells)) < len(cells):  # Relations repeat, and comments do not.
            cure = f"If column {layout.listed(texts)} holds the relations, pass {advice}."
            cure += " For an edge list, leave it out."
    elif not ends:
        cure += " A table of nodes needs a column called id, and its edges beside it."
    return layout.doubt(f"{problem} {cure}{otherwise}", line)


def _said(layout: Layout, doubt: Doubt) -> str:
    meaning = "be its row's probability" if doubt.is_probability else "say that its row is no fact"
    return f"{doubt.cell[:40]!r} in column {layout.listed([doubt.column])} may {meaning}."


def _truth_question(layout: Layout, doubt: Doubt) -> FileError:
    roles = {role: column for role, column in layout.roles.items() if column != doubt.column}
    if doubt.is_probability and PROBABILITY not in roles and len(layout.doubts) == 1:
        cure = f"If so, pass {layout.advice(roles | {PROBABILITY: doubt.column})}."
    else:
        cure = "Delete such rows, or give each row its probability in a column called probability."
    ignored = " and ".join(f"column {layout.listed([each.column])}" for each in layout.doubts)
    cure += f" To ignore {ignored}, pass {layout.advice({PROBABILITY: None, **roles})}."
    return layout.doubt(f"{_said(layout, doubt)} {cure}", doubt.line)


def _above(layout: Layout) -> list[Row]:
    """The rows above the header that have enough cells for a triple."""
    line = layout.header.line if layout.header else 0
    rows = takewhile(lambda row: row.line < line, layout.table)
    return [r for r in rows if r.filled >= len(layout.roles) and not r.cells[0].startswith("# ")]


def _recurring(row: Row, roles: Mapping[str, int], below: Iterable[Row]) -> int:
    """How many of the row's names the rows below use again, as entity or as relation."""
    h, r, t = roles["head"], roles.get("relation"), roles["tail"]
    entities, relations = {row.cell(h), row.cell(t)}, set() if r is None else {row.cell(r)}
    for other in below:
        entities -= {other.cell(h), other.cell(t)}
        relations -= set() if r is None else {other.cell(r)}
    return 2 + (r is not None) - len(entities) - len(relations)


def _is_header(sheet: Sheet) -> bool:
    """Whether the row has the words of a header, and the other rows do not use them as names.

    "s, p, o" with no row below is read as a triple, and so is "0, 1, 2" above other numbers.
    """
    assert sheet.header
    row = sheet.header
    if (headings := headings_of(row.cells)) is None:
        return False
    is_above_row_numbers = not sheet.names[0] and sheet.values(0)
    if headings.certain or is_above_row_numbers:
        return True
    layout, columns = Layout(sheet.table, row, headings.roles), headings.roles.values()
    above, below, column = _above(layout), sheet.sample, layout.roles.get("relation", min(columns))
    if all(each.cell(column).isdecimal() for each in (row, *below)):
        return False
    is_vague = headings.guessed or any(len(row.cells[column]) < 3 for column in columns)
    if is_vague and (above or not below):
        return False
    return not any(_recurring(each, layout.roles, below) for each in (row, *above))


def _full_rows(layout: Layout) -> list[Row]:
    return [row for row in layout.sample if row.filled >= min(len(layout.roles), 3)]


def _may_be_header(layout: Layout) -> bool:
    """Whether nothing shows that the first row is a triple. A row that stands alone is one."""
    roles = {role: column for role, column in layout.roles.items() if role != PROBABILITY}
    if len(rows := _full_rows(layout)) < 2:
        return False
    (first, *below), columns = rows, list(roles.values())
    has_id = any(re.search(r"^[\d\W]|[:/]|\d\d", first.cell(c).lstrip("#")) for c in columns)
    if has_id or any(math.isfinite(parse_number(cell)) for cell in first.cells):
        return False
    recurring = _recurring(first, roles, below)
    if headings_of(first.cells):
        return recurring < 2
    odd = [_look(first.cell(c)) not in {_look(row.cell(c)) for row in below} for c in columns]
    if all(odd) or (odd[0] and odd[-1] and len(below) > 2):
        return True
    if recurring:
        return False
    # In a table of two or three rows, a triple too may well share no name. It is taken for one if
    # it reads like one, unless the other rows share names or a gap sets it apart from them.
    repeats = max(Counter(row.cell(c) for row in below for c in columns).values()) > 1
    is_apart = below[0].line > first.line + 1 and below[-1].line - below[0].line < len(below)
    if len(below) <= 2 and not (repeats or is_apart) and _reads_as_triple(first, roles):
        return False
    return not _recurring(first, roles, (row for row in layout.table if row.line > first.line))


def _reads_as_triple(row: Row, roles: Mapping[str, int]) -> bool:
    """Headings are nouns, written in one style. ``Ann, parent, Bo`` and ``a, r1, b`` are not."""
    cells = {role: row.cell(column) for role, column in roles.items()}
    if any(re.fullmatch(r"[A-Za-z]\d?", cell) for cell in cells.values()):
        return True
    if not (relation := cells.pop("relation", "")):
        return False
    styles = [(cell[:1].isupper(), cell.isupper()) for cell in (relation, *cells.values())]
    words = re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", relation).lower()
    return styles[0] not in styles[1:] or _VERB.search(words) is not None


def _look(cell: str) -> tuple[bool, bool]:
    """Whether it begins with a capital, and whether it has the signs of an id."""
    return cell[:1].isupper(), bool(re.search(r"[\d:/]", cell))
