"""Statements to and from rdflib's graphs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import rdflib

from graphattn.errors import InputError
from graphattn.kg.iris import iri_of, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Collector, Statements


def from_rdflib(graph: rdflib.Graph) -> Statements:
    """The graph's terms, as IRIs and ``_:label``."""
    if not isinstance(graph, rdflib.Graph):
        raise InputError(f"Expected an rdflib Graph or Dataset, but got a {type(graph).__name__}.")
    collector = Collector()
    # A Dataset's triples() leaves out its named graphs.
    rows = graph.quads() if isinstance(graph, rdflib.ConjunctiveGraph) else graph
    for subject, predicate, value, *_ in rows:
        collect(collector, subject, predicate, value)
    statements = collector.finish()
    return replace(statements, prefixes=_own_prefixes(graph, statements))


def collect(collector: Collector, subject: object, predicate: object, value: object) -> None:
    if not isinstance(predicate, rdflib.URIRef):
        raise InputError(f"A predicate must be an IRI, but one is {predicate!r}.")
    if isinstance(value, rdflib.Literal):
        literal = Literal(str(value), str(value.datatype or ""), value.language or "")
        collector.add(_node(subject), str(predicate), literal)
    else:
        collector.add(_node(subject), str(predicate), _node(value))


def to_rdflib(graph: Statements) -> rdflib.Graph:
    out = rdflib.Graph(bind_namespaces="none")
    with silenced():
        for prefix, namespace in graph.prefixes.items():
            out.bind(prefix, namespace)
        entities = [
            rdflib.BNode() if is_blank(name) else rdflib.URIRef(iri_of(name))
            for name in graph.entities
        ]
        for names, objects, rows in (
            (graph.relations, entities, graph.triples),
            (graph.properties, list(map(_valued_literal, graph.literals)), graph.attributes),
        ):
            predicates = [rdflib.URIRef(iri_of(name)) for name in names]
            out.addN((entities[s], predicates[p], objects[o], out) for s, p, o in rows.tolist())
    return out


def exact_literal(text: str, datatype: str | None, language: str | None = None) -> rdflib.Literal:
    """A literal with this very text, and no Python value.

    rdflib's switch against normalising is process-wide, and spares no ``xsd:token`` anyway.
    """
    literal = rdflib.Literal(text, lang=None if datatype else language)
    if datatype:
        literal._datatype, literal._value = rdflib.URIRef(datatype), None
    return literal


@contextmanager
def silenced() -> Iterator[None]:
    """Stops rdflib's complaints about odd IRIs and ill-typed literals, which are kept anyway."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logger = logging.getLogger("rdflib.term")
    logger.addFilter(drop)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"rdflib\.")
            yield
    finally:
        logger.removeFilter(drop)


def _valued_literal(literal: Literal) -> rdflib.Literal:
    text, datatype, language = literal
    valued = rdflib.Literal(text, language or None, datatype or None, normalize=False)
    return valued if str(valued) == text else exact_literal(text, datatype)


def _node(term: object) -> str:
    if isinstance(term, rdflib.URIRef):
        return str(term)
    if isinstance(term, rdflib.BNode):
        return f"_:{term}"
    raise InputError(f"Expected an IRI or a blank node, but found {term!r}.")


def _own_prefixes(graph: rdflib.Graph, terms: Statements) -> dict[str, str]:
    """Without the 29 that rdflib binds unasked, unless the graph's terms use them."""
    unasked = set(rdflib.Graph().namespaces())
    used = "\n".join([*terms.entities, *terms.relations, *terms.properties])
    return {
        prefix: str(namespace)
        for prefix, namespace in graph.namespaces()
        if (prefix, namespace) not in unasked or str(namespace) in used
    }
