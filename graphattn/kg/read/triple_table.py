"""Triples from the rows of a table."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile

from graphattn.errors import InputError
from graphattn.files.columns import MAX_TITLE_ROWS, Columns
from graphattn.files.source import FileError, warn_about
from graphattn.files.table import Row, Table, without_apostrophe
from graphattn.kg.iris import SCHEME, as_names, expanded
from graphattn.kg.literals import Literal
from graphattn.kg.read.exports import add_node, distinct_names, has_typed_tails, literal_of
from graphattn.kg.read.headings import LITERAL_COLUMNS, ROLES
from graphattn.kg.read.table_checks import check_reading
from graphattn.kg.read.table_layout import Layout, layout_of
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.truths import CERTAIN, Truth
from graphattn.kg.vocabulary import COMMON_PREFIXES
from graphattn.kg.weak import NOTES, PROBABILITY, truth_of

PLAIN_TEXT = "text"  # In the datatype column: a literal with neither datatype nor language.
_MARKDOWN_RULE = re.compile(r"(?::?-{3,}:?)+")
_REQUOTED = re.compile(r'^"|\t"""')  # As a spreadsheet saves cells that hold quotes.
_IRI = re.compile(rf"<{SCHEME}[^<>]*>")
# Reading takes one pair of brackets off an IRI, so a name that has its own is written with two.
BRACKETED = re.compile(rf"<+{SCHEME}[^<>]*>+")


def triples_of(table: Table, chosen: Columns = ()) -> Statements:
    """Each row is a triple. Unless columns are ``chosen``, what may mean otherwise is refused."""
    layout = layout_of(table, chosen)
    header, (h, r, t) = layout.header, layout.columns
    # Alone, a language may be the row's, and not the tail's.
    tags = "datatype" in layout.keys or ("language" in layout.keys and not chosen)
    is_sparql = {bool(_IRI.fullmatch(row.cell(r))) for row in layout.sample} == {True}
    is_typed = not tags and (is_sparql or has_typed_tails(layout))
    if is_typed and table.separator == "\t" and not _REQUOTED.search(table.text):
        table = replace(table, quoted=False)
    rows = _content(table, header) if header else _below_titles(table, _content(table, None))
    indent, width = (0, len(layout.keys) or math.inf) if header or chosen else (h, t + 1)
    completed, needed = distinct_names(layout), max(h, r, t) + 1
    has_apostrophes = table.separator == "," and "'" in table.text
    is_weighed = PROBABILITY in layout.keys and not chosen

    collector = Collector()
    for row in rows:
        cells = list(map(without_apostrophe, row.cells)) if has_apostrophes else row.cells
        cells = cells if len(cells) >= needed else cells + [""] * (needed - len(cells))
        cells = completed(cells) if completed else cells
        head, relation, tail = cells[h], cells[r], cells[t]
        value = literal_of(tail, head) if is_typed else _tagged(layout, row) if tags else None
        fits = len(cells) <= width and not any(cells[:indent])
        if fits and head and relation and (tail or value):
            truth = _truth(layout, row) if is_weighed else CERTAIN
            collector.add(head, relation, value or tail, truth)
        elif not add_node(collector, layout.names, cells):
            raise _misshapen(table, row, header)
    found = collector.finish()
    if not chosen:
        check_reading(layout, found)
    bracketed = filter(BRACKETED.fullmatch, found.entities + found.predicates)
    iris = {name: name[1:-1] for name in bracketed}
    return as_names(found.renamed(iris, iris)) if is_sparql else found.renamed(iris, iris)


def _truth(layout: Layout, row: Row) -> Truth:
    cells = dict(zip(layout.keys, row.cells, strict=False))
    try:
        return truth_of(cells.get(PROBABILITY) or "1", *(cells.get(key, "") for key in NOTES))
    except ValueError:
        problem = f"the probability {cells[PROBABILITY][:40]!r} is not a number from 0 to 1."
        raise layout.doubt(f"{problem} To read all rows as certain, pass", row.line) from None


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
    top = list(islice(rows, MAX_TITLE_ROWS + 1))
    titles = list(takewhile(lambda row: row.filled < 3, top))
    if titles and not (top := top[len(titles) :]):
        raise _misshapen(table, titles[0], None)
    is_count = [cell.isdecimal() for row in titles for cell in row.cells if cell] == [True]
    if titles and titles[-1].line + 1 == top[0].line and not is_count:
        raise _misshapen(table, titles[0], None, " If it is a title, begin it with #.")
    return chain(top, rows)


def _tagged(layout: Layout, row: Row) -> Literal | None:
    """The tail as a literal, if the row has a datatype or a language."""
    cells = dict(zip(layout.keys, row.cells, strict=False))
    datatype, language = (cells.get(key, "") for key in LITERAL_COLUMNS)
    if not (datatype or language):
        return None
    text = "".join(row.raw[layout.columns[2] :][:1])
    text = without_apostrophe(text) if layout.table.separator == "," else text
    datatype = "" if datatype == PLAIN_TEXT else expanded(datatype, COMMON_PREFIXES)
    try:
        return Literal(text, datatype, language)._checked()
    except InputError as error:
        raise layout.table.error(str(error), row.line) from None


def _misshapen(table: Table, row: Row, header: Row | None, advice: str = "") -> FileError:
    if row.filled > 3:
        advice = " Quote a name that holds the separator."
        if not header:
            advice += " To leave columns out, pass columns=[1, 2, 3] (--columns 1,2,3)."
    shown = [cell[:60] for cell in row.cells[:6]]
    expected = "a head, a relation and a tail" + (" under the header" if header else "")
    separator = {"\t": "tabs", " ": "spaces"}.get(table.separator, repr(table.separator))
    return table.error(
        f"expected {expected}, separated by {separator}, but found {shown}.{advice}", row.line
    )
