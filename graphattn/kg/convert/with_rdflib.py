"""Statements to and from rdflib's graphs."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from itertools import chain

import rdflib

from graphattn.errors import InputError
from graphattn.kg.iris import as_terms, is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statement, Statements, collected


def from_rdflib(graph: rdflib.Graph) -> Statements:
    """The graph's terms, as IRIs and ``_:label``."""
    if not isinstance(graph, rdflib.Graph):
        raise InputError(f"Expected an rdflib Graph or Dataset, but got a {type(graph).__name__}.")
    graphs = {}
    # A Dataset's triples() leaves out its named graphs.
    is_dataset = isinstance(graph, rdflib.ConjunctiveGraph)
    for part in list(graph.store.contexts()) if is_dataset else [graph]:
        is_named = is_dataset and part.identifier != graph.default_context.identifier  # type: ignore[attr-defined]
        graphs[_node(part.identifier) if is_named else ""] = list(map(statement_of, part))
    terms = collected(chain(*graphs.values()))
    named = graphs if any(graphs) else {}
    return replace(terms, prefixes=_own_prefixes(graph, terms), graphs=named)


def statement_of(triple: tuple[object, object, object]) -> Statement:
    subject, predicate, value = triple
    if not isinstance(predicate, rdflib.URIRef):
        raise InputError(f"A predicate must be an IRI, but one is {predicate!r}.")
    if isinstance(value, rdflib.Literal):
        literal = Literal(str(value), str(value.datatype or ""), value.language or "")
        return _node(subject), str(predicate), literal
    return _node(subject), str(predicate), _node(value)


def to_rdflib(graph: Statements) -> rdflib.Graph:
    out = rdflib.Graph(bind_namespaces="none")
    term = cache(rdflib_term)
    with silenced():
        for prefix, namespace in graph.prefixes.items():
            out.bind(prefix, namespace)
        out.addN((term(s), term(p), term(o), out) for s, p, o in as_terms(graph))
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
    logger = logging.getLogger("rdflib.term")
    logger.addFilter(drop := lambda record: False)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"rdflib\.")
            yield
    finally:
        logger.removeFilter(drop)


def rdflib_term(term: str | Literal) -> rdflib.term.Identifier:
    if isinstance(term, str):
        return rdflib.BNode() if is_blank(term) else rdflib.URIRef(term)
    text, datatype, language = term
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
    used = "\n".join([*terms.entities, *terms.predicates])
    return {
        prefix: str(namespace)
        for prefix, namespace in graph.namespaces()
        if (prefix, namespace) not in unasked or str(namespace) in used
    }
