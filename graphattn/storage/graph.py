"""A knowledge graph as names for JSON and arrays for safetensors, and back. Every id stays."""

from typing import Any

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.truths import Truth, truth_column


def encoded(kg: KnowledgeGraph) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
    """Unless all statements are certain, ``weak`` has a list for each field of ``Truth``, over
    the triples and then the attributes."""
    truths = kg._row_truths
    names = {
        "entities": list(kg.entities),
        "relations": list(kg.relations),
        "properties": list(kg.properties),
        "literals": [[each.text, each.datatype, each.language] for each in kg.literals],
        "prefixes": kg.prefixes,
        "name_properties": kg.name_properties,
        "weak": None if truths is None else [truths[field].tolist() for field in Truth._fields],
    }
    arrays = {
        "graph.triples": kg.triple_array,
        "graph.attributes": kg.attribute_array,
        "graph.false_triples": kg.false_triples,
        "graph.false_attributes": kg.false_attributes,
        "graph.confirmed_triples": kg.confirmed_triples,
        "graph.confirmed_attributes": kg.confirmed_attributes,
    }
    return names, arrays


def decoded(names: dict[str, Any], arrays: dict[str, np.ndarray]) -> KnowledgeGraph:
    return KnowledgeGraph(
        names["entities"],
        names["relations"],
        arrays["graph.triples"],
        properties=names["properties"],
        literals=[
            Literal(text, datatype=datatype, language=language)
            for text, datatype, language in names["literals"]
        ],
        attributes=arrays["graph.attributes"],
        prefixes=names["prefixes"],
        name_properties=names.get("name_properties", ()),
        truths=truth_column(*names["weak"]) if names.get("weak") else None,
        false_triples=arrays.get("graph.false_triples", ()),
        false_attributes=arrays.get("graph.false_attributes", ()),
        confirmed_triples=arrays.get("graph.confirmed_triples", ()),
        confirmed_attributes=arrays.get("graph.confirmed_attributes", ()),
    )
