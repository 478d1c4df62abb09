"""What a graph holds, in counts."""

from dataclasses import dataclass

import numpy as np

from graphattn.kg.graph import KnowledgeGraph
from graphattn.kg.iris import is_blank


@dataclass(frozen=True)
class Summary:
    """The lists hold (id, count), the most frequent first."""

    totals: dict[str, int]
    by_relation: list[tuple[int, int]]
    by_property: list[tuple[int, int]]
    by_class: list[tuple[int, int]]


def summarize(kg: KnowledgeGraph) -> Summary:
    triples, attributes = kg.triple_array, kg.attribute_array
    by_class = _counts(triples[triples[:, 1] == kg.type_relation, 2])
    totals = {
        "entities": len(kg.entities),
        "relations": len(kg.relations),
        "triples": len(triples),
        "attributes": len(attributes),
        "properties": len(kg.properties),
        "classes": len(by_class),
        "blank_nodes": sum(map(is_blank, kg.entities)),
    }
    return Summary(totals, _counts(triples[:, 1]), _counts(attributes[:, 1]), by_class)


def _counts(ids: np.ndarray) -> list[tuple[int, int]]:
    counts = np.bincount(ids)
    order = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    return list(zip(order.tolist(), counts[order].tolist(), strict=True))
