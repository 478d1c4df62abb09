"""JSON-LD: one object a subject, with full IRIs."""

import json
from collections import defaultdict
from collections.abc import Iterator

from graphattn.kg.iris import iri_of, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements
from graphattn.kg.write.rows import declarable, grouped


def json_ld(graph: Statements) -> Iterator[str]:
    nodes = [name if is_blank(name) else iri_of(name) for name in graph.entities]
    predicates = [iri_of(name) for name in (*graph.relations, *graph.properties)]
    objects = [*({"@id": node} for node in nodes), *map(_value, graph.literals)]

    # A prefix called "urn" or "mailto" would be expanded inside the IRIs that begin with it.
    datatypes = {literal.datatype for literal in graph.literals}
    iris = (*nodes, *predicates, *datatypes, *graph.prefixes.values())
    schemes = {iri.partition(":")[0] for iri in iris}
    context = {
        prefix: namespace
        for prefix, namespace in declarable(graph.prefixes).items()
        if prefix and prefix not in schemes
    }

    yield f'{{\n"@context": {json.dumps(context, indent=2)},\n"@graph": ['
    separator = "\n"
    for subject, rows in grouped(graph):
        members = defaultdict(list)
        for _, p, o in rows:
            members[predicates[p]].append(objects[o])
        yield separator + json.dumps({"@id": nodes[subject], **members}, ensure_ascii=False)
        separator = ",\n"
    yield "\n]}\n"


def _value(literal: Literal) -> dict[str, str]:
    if literal.language:
        return {"@value": literal.text, "@language": literal.language}
    if literal.datatype:
        return {"@value": literal.text, "@type": literal.datatype}
    return {"@value": literal.text}
