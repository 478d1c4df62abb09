"""RDF/XML: one description a subject. What it cannot express is refused, never dropped."""

import re
import string
from collections.abc import Iterator
from itertools import count
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from graphattn.errors import InputError
from graphattn.kg.iris import TEXT_NAMESPACE, iri_of, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements
from graphattn.kg.vocabulary import RDF
from graphattn.kg.write.rows import declarable, grouped

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TAG_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SYNTAX_NAMES = {
    RDF + name
    for name in (
        *("RDF", "ID", "about", "parseType", "resource", "nodeID", "datatype", "Description"),
        *("li", "bagID", "aboutEach", "aboutEachPrefix"),
    )
}


def rdf_xml(graph: Statements) -> Iterator[str]:
    prefix_of = {
        namespace: prefix
        for prefix, namespace in declarable(graph.prefixes).items()
        if prefix != "rdf" and not prefix.lower().startswith("xml") and _can_declare(namespace)
    } | {RDF: "rdf"}
    tags = [_tag(name, prefix_of) for name in (*graph.relations, *graph.properties)]
    objects = [f" {_reference(name, 'resource')}>" for name in graph.entities]
    objects += map(_content, graph.literals)

    declarations = "".join(
        f"\n    xmlns{':' if prefix else ''}{prefix}={quoteattr(namespace)}"
        for namespace, prefix in prefix_of.items()
    )
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<rdf:RDF{declarations}>\n'
    for subject, rows in grouped(graph):
        yield f"  <rdf:Description {_reference(graph.entities[subject], 'about')}>\n"
        yield "".join(f"    <{tags[p]}{objects[o]}</{tags[p]}>\n" for _, p, o in rows)
        yield "  </rdf:Description>\n"
    yield "</rdf:RDF>\n"


def _can_declare(namespace: str) -> bool:
    reserved = ("http://www.w3.org/XML/1998/namespace", "http://www.w3.org/2000/xmlns/")
    return namespace not in reserved and not re.search(r"[\s\x00-\x1f]", namespace)


def _tag(name: str, prefix_of: dict[str, str]) -> str:
    """A predicate as an element's name, which must begin with a letter. Adds to ``prefix_of``."""
    iri = iri_of(name)
    namespace, local = _split(iri)
    if not local and iri.startswith(TEXT_NAMESPACE):
        namespace, local = iri + "/", "p"
    if not local or iri in _SYNTAX_NAMES or not _can_declare(namespace):
        raise _unwritable(f"the predicate {name!r}, which makes no XML name")
    if namespace not in prefix_of:
        taken = set(prefix_of.values())
        prefix_of[namespace] = next(p for i in count(len(taken)) if (p := f"ns{i}") not in taken)
    return f"{prefix_of[namespace]}:{local}".removeprefix(":")


def _split(iri: str) -> tuple[str, str]:
    start = len(iri)
    while start and (iri[start - 1] in _TAG_CHARACTERS or _is_tag_letter(iri[start - 1])):
        start -= 1
    start += 2 * iri[:start].endswith("%")
    local = iri[start:].lstrip(string.digits + ".-")
    return iri.removesuffix(local), local


def _is_tag_letter(character: str) -> bool:
    """XML 1.0 has its own, older list of the letters that a name may hold."""
    try:
        expat.ParserCreate().Parse(f"<{character}/>", True)
    except expat.ExpatError:
        return False
    return character.isalpha()


def _reference(name: str, attribute: str) -> str:
    if is_blank(name):
        return f'rdf:nodeID="{name[2:]}"'
    return f"rdf:{attribute}={quoteattr(_checked(iri_of(name)))}"


def _content(literal: Literal) -> str:
    text = escape(_checked(literal.text), {"\r": "&#13;"})
    if literal.language:
        return f' xml:lang="{literal.language}">{text}'
    if literal.datatype:
        return f" rdf:datatype={quoteattr(_checked(literal.datatype))}>{text}"
    return f">{text}"


def _checked(text: str) -> str:
    if found := _NOT_XML.search(text):
        raise _unwritable(f"the character {found[0]!r} in {text[:60]!r}")
    return text


def _unwritable(what: str) -> InputError:
    return InputError(f"RDF/XML cannot hold {what}. Save as Turtle (.ttl) or N-Triples (.nt).")
