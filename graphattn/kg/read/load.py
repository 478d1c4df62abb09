"""From paths to statements: open, tell the format, choose the parser."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import quote

from graphattn.errors import InputError
from graphattn.files.columns import header_with
from graphattn.files.frame import is_frame, table_of_frame
from graphattn.files.source import FileError, Source, file_error, open_source, warn_about
from graphattn.files.table import Table, header_key, table_of
from graphattn.kg.formats import LINE_FORMATS, TABLE_FORMATS, Format, format_by_suffix
from graphattn.kg.iris import as_names, is_blank
from graphattn.kg.read.by_oxigraph import read_with_oxigraph
from graphattn.kg.read.joining import joined
from graphattn.kg.read.json_checks import checked_json_ld
from graphattn.kg.read.node_table import is_export, node_names, node_sheet, nodes_of
from graphattn.kg.read.options import Options, by_role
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


def read_files(inputs: Sequence[Any], format: Format | None, options: Options) -> list[Statements]:
    """The statements of each file or data frame, in its order, with their terms named."""
    frames = [each for each in inputs if is_frame(each)]
    paths = [each for each in inputs if not is_frame(each)]
    names = (f"data frame {n + 1}" if len(frames) > 1 else "the data frame" for n in count())
    tables: list[Table] = list(map(table_of_frame, frames, names))
    graphs = []
    opened = partial(open_source, max_bytes=options.max_bytes, encoding=options.encoding)
    for path, base in zip(paths, _bases(paths), strict=True):
        is_rdf = (format or format_by_suffix(os.fspath(path))) not in (None, *TABLE_FORMATS)
        with opened(path, spare_unicode=is_rdf or len(paths) > 1) as source:
            formats = (format,) if format else sniff(source)
            if formats[0] in TABLE_FORMATS:
                separator = {Format.TSV: "\t", Format.CSV: ","}[format] if format else None
                tables.append(table_of(source, separator=separator))
            else:
                terms = _read_as_any(replace(source, base=base), formats, options)
                try:
                    graphs.append((source.name, undescribed(as_names(terms))))
                except InputError as error:
                    raise file_error(source.name, str(error)) from None
    rows = _read_tables(tables, options, beside_rdf=bool(graphs))
    for name, part in rows + graphs:
        if not part.entities:
            raise file_error(name, "there are no statements in it: the graph is empty.")
    return joined(rows, graphs)


def triple_rows(triples: Any, **options: Any) -> list[Any]:
    """The (head, relation, tail) names of a file or a data frame, in order, repeated ones too.

    These are questions, so no column calls one false. Anything else is taken for such rows already.
    ``options`` are those of ``KnowledgeGraph.load``.
    """
    if not (is_frame(triples) or isinstance(triples, str | os.PathLike)):
        if not isinstance(triples, Iterable):
            raise InputError("triples must be a file, a data frame, or rows of three names.")
        return list(triples)
    (read,) = read_files([triples], None, Options(**options, as_facts=False))
    name = "The data frame" if is_frame(triples) else triples
    if any(map(is_blank, read.entities)):
        raise InputError(f"{name} has blank nodes, which mean nothing outside it. Give them IRIs.")
    if len(read.attributes):
        raise InputError(
            f"{name} has literal values, as under {read.properties[0]!r}. Only links between "
            "entities can be scored: take those statements out."
        )
    entities, relations = read.entities, read.relations
    return [(entities[h], relations[r], entities[t]) for h, r, t in read.triples.tolist()]


def _read_tables(
    tables: list[Table], options: Options, *, beside_rdf: bool
) -> list[tuple[str, Statements]]:
    """The tables of triples, and then those of nodes."""
    chosen = [each for each in by_role(options.columns).values() if each is not None]
    is_alone = len(tables) == 1 and not beside_rdf
    sheets = {}
    for table in tables if options.as_facts and not (chosen and is_alone) else ():
        sheet = node_sheet(table)
        is_chosen = sheet and chosen and all(header_key(str(c)) in sheet.keys for c in chosen)
        if sheet and not is_chosen and (is_export(sheet) or not is_alone):
            sheets[id(table)] = sheet
    edges = [table for table in tables if id(table) not in sheets]
    # Names of columns are meant for the tables that have them.
    meant = [id(table) for table in edges if header_with(table, chosen)] or list(map(id, edges))
    unchosen = replace(options, columns=None)
    found = [(t.name, triples_of(t, options if id(t) in meant else unchosen)) for t in edges]
    linked = {name for _, part in found for name in part.entities} if sheets else set()
    for sheet in sheets.values():
        nodes = nodes_of(sheet)
        if linked and linked.isdisjoint(name for name, _ in node_names(sheet)) and not beside_rdf:
            problem = "this reads as a table of nodes, but none of its ids is in an edge."
            if not is_export(sheet):
                cure = "If it lists edges, head its columns head, relation and tail."
                raise sheet.table.error(f"{problem} {cure}")
            warn_about(sheet.table.name, f"{problem} Edges must name their ends by these ids.")
        if is_alone:
            warn_about(sheet.table.name, "this is a table of nodes. Load its edges with it.")
        found.append((sheet.table.name, nodes))
    return found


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
