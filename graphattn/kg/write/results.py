"""Files of results, as opposed to graphs: tables, and triples that are only probable."""

import csv
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from graphattn.errors import InputError
from graphattn.kg.atomic import replacing
from graphattn.kg.formats import TABLE_FORMATS, Format
from graphattn.kg.read.headings import ROLES
from graphattn.kg.read.triple_table import FORMULA
from graphattn.kg.statements import Collector, Statement, Truth
from graphattn.kg.weak import PROBABILITY
from graphattn.kg.write.save import output_format, save

Probable = tuple[str, str, str, float]


def result_format(path: str | os.PathLike[str]) -> Format:
    """The format that ``save_probable`` would write. Call it early, to fail before long work."""
    found = output_format(path)
    if found in TABLE_FORMATS and Path(path).suffix.lower() in (".gz", ".bz2", ".xz"):
        raise InputError(f"{path}: a table of results is not compressed. End it in .tsv or .csv.")
    return found


def save_probable(
    rows: Sequence[Probable], path: str | os.PathLike[str], prefixes: Mapping[str, str]
) -> None:
    """A table, or RDF in which each triple is an ``rdf:Statement``: described, and not stated."""
    if result_format(path) in TABLE_FORMATS:
        write_table(path, [(*ROLES, PROBABILITY), *((*row[:3], repr(row[3])) for row in rows)])
        return
    collector = Collector()
    weak: dict[Statement, Truth] = {row[:3]: Truth(row[3]) for row in rows}
    for triple in weak:
        collector.add(*triple)
    save(replace(collector.finish(dict(prefixes)), weak=weak), path, None)


def write_table(path: str | os.PathLike[str], rows: Iterable[Sequence[str]]) -> None:
    """Write CSV if the name ends in ``.csv``, else TSV. No cell can run as a formula."""
    is_csv = Path(path).suffix.lower() == ".csv"
    cells = [["'" + cell if FORMULA.match(cell) else cell for cell in row] for row in rows]
    # A spreadsheet may split at another sign, and then a cell's middle must not start a formula.
    splits = any(re.search(r'[,;\t"]', cell) for row in cells for cell in row)
    text = io.StringIO()
    writer = csv.writer(
        text,
        delimiter="," if is_csv else "\t",
        quoting=csv.QUOTE_ALL if splits else csv.QUOTE_MINIMAL,
        lineterminator="\n",
    )
    writer.writerows(cells)
    # Excel reads a CSV file as UTF-8 only after a byte-order mark.
    marked = is_csv and not text.getvalue().isascii()
    with replacing(path) as file:
        file.write(text.getvalue().encode("utf-8-sig" if marked else "utf-8"))
