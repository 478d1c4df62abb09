"""From statements to a file: choose the writer, compress, and replace the old file last."""

import bz2
import gzip
import lzma
import os
import re
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from functools import partial
from typing import Any

from graphattn.errors import InputError
from graphattn.kg.atomic import replacing
from graphattn.kg.formats import SUFFIXES, TABLE_FORMATS, Format, format_by_suffix, format_named
from graphattn.kg.iris import as_terms, is_absolute
from graphattn.kg.source import warn_about
from graphattn.kg.statements import Statements
from graphattn.kg.weak import described
from graphattn.kg.write.json_ld import json_ld
from graphattn.kg.write.rdf_xml import rdf_xml
from graphattn.kg.write.tables import table
from graphattn.kg.write.turtle import n_triples, turtle

_PREFIX = re.compile(r"(?:[A-Za-z][A-Za-z0-9_-]*)?")
_WRITERS: dict[Format, Callable[[Statements], Iterator[str]]] = {
    Format.N_TRIPLES: n_triples,
    Format.N_QUADS: n_triples,
    Format.TURTLE: turtle,
    Format.TRIG: turtle,
    Format.N3: turtle,
    Format.RDF_XML: rdf_xml,
    Format.JSON_LD: json_ld,
    Format.TSV: partial(table, separator="\t"),
    Format.CSV: partial(table, separator=","),
}
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    # Without a name and a time in its header, the same graph gives the same bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb", preset=3),  # noqa: SIM115
}


def output_format(path: str | os.PathLike[str], format: str | None = None) -> Format:
    """The format that ``save`` would write. Call it early, to fail before long work."""
    found = format_by_suffix(os.fspath(path)) if format is None else format_named(format)
    if found is None:
        raise InputError(f"{path}: the name gives no format. End it in one of: {SUFFIXES}.")
    return found


def save(graph: Statements, path: str | os.PathLike[str], format: str | None) -> None:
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
    compressed = _COMPRESSORS.get(os.path.splitext(path)[1].lower(), nullcontext)
    with replacing(path) as file, compressed(file) as out:
        try:
            for piece in _WRITERS[chosen](graph):
                out.write(piece.encode())
        except UnicodeEncodeError as error:
            bad = error.object[max(error.start - 20, 0) : error.end]
            raise InputError(
                f"{path}: {bad!r} is not valid Unicode, and cannot be saved."
            ) from None
