"""TSV and CSV. Two more columns, datatype and language, mark the tails that are literals."""

import re
from collections.abc import Iterator

from graphattn.errors import InputError
from graphattn.kg.read.headings import LITERAL_COLUMNS, ROLES
from graphattn.kg.read.table_layout import SAMPLE_ROWS, layout_of
from graphattn.kg.read.triple_table import FORMULA, PLAIN_TEXT
from graphattn.kg.statements import Statements
from graphattn.kg.table import Table
from graphattn.kg.write.rows import by_subject


def table(graph: Statements, separator: str) -> Iterator[str]:
    names = [*graph.entities, *graph.relations, *graph.properties]
    for name in names:
        if not name or name != name.strip():
            raise InputError(
                f"A table cannot hold the name {name!r}, because the spaces around a cell are "
                "not read. Save as Turtle (.ttl) or N-Triples (.nt)."
            )
    texts = [*names, *(literal.text for literal in graph.literals)]
    for text in filter(re.compile("\0|\n\ufeff").search, texts):
        raise InputError(f"A table cannot hold {text[:60]!r}. Save as Turtle or N-Triples.")
    # A reader can tell quoting from a stray quote only if all cells are quoted.
    quote_all = any(map(re.compile(rf'["\r\n\t{separator}]|^(?:[ \ufeff]|# )').search, texts))

    def cell(text: str) -> str:
        if separator == "," and FORMULA.match(text):
            text = "'" + text
        return '"' + text.replace('"', '""') + '"' if quote_all else text

    header = [*ROLES, *LITERAL_COLUMNS] if graph.literals else list(ROLES)
    while header[1] in graph.relations:  # A row that repeats the header is not read.
        header[1] += "_"
    subjects = list(map(cell, graph.entities))
    predicates = list(map(cell, (*graph.relations, *graph.properties)))
    objects = [subject + separator * (len(header) - 3) for subject in subjects]
    for text, datatype, language in graph.literals:
        kind = datatype or ("" if language else PLAIN_TEXT)
        objects.append(separator.join(map(cell, (text, kind, language))))

    if separator == "," or graph.literals or quote_all or _needs_header(graph):
        yield separator.join(map(cell, header)) + "\n"
    for rows in by_subject(graph):
        yield "".join(
            [
                f"{subjects[s]}{separator}{predicates[p]}{separator}{objects[o]}\n"
                for s, p, o in rows
            ]
        )


def _needs_header(graph: Statements) -> bool:
    """Other tools expect TSV triples to have none, so one is written only to prevent a misread."""
    rows = [
        f"{graph.entities[h]}\t{graph.relations[r]}\t{graph.entities[t]}\n"
        for h, r, t in graph.triples[:SAMPLE_ROWS].tolist()
    ]
    if not all(re.match(r"[\w/]", row) for row in rows[:4]):  # It might pass for RDF.
        return True
    try:
        layout = layout_of(Table("", "".join(rows), "\t"))
    except InputError:
        return True
    return bool(layout.header or layout.doubts)
