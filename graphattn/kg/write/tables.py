"""TSV and CSV. Two more columns, datatype and language, mark the tails that are literals.

A graph with weak statements gets a column of probabilities.
"""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import starmap

from graphattn.errors import InputError
from graphattn.files.table import Table, table_text
from graphattn.kg.read.headings import LITERAL_COLUMNS, ROLES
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

    doubled = {name: f"<{name}>" for name in filter(BRACKETED.fullmatch, names)}
    graph = graph.renamed(doubled, doubled)
    header = [*ROLES, *LITERAL_COLUMNS] if graph.literals else list(ROLES)
    while header[1] in graph.relations:  # A row that repeats the header is not read.
        header[1] += "_"
    is_weighed = graph.truths is not None
    notes = [name for name in NOTES if graph.truths is not None and graph.truths[name].any()]
    header += [PROBABILITY] * is_weighed + notes

    def cells(row: Statement, truth: Truth) -> Sequence[str]:
        head, relation, tail = row
        if isinstance(tail, str):
            ends = [tail, *["", ""] * bool(graph.literals)]
        else:
            ends = [tail.text, tail.datatype or PLAIN_TEXT * (not tail.language), tail.language]
        if is_weighed:
            ends += [repr(truth.probability), *(str(getattr(truth, n)).lower() for n in notes)]
        return head, relation, *ends

    text = table_text([header, *starmap(cells, graph.with_truths())], separator)
    first, _, rows = text.partition("\n")
    yield rows if first == "\t".join(ROLES) and _reads_back(rows, len(graph.triples)) else text


def _reads_back(rows: str, count: int) -> bool:
    """Other tools expect TSV triples to have no header, so one only prevents a misread."""
    looks_like_rdf = not all(re.match(r"[\w/]", row) for row in rows.split("\n", 4)[:-1])
    with suppress(InputError):
        return not looks_like_rdf and len(triples_of(Table("", rows, "\t")).triples) == count
    return False
