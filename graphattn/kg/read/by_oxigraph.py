"""Reading RDF with pyoxigraph.

It takes ``"s"^^xsd:string`` for ``"s"`` and lowers the case of language tags, but both are to stay
as written. So a mark is put after those spellings in the text that it gets, which makes them terms
that it leaves alone, and the marks are taken out of the distinct terms that it returns.
"""

import io
import re
from array import array
from collections.abc import Iterable, Iterator
from dataclasses import replace
from sys import intern
from typing import Any

import numpy as np
import pyoxigraph as ox

from graphattn.errors import InputError
from graphattn.files.source import FileError, Source, line_at, warn_about
from graphattn.kg.formats import LINE_FORMATS, Format
from graphattn.kg.iris import is_absolute
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements, numbering, split_by_object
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
    try:
        return _read(source, format, blocks)
    except FileError:
        raise
    except (SyntaxError, InputError) as error:
        message = _message(error)
        line = getattr(error, "lineno", 0) or _line_of(source, format, message)
    # Where a dot is missing, the next line's subject passes for the name of a graph.
    if format in LINE_FORMATS and not _is_whole(source.line(line - 1)):
        line -= 1
    elif message.startswith("Unexpected end"):
        message = "the last statement has no end. Add a dot, unless the file is cut off"
        line -= not source.line(line)
    raise source.error(f"{message[:300].rstrip('.')}.", line)


def unescaped(quoted: str) -> str:
    """The text of a string in Turtle's notation. A ``ValueError`` if it is none."""
    try:
        (quad,) = ox.parse(f"<a:> <a:> {quoted} .", ox.RdfFormat.TURTLE, lenient=True)
    except SyntaxError as error:
        raise ValueError(error.msg) from None
    return quad.object.value


def _parse(source: Source, format: Format, blocks: Iterable[str], dialect: str = "") -> Any:
    return ox.parse(
        _Stream(_marked(block, format).encode() for block in blocks),  # type: ignore[arg-type]
        getattr(ox.RdfFormat, dialect + format.name),
        base_iri=None if format in LINE_FORMATS else source.base or None,
        lenient=True,  # Real files have IRIs with spaces in them.
    )


def _read(source: Source, format: Format, blocks: Iterable[str]) -> Statements:
    quads = _parse(source, format, blocks)
    node_ids, predicate_ids, graph_ids, ids = numbering(), numbering(), numbering(), array("q")
    for quad in _defined(source, quads) if format is Format.JSON_LD else quads:
        s, p, o = node_ids[quad.subject], predicate_ids[quad.predicate], node_ids[quad.object]
        ids.extend((s, p, o, graph_ids[quad.graph_name]))
    nodes = [_decode(term, format) for term in node_ids]
    node_ids.clear()
    predicates = list(map(_iri, predicate_ids))
    names = ["" if term == ox.DefaultGraph() else _decode(term, format) for term in graph_ids]
    rows = np.frombuffer(ids, np.int64).reshape(-1, 4)
    statements = split_by_object(nodes, predicates, rows[:, :3])
    for literal in {literal[1:]: literal for literal in statements.literals}.values():
        literal._checked()
    graphs: dict[Any, list[Any]] = {name: [] for name in names if any(names)}
    for s, p, o, graph in zip(*[iter(ids if graphs else ())] * 4, strict=True):
        graphs[names[graph]].append((nodes[s], predicates[p], nodes[o]))
    prefixes = {_unmarked(prefix): _unmarked(iri) for prefix, iri in quads.prefixes.items()}
    return replace(statements, prefixes=prefixes, graphs=graphs)


def _defined(source: Source, quads: Iterable[Any]) -> Iterator[Any]:
    """Without the keys that JSON-LD's context leaves undefined, which come as relative IRIs."""
    undefined = set()
    for quad in quads:
        if is_absolute(quad.predicate.value):
            yield quad
        else:
            undefined.add(_unmarked(quad.predicate.value))
    if keys := sorted(undefined)[:10]:
        warn_about(source.name, f"the keys {keys} are not in the @context, so they are not read.")


def _line_of(source: Source, format: Format, message: str) -> int:
    """For a fault that comes with no position: how far a parser gets that is fed line by line."""
    lines = io.StringIO(source.text(), newline="\n")
    try:
        for quad in _parse(source, format, lines, "STREAMING_" * (format is Format.JSON_LD)):
            for term in (quad.subject, quad.predicate, quad.object, quad.graph_name):
                if term != ox.DefaultGraph() and isinstance(each := _decode(term, format), Literal):
                    each._checked()
    except (SyntaxError, InputError) as error:
        if _message(error) == message:
            return line_at(lines.getvalue(), lines.tell() - 1)
    return 0


def _message(error: Exception) -> str:
    return _unmarked(_POSITION.sub("", getattr(error, "msg", str(error))))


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


def _decode(term: Any, format: Format) -> str | Literal:
    if isinstance(term, ox.BlankNode):
        return "_:" + term.value
    if not isinstance(term, ox.Literal):
        return _iri(term)
    text = _unmarked(term.value)
    if language := term.language:
        # JSON-LD may give text a direction, which its standard leaves out of the RDF.
        if term.direction is not None and format is not Format.JSON_LD:
            raise InputError(f"{term} has a direction, which is not supported.")
        spelling = _MARKED.search(language)
        return Literal(text, "", bytes.fromhex(spelling[1]).decode() if spelling else language)
    datatype = term.datatype.value
    return Literal(text, "" if datatype == XSD + "string" else intern(_unmarked(datatype)))


def _iri(term: Any) -> str:
    if isinstance(term, ox.Triple):
        raise InputError("statements about statements (RDF-star) are not supported.")
    if not isinstance(term, ox.NamedNode) or not is_absolute(term.value):
        raise InputError(
            f"expected an absolute IRI, as in <http://example.org/a>, but found {term}."
        )
    return _unmarked(term.value)
