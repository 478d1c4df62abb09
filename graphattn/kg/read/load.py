"""From paths to statements: open, tell the format, choose the parser."""

import json
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from itertools import chain
from types import ModuleType

from graphattn.kg.formats import LINE_FORMATS, TABLE_FORMATS, Format
from graphattn.kg.iris import Namer
from graphattn.kg.read.by_oxigraph import read_with_oxigraph
from graphattn.kg.read.json_checks import checked_json_ld
from graphattn.kg.read.options import Options
from graphattn.kg.read.pasted import with_advice
from graphattn.kg.read.plain_lines import read_plain_lines
from graphattn.kg.read.sniff import sniff
from graphattn.kg.read.triple_table import triples_of
from graphattn.kg.read.turtle_checks import checked_blocks
from graphattn.kg.read.twins import (
    warn_of_look_alikes,
    warn_of_look_alikes_between,
    warn_of_unjoined,
)
from graphattn.kg.read.xml_checks import checked_xml
from graphattn.kg.source import FileError, Source, open_source
from graphattn.kg.statements import Statements
from graphattn.kg.table import table_of

_FRAMES_PER_LEVEL = 16
_N3_ONLY = re.compile(r"=>|<=|@keywords|@forAll|@forSome|\s(?:=|has|is\s+\S+\s+of)\s")


def read_files(
    paths: Sequence[str | os.PathLike[str]], format: Format | None, options: Options
) -> list[Statements]:
    """The statements of each file, with their terms named."""
    tables: list[tuple[str, Statements]] = []
    graphs: list[Statements] = []
    for path in paths:
        with open_source(path, max_bytes=options.max_bytes) as source:
            formats = (format,) if format else sniff(source)
            if formats[0] in TABLE_FORMATS:
                separator = {Format.TSV: "\t", Format.CSV: ","}[format] if format else None
                statements = triples_of(table_of(source, min_columns=3, separator=separator))
                warn_of_look_alikes(source.name, statements)
                tables.append((source.name, statements))
            else:
                with _room_to_recurse(options.max_depth):
                    statements = _read_as_any(source, formats, options)
                graphs.append(statements)
            if not statements.entities:
                raise source.error("there are no statements in it: the graph is empty.")
    warn_of_look_alikes_between(tables)
    if graphs:
        namer = Namer(chain.from_iterable(table.entities for _, table in tables))
        graphs = [namer.named(graph) for graph in graphs]
        for name, table in tables:
            warn_of_unjoined(name, table, graphs)
    return [table for _, table in tables] + graphs


def _read_as_any(source: Source, formats: Sequence[Format], options: Options) -> Statements:
    """The first format that reads the file; else the error of the one that understood the most."""
    best: FileError | None = None
    waiting = list(formats)
    while waiting:
        format = waiting.pop(0)
        try:
            return _read(source, format, options)
        except FileError as error:
            # Turtle notices a missing dot one line later than N-Triples, so one line is no lead.
            # N3 includes Turtle, so it has the better word on the same line.
            if best is None or error.line >= best.line + (0 if format is Format.N3 else 2):
                best = error
            if format is Format.TRIG and Format.N3 not in formats and _is_n3(source, error.line):
                waiting.append(Format.N3)
    assert best is not None
    raise with_advice(source, best)


def _is_n3(source: Source, line: int) -> bool:
    """Whether the line at which Turtle failed has syntax that only N3 knows."""
    return bool(_N3_ONLY.search(re.sub(r'".*"', "", source.line(line))))


def _read(source: Source, format: Format, options: Options) -> Statements:
    streams = format not in (Format.RDF_XML, Format.JSON_LD, Format.N3)
    by_oxigraph = options.parser == "oxigraph" or (options.parser == "auto" and streams)
    if format is Format.RDF_XML:
        text, prefixes = checked_xml(source, options)
        if by_oxigraph:
            return replace(read_with_oxigraph(source, format, [text]), prefixes=prefixes)
        return replace(_rdflib().read_xml(source, text), prefixes=prefixes)

    if format is Format.JSON_LD:
        document = checked_json_ld(source, options)
        if by_oxigraph:
            return read_with_oxigraph(source, format, [json.dumps(document)])
        return _rdflib().read_json_ld(source, document)

    blocks = checked_blocks(source, format, options.max_depth)
    if by_oxigraph:
        plain = read_plain_lines(source) if format in LINE_FORMATS else None
        return plain or read_with_oxigraph(source, format, blocks)
    if format in LINE_FORMATS:
        return _rdflib().read_lines(source, "".join(blocks))
    return _rdflib().read_turtle(source, "".join(blocks), format)


def _rdflib() -> ModuleType:
    """Its readers, imported only when needed, since that takes longer than reading most files."""
    return import_module("graphattn.kg.read.by_rdflib")


@contextmanager
def _room_to_recurse(max_depth: int) -> Iterator[None]:
    """Python's default limit would stop rdflib's parsers at about 150 levels of nesting."""
    old = sys.getrecursionlimit()
    sys.setrecursionlimit(old + _FRAMES_PER_LEVEL * max_depth)
    try:
        yield
    finally:
        sys.setrecursionlimit(old)
