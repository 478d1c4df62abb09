"""From statements to a file, in the format that its name gives."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from graphattn.errors import InputError
from graphattn.files.atomic import FilePath, write_text
from graphattn.files.source import warn_about
from graphattn.files.table import write_table
from graphattn.kg.formats import SUFFIXES, TABLE_FORMATS, Format, format_by_suffix, format_named
from graphattn.kg.iris import as_terms, is_absolute
from graphattn.kg.read.headings import ROLES
from graphattn.kg.statements import Statements, collected
from graphattn.kg.truths import truth_column
from graphattn.kg.weak import PROBABILITY, described
from graphattn.kg.write.json_ld import json_ld
from graphattn.kg.write.rdf_xml import rdf_xml
from graphattn.kg.write.tables import table
from graphattn.kg.write.turtle import n_triples, turtle

_PREFIX = re.compile(r"(?:[A-Za-z][A-Za-z0-9_-]*)?")
_WRITERS: dict[Format, Callable[[Statements], Iterator[str]]] = {
    **dict.fromkeys([Format.N_TRIPLES, Format.N_QUADS], n_triples),
    **dict.fromkeys([Format.TURTLE, Format.TRIG, Format.N3], turtle),
    Format.RDF_XML: rdf_xml,
    Format.JSON_LD: json_ld,
    Format.TSV: partial(table, separator="\t"),
    Format.CSV: partial(table, separator=","),
}


def output_format(path: FilePath, format: str | None = None) -> Format:
    """The format that ``save`` would write. Call it early, to fail before long work."""
    found = format_by_suffix(os.fspath(path)) if format is None else format_named(format)
    if found is None:
        raise InputError(f"{path}: the name gives no format. End it in one of: {SUFFIXES}.")
    return found


def save(graph: Statements, path: FilePath, format: str | None) -> None:
    chosen = output_format(path, format)
    if graph.graphs and chosen not in (Format.N_QUADS, Format.TRIG, Format.JSON_LD):
        warn_about(str(path), "its format merges the named graphs. TriG (.trig) keeps them apart.")
        graph = replace(graph, graphs={})
    if chosen not in TABLE_FORMATS:
        # Only the prefixes that every format can declare. Leaving one out changes no statement.
        usable = {
            k: v for k, v in graph.prefixes.items() if _PREFIX.fullmatch(k) and is_absolute(v)
        }
        graph = replace(as_terms(described(graph)), prefixes=usable)
    write_text(path, _WRITERS[chosen](graph))


def save_probable(
    rows: Sequence[tuple[str, str, str, float]], path: FilePath, prefixes: Mapping[str, str]
) -> None:
    """A table, or RDF in which each triple is an ``rdf:Statement``: described, and not stated."""
    if output_format(path) in TABLE_FORMATS:
        return write_table(path, [(*ROLES, PROBABILITY), *((*r[:3], repr(r[3])) for r in rows)])
    truths = truth_column([row[3] for row in rows])
    save(replace(collected((row[:3] for row in rows), prefixes), truths=truths), path, None)
