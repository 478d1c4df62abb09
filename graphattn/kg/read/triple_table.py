"""Triples from the rows of a table."""

import math
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice, takewhile

from graphattn.errors import InputError
from graphattn.files.columns import MAX_TITLE_ROWS
from graphattn.files.source import FileError, warn_about
from graphattn.files.table import Row, Table, without_apostrophe
from graphattn.kg.iris import SCHEME, as_names, expanded
from graphattn.kg.labels import NAMING
from graphattn.kg.literals import Literal
from graphattn.kg.read.exports import add_node, distinct_names, has_typed_tails, literal_of
from graphattn.kg.read.headings import LITERAL_COLUMNS
from graphattn.kg.read.options import Options
from graphattn.kg.read.table_checks import check_reading
from graphattn.kg.read.table_layout import Layout, layout_of
from graphattn.kg.reviews import as_review
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.truths import CERTAIN, Truth
from graphattn.kg.vocabulary import COMMON_PREFIXES
from graphattn.kg.weak import NOTES, PROBABILITY, truth_of

LINK = "link"  # The relation of an edge list that names none.
PLAIN_TEXT = "text"  # In the datatype column: a literal with neither datatype nor language.
_REQUOTED = re.compile(r'^"|\t"""')  # As a spreadsheet saves cells that hold quotes.
_IRI = re.compile(rf"<{SCHEME}[^<>]*>")
# Reading takes one pair of brackets off an IRI, so a name that has its own is written with two.
BRACKETED = re.compile(rf"<+{SCHEME}[^<>]*>+")


def triples_of(table: Table, options: Options) -> Statements:
    """Each row is a triple. Unless columns are chosen, a table with two readings is refused."""
    chosen, as_facts = options.columns is not None, options.as_facts
    layout = layout_of(table, options.columns, as_facts=as_facts)
    h, r, t = layout.roles["head"], layout.roles.get("relation"), layout.roles["tail"]
    # With no datatype beside it, a column of languages may describe the row and not its tail.
    tags = "datatype" in layout.keys or ("language" in layout.keys and not chosen)
    predicates = [] if r is None else layout.values(r)
    is_sparql = bool(predicates) and all(map(_IRI.fullmatch, predicates))
    is_typed = not tags and (is_sparql or has_typed_tails(layout))
    if is_typed and table.separator == "\t" and not _REQUOTED.search(table.text):
        layout = replace(layout, table=replace(table, quoted=False))
    indent, width = (0, len(layout.keys) or math.inf) if layout.header or chosen else (h, t + 1)
    completed, needed = distinct_names(layout), max(h, r or 0, t) + 1
    has_apostrophes = table.separator == "," and "'" in table.text
    is_weighed = as_facts and PROBABILITY in layout.roles
    has_direction = as_facts and layout.direction is not None
    naming = {*NAMING, *options.name_properties} if "datatype" not in layout.keys else ()
    # An edge of Gephi's may have an empty Label.
    unnamed = LINK if r is None or layout.direction is not None else ""

    collector, skipped, is_rated = Collector(), [], is_weighed
    for row in layout.rows() if layout.header else _below_titles(layout):
        cells = list(map(without_apostrophe, row.cells)) if has_apostrophes else row.cells
        cells = cells if len(cells) >= needed else cells + [""] * (needed - len(cells))
        cells = completed(cells) if completed else cells
        head, relation, tail = cells[h], unnamed if r is None else cells[r] or unnamed, cells[t]
        value = literal_of(tail, head) if is_typed else _tagged(layout, row) if tags else None
        if relation in naming and tail and not (value or is_typed):
            value = Literal(tail)
        fits = len(cells) <= width and not any(cells[:indent])
        if fits and head and relation and (tail or value):
            truth = _truth(layout, row) if is_weighed else CERTAIN
            is_rated = is_rated and bool(row.cell(layout.roles[PROBABILITY]))
            collector.add(head, relation, value or tail, truth)
            if has_direction and layout.is_undirected(row):
                collector.add(tail, relation, head, truth)
        elif add_node(collector, layout.names, cells):
            continue
        elif fits and len(row.raw) >= needed:
            skipped.append(row)
        elif not row.cells[0].startswith("#") or row.filled >= needed:
            raise _misshapen(layout, row)
    _warn_of_skipped(table, skipped)
    found = as_review(collector.finish()) if is_rated else collector.finish()
    if not chosen:
        check_reading(layout, found)
    return as_names(unbracketed(found)) if is_sparql else unbracketed(found)


