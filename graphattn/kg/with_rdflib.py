"""Statements from rdflib's graphs."""

from collections import defaultdict

import rdflib

from graphattn.kg.literals import Literal
from graphattn.kg.statements import BlankNodes, Collector, Statements


def statements_of(graph: rdflib.Graph, blank_nodes: BlankNodes) -> Statements:
    blank_names: defaultdict[object, str] = defaultdict(blank_nodes.new)

    def name(term: object) -> str:
        return blank_names[term] if isinstance(term, rdflib.BNode) else str(term)

    collector = Collector()
    rows = graph.quads() if isinstance(graph, rdflib.ConjunctiveGraph) else graph
    for head, predicate, tail, *_ in rows:
        if isinstance(tail, rdflib.Literal):
            value = Literal(str(tail), str(tail.datatype or ""), tail.language or "")
            collector.add(name(head), name(predicate), value)
        else:
            collector.add(name(head), name(predicate), name(tail))
    return collector.finish({prefix: str(iri) for prefix, iri in graph.namespaces()})
