"""SHACL shapes, which pySHACL checks."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import rdflib
from rdflib.namespace import RDF, SH
from rdflib.plugins.sparql.algebra import traverse
from rdflib.plugins.sparql.parser import parseQuery

from graphattn.errors import InputError, require_extra
from graphattn.kg import KnowledgeGraph
from graphattn.kg.convert.with_rdflib import rdflib_term, silenced
from graphattn.kg.iris import as_terms, is_blank
from graphattn.kg.statements import Statement

_SEVERITIES = {SH.Warning: 0.5, SH.Info: 0.2}
_TARGETS = SH.targetClass, SH.targetNode, SH.targetSubjectsOf, SH.targetObjectsOf


class Breach(NamedTuple):
    """One of ``statements`` is wrong. Where something is missing, there is one with no tail."""

    statements: list[Statement]
    probability: float
    reason: str


def has_shapes(kg: KnowledgeGraph) -> bool:
    """A shape that is a class too needs no target."""
    names = [*kg.relations, *kg.properties]
    has_target = any(str(each) in names for each in (*_TARGETS, SH.property))
    return has_target or kg.entities.exact(str(SH.NodeShape)) is not None


def breaches(kg: KnowledgeGraph, shapes: KnowledgeGraph) -> Iterator[Breach]:
    """No inference, ``owl:imports``, SHACL rule or JavaScript is followed."""
    if not has_shapes(shapes):
        raise InputError("The shapes have no target, such as sh:targetClass. Pass a file of SHACL.")
    validate = require_extra("pyshacl", "shacl").validate
    with silenced():
        data, names = _as_graph(kg)
        try:
            report = validate(data, shacl_graph=_as_graph(shapes)[0], inplace=True)[1]
        except Exception as error:  # A bad pattern or query raises its own library's error.
            report = error
    if isinstance(report, Exception):
        raise InputError(f"The shapes cannot be checked. Mend this: {report}")
    for result in report.objects(report.value(None, RDF.type, SH.ValidationReport), SH.result):
        focus, path, value = (
            report.value(result, n) for n in (SH.focusNode, SH.resultPath, SH.value)
        )
        if inverse := path and report.value(path, SH.inversePath):
            rows = [*data.triples((value, inverse, focus))]
        else:
            rows = [*data.triples((focus, path, value))] if path else []
        if report.value(result, SH.sourceConstraintComponent) == SH.MinCountConstraintComponent:
            rows = []
        predicate = inverse or path if isinstance(inverse or path, rdflib.URIRef) else ""
        lacking = str(names.get(focus, focus)), str(names.get(predicate, predicate)), ""
        message = min(map(str, report.objects(result, SH.resultMessage)), default="")
        yield Breach(
            [(names[s], names[p], names[o]) for s, p, o in rows] or [lacking],
            _SEVERITIES.get(report.value(result, SH.resultSeverity), 1.0),
            f"It breaks a shape. {message}",
        )


class _Offline(rdflib.Graph):
    """A shape's query comes here as it will run, with its prefixes and path filled in."""

    def query(self, query_object: Any, *args: Any, **kwargs: Any) -> Any:
        def refuse(node: object) -> None:
            if getattr(node, "name", None) in ("ServiceGraphPattern", "DatasetClause"):
                raise InputError("a query has SERVICE or FROM, which would reach the network.")

        traverse(parseQuery(query_object), refuse)
        return super().query(query_object, *args, **kwargs)


def _as_graph(kg: KnowledgeGraph) -> tuple[rdflib.Graph, dict[Any, Any]]:
    """With the name that each of its terms has in ``kg``."""
    graph, names, statements = _Offline(), dict[Any, Any](), kg._statements()
    for prefix, namespace in kg.prefixes.items():
        graph.bind(prefix, namespace)
    for (row, truth), terms in zip(statements.with_truths(), as_terms(statements), strict=True):
        if truth.probability:
            nodes = [
                rdflib.BNode(t[2:]) if isinstance(t, str) and is_blank(t) else rdflib_term(t)
                for t in terms
            ]
            graph.add(tuple(nodes))  # type: ignore[arg-type]
            names.update(zip(nodes, row, strict=True))
    return graph, names
