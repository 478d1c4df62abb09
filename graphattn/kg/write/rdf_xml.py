"""RDF/XML: one description a subject. What it cannot express is refused, never dropped."""

import re
import string
from collections.abc import Iterator
from itertools import count, groupby
from operator import itemgetter
from xml.parsers import expat
from xml.sax.saxutils import escape, quoteattr

from graphattn.errors import InputError
from graphattn.kg.iris import TEXT_NAMESPACE, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements
from graphattn.kg.vocabulary import RDF

_NOT_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
_TAG_CHARACTERS = string.ascii_letters + string.digits + "_.-"
_SYNTAX_NAMES = re.compile(
    rf"{RDF}(RDF|ID|about(Each(Prefix)?)?|parseType|resource|nodeID|datatype|Description|li|bagID)"
)


def rdf_xml(graph: Statements) -> Iterator[str]:
    prefix_of = {
        namespace: prefix
        for prefix, namespace in graph.prefixes.items()
        if prefix != "rdf" and not prefix.lower().startswith("xml") and _can_declare(namespace)
    } | {RDF: "rdf"}
    tags = {iri: _tag(iri, prefix_of) for iri in graph.predicates}
    declarations = "".join(
        f"\n    xmlns{':' if prefix else ''}{prefix}={quoteattr(namespace)}"
        for namespace, prefix in prefix_of.items()
    )
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n<rdf:RDF{declarations}>\n'
    for subject, rows in groupby(graph, itemgetter(0)):
        yield f"  <rdf:Description {_reference(subject, 'about')}>\n"
        yield "".join(f"    <{tags[p]}{_content(o)}</{tags[p]}>\n" for _, p, o in rows)
        yield "  </rdf:Description>\n"
    yield "</rdf:RDF>\n"


def _can_declare(namespace: str) -> bool:
    reserved = ("http://www.w3.org/XML/1998/namespace", "http://www.w3.org/2000/xmlns/")
    return namespace not in reserved and not re.search(r"[\s\x00-\x1f]", namespace)


def _tag(iri: str, prefix_of: dict[str, str]) -> str:
    """A predicate as an element's name, which must begin with a letter. Adds to ``prefix_of``."""
    namespace, local = _split(iri)
    if not local and iri.startswith(TEXT_NAMESPACE):
        namespace, local = iri + "/", "p"
    if not local or _SYNTAX_NAMES.fullmatch(iri) or not _can_declare(namespace):
        raise _unwritable(f"the predicate {iri!r}, which makes no XML name")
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
    return f"rdf:{attribute}={quoteattr(_checked(name))}"


def _content(term: str | Literal) -> str:
    if isinstance(term, str):
        return f" {_reference(term, 'resource')}>"
    text = escape(_checked(term.text), {"\r": "&#13;"})
    if term.language:
        return f' xml:lang="{term.language}">{text}'
    if term.datatype:
        return f" rdf:datatype={quoteattr(_checked(term.datatype))}>{text}"
    return f">{text}"


def _checked(text: str) -> str:
    if found := _NOT_XML.search(text):
        raise _unwritable(f"the character {found[0]!r} in {text[:60]!r}")
    return text


def _unwritable(what: str) -> InputError:
    return InputError(f"RDF/XML cannot hold {what}. Save as Turtle (.ttl) or N-Triples (.nt).")
