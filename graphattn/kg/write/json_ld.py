"""JSON-LD: one object for each subject of each graph, with full IRIs."""

import json
from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from typing import Any

from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements


def json_ld(graph: Statements) -> Iterator[str]:
    # A prefix called "urn" or "mailto" would be expanded inside the IRIs that begin with it.
    iris = [*graph.entities, *graph.predicates, *graph.graphs, *graph.prefixes.values()]
    schemes = {iri.partition(":")[0] for iri in iris + [each.datatype for each in graph.literals]}
    context = {name: iri for name, iri in graph.prefixes.items() if name and name not in schemes}

    yield f'{{\n"@context": {json.dumps(context, indent=2)},\n"@graph": ['
    separator = "\n"
    for name, rows in graph.by_graph().items():
        for subject, about in groupby(rows, itemgetter(0)):
            node: dict[str, Any] = {"@id": subject}
            for _, p, o in about:
                node.setdefault(p, []).append(_value(o))
            node = {"@id": name, "@graph": [node]} if name else node
            yield separator + json.dumps(node, ensure_ascii=False)
            separator = ",\n"
    yield "\n]}\n"


def _value(term: str | Literal) -> dict[str, str]:
    if isinstance(term, str):
        return {"@id": term}
    tags = {"@type": term.datatype, "@language": term.language}
    return {"@value": term.text} | {key: tag for key, tag in tags.items() if tag}
