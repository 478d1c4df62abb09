"""N-Triples and Turtle, which N-Quads, TriG and N3 include.

rdflib's writer is not used: it rounds doubles, and refuses IRIs that its parser accepts.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache

from graphattn.kg.iris import TEXT_NAMESPACE, iri_of, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE
from graphattn.kg.write.rows import by_subject, declarable

_IRI_ESCAPES = {code: f"\\u{code:04X}" for code in [*range(0x21), *b'<>"{}|^`\\']}
_TEXT_ESCAPES = {code: f"\\u{code:04X}" for code in [*range(0x20), 0x7F]} | str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
)
_NEEDS_ESCAPE = re.compile(r'[\x00-\x20<>"{}|^`\\]')
_LOCAL = re.compile(r"(.*[/#:])([A-Za-z0-9_][A-Za-z0-9_-]*)", re.DOTALL)


def n_triples(graph: Statements) -> Iterator[str]:
    subjects, predicates, objects = _terms(graph, _bracketed)
    for rows in by_subject(graph):
        yield "".join([f"{subjects[s]} {predicates[p]} {objects[o]} .\n" for s, p, o in rows])


def turtle(graph: Statements) -> Iterator[str]:
    own = declarable(graph.prefixes)
    usual = {name: COMMON_PREFIXES[name] for name in ("rdf", "rdfs", "owl", "xsd")}
    offered = own | {
        prefix: namespace
        for prefix, namespace in (usual | {"name": TEXT_NAMESPACE}).items()
        if prefix not in own and namespace not in own.values()
    }
    prefix_of = {namespace: prefix for prefix, namespace in offered.items()}
    used = set(own)

    def shortened(iri: str) -> str:
        match = _LOCAL.fullmatch(iri)
        if match is None or match[1] not in prefix_of:
            return _bracketed(iri)
        used.add(prefix_of[match[1]])
        return f"{prefix_of[match[1]]}:{match[2]}"

    subjects, predicates, objects = _terms(graph, shortened)
    if RDF_TYPE in graph.relations:
        predicates[graph.relations.index(RDF_TYPE)] = "a"
    yield "".join(f"@prefix {name}: {_bracketed(offered[name])} .\n" for name in sorted(used))

    last_s = last_p = -1
    for rows in by_subject(graph):
        pieces = []
        for s, p, o in rows:
            if s != last_s:
                opening = "\n" if last_s < 0 else " .\n\n"
                pieces.append(f"{opening}{subjects[s]} {predicates[p]} {objects[o]}")
            elif p != last_p:
                pieces.append(f" ;\n    {predicates[p]} {objects[o]}")
            else:
                pieces.append(f" ,\n        {objects[o]}")
            last_s, last_p = s, p
        yield "".join(pieces)
    if last_s >= 0:
        yield " .\n"


def _terms(graph: Statements, spell: Callable[[str], str]) -> tuple[list[str], ...]:
    """The text of each subject, predicate and object, in the numbering of ``by_subject``."""
    spell_datatype = cache(spell)

    def literal(value: Literal) -> str:
        quoted = f'"{value.text.translate(_TEXT_ESCAPES)}"'
        if value.language:
            return f"{quoted}@{value.language}"
        return f"{quoted}^^{spell_datatype(value.datatype)}" if value.datatype else quoted

    subjects = [name if is_blank(name) else spell(iri_of(name)) for name in graph.entities]
    predicates = [spell(iri_of(name)) for name in (*graph.relations, *graph.properties)]
    return subjects, predicates, [*subjects, *map(literal, graph.literals)]


def _bracketed(iri: str) -> str:
    return f"<{iri.translate(_IRI_ESCAPES) if _NEEDS_ESCAPE.search(iri) else iri}>"
