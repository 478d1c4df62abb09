"""Statements to and from networkx."""

import math
import warnings
from collections import Counter, defaultdict
from typing import Any

import networkx as nx

from graphattn.errors import InputError
from graphattn.kg.convert.with_rows import literal_of
from graphattn.kg.literals import NUMERIC_TYPES, Literal, parse_number
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.truths import CERTAIN
from graphattn.kg.view import GraphView
from graphattn.kg.vocabulary import XSD
from graphattn.kg.weak import PROBABILITY, PROBABILITY_WORDS, truth_of

_BOOLEANS = {"true": True, "1": True, "false": False, "0": False}


def to_networkx(graph: GraphView, likely: GraphView) -> nx.MultiDiGraph:
    """``likely`` is ``graph.likely()``: the graph itself if no statement is weak."""
    values: list[dict[str, list[Any]]] = [defaultdict(list) for _ in graph.entities]
    for subject, predicate, literal in likely.attribute_array.tolist():
        values[subject][graph.properties[predicate]].append(_python_value(graph.literals[literal]))

    out = nx.MultiDiGraph(prefixes=dict(graph.prefixes))
    out.add_nodes_from(
        (name, {key: each[0] if len(each) == 1 else each for key, each in found.items()})
        for name, found in zip(graph.entities, values, strict=True)
    )
    truths = graph.triple_truth_array.tolist()
    for (head, predicate, tail), truth in zip(graph.triple_array.tolist(), truths, strict=True):
        name, weight = graph.relations[predicate], {} if likely is graph else {PROBABILITY: truth}
        out.add_edge(graph.entities[head], graph.entities[tail], name, relation=name, **weight)
    return out


def from_networkx(graph: nx.Graph, relation: str) -> Statements:
    if not isinstance(graph, nx.Graph):
        raise InputError(f"Expected a networkx graph, but got a {type(graph).__name__}.")
    for name, count in Counter(map(str, graph)).most_common(1):
        if count > 1:
            raise InputError(f"{count} nodes would be named {name!r}. Relabel them first.")

    collector = Collector(map(str, graph))
    left_out = set()
    for node, values in graph.nodes(data=True):
        for key, value in values.items():
            for item in value if isinstance(value, list | set) else [value]:
                if literal := literal_of(item):
                    collector.add(str(node), str(key), literal)
                elif item is not None:
                    left_out.add(str(key))
    if left_out:
        message = f"The node attributes {sorted(left_out)} are not text or numbers: left out."
        warnings.warn(message, stacklevel=3)
    edges = graph.edges(keys=True, data=True) if graph.is_multigraph() else graph.edges(data=True)
    for head, tail, *key, values in edges:
        default = key[0] if key and isinstance(key[0], str) else "edge"
        name = str(values.get(relation, default))
        word = next(filter(values.__contains__, PROBABILITY_WORDS), None)
        try:
            truth = truth_of(str(values[word])) if word else CERTAIN
        except ValueError:
            raise InputError(
                f"The edge from {head!r} to {tail!r} has the {word} {values[word]!r}, but that "
                "must be a number from 0 to 1. If it is no probability, rename it."
            ) from None
        collector.add(str(head), name, str(tail), truth)
        if not graph.is_directed():
            collector.add(str(tail), name, str(head), truth)
    return collector.finish(dict(graph.graph.get("prefixes", {})))


def _python_value(literal: Literal) -> bool | float | str:
    text, datatype, _ = literal
    if datatype == XSD + "boolean":
        return _BOOLEANS.get(text, text)
    number = parse_number(text) if datatype in NUMERIC_TYPES else math.nan
    if math.isnan(number):
        return text
    is_real = datatype in (XSD + "double", XSD + "float", XSD + "decimal")
    is_whole = math.isfinite(number) and text.strip().lstrip("+-").isdigit()
    return int(text) if is_whole and not is_real else number
