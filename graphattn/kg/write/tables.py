"""TSV and CSV. Two more columns, datatype and language, mark the tails that are literals.

A graph with weak statements gets a column of probabilities.
"""

import re
from collections.abc import Iterator

from graphattn.errors import InputError
from graphattn.kg.read.headings import LITERAL_COLUMNS, ROLES
from graphattn.kg.read.triple_table import FORMULA, PLAIN_TEXT, triples_of
from graphattn.kg.statements import Statement, Statements, Truth
from graphattn.kg.table import Table
from graphattn.kg.weak import APPROXIMATE, PROBABILITY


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
    # A reader can tell quoting from a stray quote only if all cells are quoted.
    quote_all = any(map(re.compile(rf'["\r\n\t{separator}]|^(?:[ \ufeff]|# )').search, texts))

    def cell(text: str) -> str:
        if separator == "," and FORMULA.match(text):
            text = "'" + text
        return '"' + text.replace('"', '""') + '"' if quote_all else text

    header = [*ROLES, *LITERAL_COLUMNS] if graph.literals else list(ROLES)
    while header[1] in graph.relations:  # A row that repeats the header is not read.
        header[1] += "_"
    spelled = {name: cell(name) for name in names}
    tails: dict[object, str] = {
        k: spelled[k] + separator * (len(header) - 3) for k in graph.entities
    }
    for literal in graph.literals:
        kind = literal.datatype or ("" if literal.language else PLAIN_TEXT)
        tails[literal] = separator.join(map(cell, (literal.text, kind, literal.language)))

    has_marks = any(truth.approximate for truth in graph.weak.values())
    header += [PROBABILITY] * bool(graph.weak) + [APPROXIMATE] * has_marks

    def end(statement: Statement) -> str:
        truth = graph.weak.get(statement, Truth(1.0))
        texts = [repr(truth.probability), *[str(truth.approximate).lower()] * has_marks]
        return "".join(separator + cell(text) for text in texts)

    rows = "".join(
        f"{spelled[s]}{separator}{spelled[p]}{separator}{tails[o]}"
        f"{end((s, p, o)) if graph.weak else ''}\n"
        for s, p, o in graph
    )
    if separator == "," or len(header) > 3 or quote_all or _needs_header(rows, len(graph.triples)):
        yield separator.join(map(cell, header)) + "\n"
    yield rows


def _needs_header(rows: str, count: int) -> bool:
    """Other tools expect TSV triples to have none, so one is written only to prevent a misread."""
    if not all(
        re.match(r"[\w/]", row) for row in rows.split("\n", 4)[:-1]
    ):  # It might pass for RDF.
        return True
    try:
        return len(triples_of(Table("", rows, "\t")).triples) != count
    except InputError:
        return True
