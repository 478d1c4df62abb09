"""TSV and CSV. Two more columns, datatype and language, mark the tails that are literals.

A graph with weak statements gets a column of probabilities.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import starmap
from typing import Any

from graphattn.errors import InputError
from graphattn.files.table import Table, table_text
from graphattn.kg.labels import NAMING
from graphattn.kg.literals import Literal
from graphattn.kg.read.headings import LITERAL_COLUMNS, ROLES
from graphattn.kg.read.options import Options
from graphattn.kg.read.triple_table import BRACKETED, PLAIN_TEXT, triples_of
from graphattn.kg.statements import Statement, Statements
from graphattn.kg.truths import Truth
from graphattn.kg.weak import NOTES, PROBABILITY


def table(graph: Statements, separator: str) -> Iterator[str]:
    names = [*graph.entities, *graph.predicates]
    for name in names:
        if not name or name != name.strip():
            raise InputError(
                f"A table cannot hold the name {name!r}, because the spaces around a cell are "
                "not read. Save as Turtle (.ttl) or N-Triples (.nt)."
            )
    texts = [*names, *(literal.text for literal in graph.literals)]
    for text in filter(re.compile("\0|\n\ufeff").search, texts):
        raise InputError(f"A table cannot hold {text[:60]!r}. Save as Turtle or N-Triples.")

    header, rows = rows_of(graph)
    for row in rows if PROBABILITY in header else ():
        place = header.index(PROBABILITY)
        row[place:] = (repr(value).lower() for value in row[place:])
    text = table_text([header, *rows], separator)
    first, _, body = text.partition("\n")
    yield body if first == "\t".join(ROLES) and _reads_back(body, len(graph.triples)) else text


def rows_of(graph: Statements) -> tuple[list[str], list[list[Any]]]:
    """The header and the rows that read back as this graph. All is text but the truths."""
    names = [*graph.entities, *graph.predicates]
    doubled = {name: f"<{name}>" for name in filter(BRACKETED.fullmatch, names)}
    graph = graph.renamed(doubled, doubled)
    # Without a datatype column, the tail of rdfs:label would be read as text.
    has_tags = bool(graph.literals) or not NAMING.isdisjoint(graph.relations)
    header = [*ROLES, *LITERAL_COLUMNS] if has_tags else list(ROLES)
    while header[1] in graph.relations:  # A row that repeats the header is not read.
        header[1] += "_"
    weighing = [] if graph.truths is None else [PROBABILITY]
    weighing += [name for name in NOTES if graph.truths is not None and graph.truths[name].any()]

    def cells(row: Statement, truth: Truth) -> list[Any]:
        head, relation, tail = row
        ends = tail_cells(tail) if has_tags else [tail]
        return [head, relation, *ends, *(getattr(truth, name) for name in weighing)]

    return header + weighing, list(starmap(cells, graph.with_truths()))


def tail_cells(tail: str | Literal) -> list[str]:
    """The tail, its datatype and its language."""
    if isinstance(tail, str):
        return [tail, "", ""]
    return [tail.text, tail.datatype or PLAIN_TEXT * (not tail.language), tail.language]


def _reads_back(rows: str, count: int) -> bool:
    """Other tools expect TSV triples to have no header, so one only prevents a misread."""
    looks_like_rdf = not all(re.match(r"[\w/]", row) for row in rows.split("\n", 4)[:-1])
    with suppress(InputError):
        return (
            not looks_like_rdf
            and len(triples_of(Table("", rows, "\t"), Options()).triples) == count
        )
    return False
