"""Statements that are only probable. RDF describes each as an ``rdf:Statement``."""

from collections import defaultdict
from dataclasses import replace
from itertools import filterfalse
from typing import Any

from graphattn.errors import InputError
from graphattn.kg.iris import blank_labels, new_blanks
from graphattn.kg.literals import Literal
from graphattn.kg.statements import Collector, Statements, collected
from graphattn.kg.truths import Truth
from graphattn.kg.vocabulary import RDF, RDF_TYPE

# The columns of a table. As RDF they are <urn:graphattn:probability> and so on.
PROBABILITY = "probability"
PROBABILITY_WORDS = (PROBABILITY, "confidence", "prob", "proba", "conf", "certainty")
NOTES = ("approximate", "derivation", "prior")  # The fields of a `Truth` that are saved with it.
_ROLES = tuple(RDF + role for role in ("subject", "predicate", "object"))


def truth_of(
    probability: str, approximate: str = "", derivation: str = "", prior: str = ""
) -> Truth:
    """From cells or literals. Raises a ``ValueError`` unless the probabilities are from 0 to 1."""
    checksum = int(derivation) if derivation.isdecimal() and len(derivation) < 19 else 0
    texts = probability, prior if checksum and prior else "0"
    value, before = (
        float(text.replace(",", ".").removesuffix("%")) / (100 if "%" in text else 1)
        for text in texts
    )
    if not (0 <= value <= 1 and 0 <= before <= 1):
        raise ValueError(value)
    return Truth(value, approximate.lower() in ("true", "1"), False, checksum, before)


def described(graph: Statements) -> Statements:
    """For RDF: without the weak statements that are not ``stated``, and with all described."""
    if graph.truths is None:
        return graph
    rows = [row for row, truth in graph.with_truths() if truth.stated or not truth.is_weak]
    weak = [(row, truth) for row, truth in graph.with_truths() if truth.is_weak]
    nodes = new_blanks(map(str, range(len(weak))), set(blank_labels(graph))).values()
    for node, ((head, relation, tail), truth) in zip(nodes, weak, strict=True):
        is_type = relation == "a" and isinstance(tail, str)  # As `as_terms` reads it.
        said: list[tuple[str, Any]] = [(RDF_TYPE, RDF + "Statement")]
        said += zip(_ROLES, (head, RDF_TYPE if is_type else relation, tail), strict=True)
        said += [(PROBABILITY, Literal.of(truth.probability))]
        said += [(name, Literal.of(note)) for name in NOTES if (note := getattr(truth, name))]
        rows += [(node, predicate, value) for predicate, value in said]
    return replace(collected(rows, graph.prefixes), graphs=graph.graphs)


def undescribed(graph: Statements) -> Statements:
    """The inverse of ``described``. A node about which more is said stays as it is."""
    if PROBABILITY not in graph.properties or _ROLES[0] not in graph.relations:
        return graph
    nodes = {head for head, predicate, _ in graph if predicate == PROBABILITY}
    about: dict[str, list[tuple[str, Any]]] = defaultdict(list)
    for head, predicate, tail in graph:
        if head in nodes:
            about[head].append((predicate, tail))
    weak = []
    for node, pairs in about.items():
        said = dict(pairs)
        is_plain = said.keys() - {RDF_TYPE, *NOTES} == {*_ROLES, PROBABILITY}
        if not is_plain or len(said) < len(pairs) or Literal in (type(said[r]) for r in _ROLES[:2]):
            nodes.remove(node)
            continue
        head, relation, tail = (said[role] for role in _ROLES)
        texts = (getattr(said.get(name), "text", "") for name in (PROBABILITY, *NOTES))
        try:
            weak.append(((head, relation, tail), truth_of(*texts)))
        except ValueError:
            raise InputError(
                f"the probability of {head} {relation} {tail} must be a number from 0 to 1."
            ) from None
    collector, stated = Collector(), dict.fromkeys(row for row in graph if row[0] not in nodes)
    # A plain triple beside a description is that weak statement. A rejection overrules it instead.
    possible = {row for row, truth in weak if truth.probability}
    for row in filterfalse(possible.__contains__, stated):
        collector.add(*row)
    for row, truth in weak:
        collector.add(*row, truth._replace(stated=row in stated))
    return replace(collector.finish(graph.prefixes), graphs=graph.graphs)