def unbracketed(found: Statements) -> Statements:
    bracketed = filter(BRACKETED.fullmatch, found.entities + found.predicates)
    iris = {name: name[1:-1] for name in bracketed}
    return found.renamed(iris, iris)


def _warn_of_skipped(table: Table, rows: list[Row]) -> None:
    if rows:
        lines = ", ".join(str(row.line) for row in rows[:10]) + ", ..." * (len(rows) > 10)
        count = "1 row is" if len(rows) == 1 else f"{len(rows):,} rows, in lines {lines}, are"
        shown = [cell[:60] for cell in rows[0].raw[:6]]
        message = f"{count} skipped for an empty head, relation or tail, as in {shown}."
        warn_about(table.name, message, rows[0].line)


def _truth(layout: Layout, row: Row) -> Truth:
    cell = row.cell(layout.roles[PROBABILITY])
    notes = (row.cell(layout.keys.index(key)) if key in layout.keys else "" for key in NOTES)
    try:
        return truth_of(cell or "1", *notes)
    except ValueError:
        advice = layout.advice({**layout.roles, PROBABILITY: None})
        problem = f"the probability {cell[:40]!r} is not a number from 0 to 1. Mend it, or,"
        raise layout.doubt(f"{problem} if all rows are certain, pass {advice}.", row.line) from None


def _below_titles(layout: Layout) -> Iterator[Row]:
    """Without a header, only a gap tells a title from a first row that is broken."""
    rows, needed = layout.rows(), len(layout.roles.keys() - {PROBABILITY})
    top = list(islice(rows, MAX_TITLE_ROWS + 1))
    titles = list(takewhile(lambda row: row.filled < needed, top))
    if not titles or len(titles) == len(top):
        return chain(top, rows)
    is_count = [cell.isdecimal() for row in titles for cell in row.cells if cell] == [True]
    is_apart = titles[-1].line + 1 < top[len(titles)].line
    return chain(top[len(titles) :] if is_count or is_apart else top, rows)


def _tagged(layout: Layout, row: Row) -> Literal | None:
    """The tail as a literal, if the row has a datatype or a language."""
    cells = dict(zip(layout.keys, row.cells, strict=False))
    datatype, language = (cells.get(key, "") for key in LITERAL_COLUMNS)
    if not (datatype or language):
        return None
    text = "".join(row.raw[layout.roles["tail"] :][:1])
    text = without_apostrophe(text) if "'" in text[:1] and layout.table.separator == "," else text
    datatype = "" if datatype == PLAIN_TEXT else expanded(datatype, COMMON_PREFIXES)
    try:
        return Literal(text, datatype, language)._checked()
    except InputError as error:
        raise layout.table.error(str(error), row.line) from None


def _misshapen(layout: Layout, row: Row) -> FileError:
    table, advice = layout.table, ""
    if row.filled > len(layout.roles):
        advice = " Quote a name that holds the separator."
        advice += " To leave columns out, choose with columns= (--columns)." * (not layout.header)
    elif not layout.header and (not layout.sample or row.line <= layout.sample[0].line):
        advice = " If it is a title, begin it with #."
    shown = [cell[:60] for cell in row.cells[:6]]
    expected = (
        "a head, a relation and a tail" if "relation" in layout.roles else "a head and a tail"
    )
    expected += " under the header" if layout.header else ""
    separator = {"\t": "tabs", " ": "spaces"}.get(table.separator, repr(table.separator))
    return table.error(
        f"expected {expected}, separated by {separator}, but found {shown}.{advice}", row.line
    )
