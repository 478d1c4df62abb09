"""From paths to statements: open, tell the format, choose the parser."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import quote

from graphattn.errors import InputError
from graphattn.files.columns import header_with
from graphattn.files.source import FileError, Source, file_error, open_source
from graphattn.files.table import table_of
from graphattn.kg.formats import LINE_FORMATS, TABLE_FORMATS, Format, format_by_suffix
from graphattn.kg.iris import as_names
from graphattn.kg.read.by_oxigraph import read_with_oxigraph
from graphattn.kg.read.joining import joined
from graphattn.kg.read.json_checks import checked_json_ld
from graphattn.kg.read.options import Options
from graphattn.kg.read.plain_lines import read_plain_lines
from graphattn.kg.read.sniff import sniff
from graphattn.kg.read.triple_table import triples_of
from graphattn.kg.read.turtle_checks import checked_blocks
from graphattn.kg.read.xml_checks import checked_xml
from graphattn.kg.statements import Statements
from graphattn.kg.vocabulary import BASE
from graphattn.kg.weak import undescribed

_N3_ONLY = re.compile(r"=>|<=|\s(?:=|has|is\s+\S+\s+of)\s")
# Strings, IRIs, the text of XML elements and comments, in which any character may stand.
_TEXT = re.compile(r'"[^"]*+"|<[^\s<>]*+>(?:[^<>]*+(?=</))?|>[^<>]*+(?=</)|#.*')
# What comes with pasted text, which parsers do not name and nobody sees.
_STRAYS = {
    "[\u201c\u201d]": "curly quotes: type straight ones",
    "\xa0": "a no-break space: type a plain one",
    "[\u200b\u200e\u200f\u2060]": "an invisible character: type it again",
    "^\ufeff": "a byte-order mark, as joined files do: load them as separate files",
}


def read_files(
    paths: Sequence[str | os.PathLike[str]], format: Format | None, options: Options
) -> list[Statements]:
    """The statements of each file, in its order, with their terms named."""
    tables, graphs = [], []
    opened = partial(open_source, max_bytes=options.max_bytes, encoding=options.encoding)
    for path, base in zip(paths, _bases(paths), strict=True):
        is_rdf = (format or format_by_suffix(os.fspath(path))) not in (None, *TABLE_FORMATS)
        with opened(path, spare_unicode=is_rdf or len(paths) > 1) as source:
            formats = (format,) if format else sniff(source)
            if formats[0] in TABLE_FORMATS:
                separator = {Format.TSV: "\t", Format.CSV: ","}[format] if format else None
                tables.append(table_of(source, min_columns=3, separator=separator))
            else:
                terms = _read_as_any(replace(source, base=base), formats, options)
                try:
                    graphs.append((source.name, undescribed(as_names(terms))))
                except InputError as error:
                    raise file_error(source.name, str(error)) from None
    # Names of columns are meant for the tables that have them.
    columns = options.columns or ()
    meant = [table for table in tables if header_with(table, columns)] or tables
    rows = [(table.name, triples_of(table, columns if table in meant else ())) for table in tables]
    for name, part in rows + graphs:
        if not part.entities:
            raise file_error(name, "there are no statements in it: the graph is empty.")
    return joined(rows, graphs)


def _bases(paths: Sequence[str | os.PathLike[str]]) -> Iterator[str]:
    """Each ends in the file's name, after the folders that tell it from others of that name."""
    files = [Path(re.sub(r"\.(gz|bz2|xz)$", "", os.path.abspath(path))) for path in paths]
    folders: dict[str, list[Path]] = {}
    for file in files:
        folders.setdefault(file.name, []).append(file.parent)
    for file in files:
        own = file.relative_to(os.path.commonpath(folders[file.name]))
        yield BASE + quote(os.fsencode(own.as_posix()))


def _read_as_any(source: Source, formats: Sequence[Format], options: Options) -> Statements:
    """The first format that reads the file; else the error of the one that understood the most."""
    errors: list[FileError] = []
    for format in (waiting := list(formats)):
        try:
            return _read(source, format, options)
        except FileError as error:
            # Turtle notices a missing dot one line later than N-Triples, so one line is no lead.
            # N3 includes Turtle, so it has the better word on the same line.
            if not errors or error.line >= errors[-1].line + (0 if format is Format.N3 else 2):
                errors.append(error)
            if format is Format.TRIG and _N3_ONLY.search(_syntax(source, error.line)):
                waiting.append(Format.N3)
    best = errors[-1]
    syntax = _syntax(source, best.line)
    for stray in (stray for pattern, stray in _STRAYS.items() if re.search(pattern, syntax)):
        best.args = (f"{best} The line has {stray}.",)
    raise best


def _syntax(source: Source, line: int) -> str:
    with suppress(FileError):  # The file may not be UTF-8.
        return _TEXT.sub("<>", source.line(line))
    return ""


def _read(source: Source, format: Format, options: Options) -> Statements:
    if format is Format.RDF_XML:
        text, prefixes = checked_xml(source, options)
        if options.parser == "oxigraph":
            return replace(read_with_oxigraph(source, format, [text]), prefixes=prefixes)
        from graphattn.kg.read.by_rdflib import read_xml  # It takes longer than most files do.

        return replace(read_xml(source, text), prefixes=prefixes)
    if format is Format.JSON_LD:
        return read_with_oxigraph(source, format, [checked_json_ld(source, options)])
    plain = read_plain_lines(source) if format in LINE_FORMATS else None
    blocks = checked_blocks(source, format, options.max_depth)
    return plain or read_with_oxigraph(source, format, blocks)
