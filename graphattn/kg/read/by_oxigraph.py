"""Reading RDF with pyoxigraph.

It takes ``"s"^^xsd:string`` for ``"s"`` and lowers the case of language tags, where rdflib keeps
both as written. So a mark is put after those spellings in the text that it gets, which makes them
terms that it leaves alone, and the marks are taken out of the distinct terms that it returns.
"""

import io
import re
from array import array
from collections.abc import Iterable
from dataclasses import replace
from sys import intern
from typing import Any

import numpy as np
import pyoxigraph as ox

from graphattn.errors import InputError
from graphattn.kg.formats import LINE_FORMATS, Format
from graphattn.kg.iris import BASE, is_absolute
from graphattn.kg.literals import Literal
from graphattn.kg.read.terms import split_by_object
from graphattn.kg.source import Source
from graphattn.kg.statements import Statements, numbering
from graphattn.kg.vocabulary import XSD

_MARK = "-x-q7kz0w3v"
_MARKED = re.compile(rf"{_MARK}([0-9a-f]*)z")
_STRING_TYPE = re.compile(r"string(?<=[:#;]string)(?![\w:=-])")
_CASED_TAG = r"([a-z0-9-]*+[A-Z][A-Za-z0-9-]*+)"
_TURTLE_LANGUAGE = re.compile(rf"""@(?<=["']@){_CASED_TAG}""")
_LANGUAGE = {
    Format.RDF_XML: re.compile(rf"""xml:lang\s*=\s*["']{_CASED_TAG}"""),
    Format.JSON_LD: re.compile(rf'"@language"\s*:\s*"{_CASED_TAG}'),
}
_POSITION = re.compile(r"^Parser error (?:at|between) [^:]*: ")


def read_with_oxigraph(source: Source, format: Format, blocks: Iterable[str]) -> Statements:
    """Parse ``blocks``, the checked text of ``source``, keeping one block at a time in memory."""
    quads = ox.parse(
        _Stream(_marked(block, format).encode() for block in blocks),  # type: ignore[arg-type]
        getattr(ox.RdfFormat, format.name),
        base_iri=None if format in LINE_FORMATS else BASE,
        lenient=True,  # Real files have IRIs with spaces in them.
    )
    node_ids, predicate_ids, ids = numbering(), numbering(), array("q")
    try:
        for quad in quads:
            ids.extend(
                (node_ids[quad.subject], predicate_ids[quad.predicate], node_ids[quad.object])
            )
    except SyntaxError as error:
        message = _unmarked(_POSITION.sub("", error.msg))
        line = error.lineno or 0
        # Where a dot is missing, the next line's subject passes for the name of a graph.
        if format in LINE_FORMATS and not _is_whole(source.line(line - 1)):
            line -= 1
        elif message.startswith("Unexpected end"):
            message = "the last statement has no end. Add a dot, unless the file is cut off"
            line -= not source.line(line)
        raise source.error(f"{message[:300].rstrip('.')}.", line) from None

    nodes = [_decode(source, term) for term in node_ids]
    node_ids.clear()
    predicates = [_iri(source, term) for term in predicate_ids]
    statements = split_by_object(nodes, predicates, np.frombuffer(ids, np.int64).reshape(-1, 3))
    if statements is None:
        raise source.error("a literal stands as a subject, which RDF does not allow.")
    for literal in {literal[1:]: literal for literal in statements.literals}.values():
        try:
            literal._checked()
        except InputError as error:
            raise source.error(str(error)) from None
    prefixes = {_unmarked(prefix): _unmarked(iri) for prefix, iri in quads.prefixes.items()}
    return replace(statements, prefixes=prefixes)


class _Stream(io.RawIOBase):
    """A binary file that reads from an iterator."""

    def __init__(self, blocks: Iterable[bytes]) -> None:
        self._blocks = iter(blocks)
        self._block = io.BytesIO()

    def read(self, size: int = -1) -> bytes:
        if data := self._block.read(size):
            return data
        self._block = io.BytesIO(next(self._blocks, b""))
        return self._block.read(size)


def _is_whole(line: str) -> bool:
    try:
        list(ox.parse(line, ox.RdfFormat.N_QUADS, lenient=True))
    except SyntaxError:
        return False
    return True


def _marked(text: str, format: Format) -> str:
    """A language tag's mark carries its spelling, in hexadecimal."""
    language = _LANGUAGE.get(format, _TURTLE_LANGUAGE)
    text = language.sub(lambda tag: f"{tag[0]}{_MARK}{tag[1].encode().hex()}z", text)
    return _STRING_TYPE.sub(f"string{_MARK}z", text)


def _unmarked(text: str) -> str:
    return _MARKED.sub("", text) if _MARK in text else text


def _decode(source: Source, term: Any) -> str | Literal:
    if isinstance(term, ox.BlankNode):
        return "_:" + term.value
    if not isinstance(term, ox.Literal):
        return _iri(source, term)
    text = _unmarked(term.value)
    if language := term.language:
        if term.direction is not None:
            raise source.error(f"{_unmarked(str(term))} has a direction, which is not supported.")
        spelling = _MARKED.search(language)
        return Literal(text, "", bytes.fromhex(spelling[1]).decode() if spelling else language)
    datatype = term.datatype.value
    return Literal(text, "" if datatype == XSD + "string" else intern(_unmarked(datatype)))


def _iri(source: Source, term: Any) -> str:
    if isinstance(term, ox.Triple):
        raise source.error("statements about statements (RDF-star) are not supported.")
    if not isinstance(term, ox.NamedNode) or not is_absolute(term.value):
        raise source.error(f"expected an absolute IRI, but found {_unmarked(str(term))}.")
    return _unmarked(term.value)
