"""N-Quads and TriG, which are N-Triples and Turtle where no graph has a name.

rdflib's writer is not used: it rounds doubles, and refuses IRIs that its parser accepts.
"""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter

from graphattn.kg.iris import TEXT_NAMESPACE, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements
from graphattn.kg.vocabulary import COMMON_PREFIXES, RDF_TYPE

_IRI_ESCAPES = {code: f"\\u{code:04X}" for code in [*range(0x21), *b'<>"{}|^`\\']}
_TEXT_ESCAPES = {code: f"\\u{code:04X}" for code in [*range(0x20), 0x7F]} | str.maketrans(
    {"\\": "\\\\", '"': '\\"', "\n": "\\n", "\r": "\\r", "\t": "\\t"}
)
_NEEDS_ESCAPE = re.compile(r'[\x00-\x20<>"{}|^`\\]')
_LOCAL = re.compile(r"(.*[/#:])([A-Za-z0-9_][A-Za-z0-9_-]*)", re.DOTALL)


def n_triples(graph: Statements) -> Iterator[str]:
    text = _spellings(graph, _bracketed)
    for name, rows in graph.by_graph().items():
        end = f" {text[name]} .\n" if name else " .\n"
        yield from (f"{text[s]} {text[p]} {text[o]}{end}" for s, p, o in rows)


def turtle(graph: Statements) -> Iterator[str]:
    own = graph.prefixes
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

    text = _spellings(graph, shortened)
    yield "".join(f"@prefix {name}: {_bracketed(offered[name])} .\n" for name in sorted(used))
    for name, rows in graph.by_graph().items():
        yield name and f"\n{text[name]} {{"
        for subject, about in groupby(rows, itemgetter(0)):
            lists = (
                ("a " if p == RDF_TYPE else f"{text[p]} ")
                + " ,\n        ".join(text[o] for *_, o in same)
                for p, same in groupby(about, itemgetter(1))
            )
            yield f"\n{text[subject]} " + " ;\n    ".join(lists) + " .\n"
        yield name and "}\n"


def _spellings(graph: Statements, spell: Callable[[str], str]) -> dict[str | Literal, str]:
    spell_datatype = cache(spell)

    def spelled(term: str | Literal) -> str:
        if isinstance(term, str):
            return term if is_blank(term) else spell(term)
        quoted = f'"{term.text.translate(_TEXT_ESCAPES)}"'
        if term.language:
            return f"{quoted}@{term.language}"
        return f"{quoted}^^{spell_datatype(term.datatype)}" if term.datatype else quoted

    terms = graph.entities + graph.predicates + [*graph.graphs] + graph.literals
    return {term: spelled(term) for term in terms}


def _bracketed(iri: str) -> str:
    return f"<{iri.translate(_IRI_ESCAPES) if _NEEDS_ESCAPE.search(iri) else iri}>"
