"""A graph with more statements, in which every id stays."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank, new_blanks
from graphattn.kg.names import Names
from graphattn.kg.statements import numbering
from graphattn.kg.truths import or_certain


def grown(kg: KnowledgeGraph, triples: Any) -> KnowledgeGraph:
    """``triples`` are rows, a data frame, a file or a graph. Their names may be spelled in any way
    that ``kg`` knows, and their blank nodes are new ones."""
    more = triples
    if isinstance(triples, str | os.PathLike):
        more = KnowledgeGraph.load(triples)
    elif not isinstance(triples, KnowledgeGraph):
        more = KnowledgeGraph.from_triples(triples)
    blanks = [*filter(is_blank, more.entities)]
    renamed = new_blanks(blanks, set(filter(is_blank, kg.entities))) if blanks else {}
    entities, entity = _joined(kg.entities, [renamed.get(name, name) for name in more.entities])
    relations, relation = _joined(kg.relations, more.relations)
    properties, property_ = _joined(kg.properties, more.properties)
    literals = numbering()
    ids = [literals[each] for each in (*kg.literals, *more.literals)] if more.literals else []
    literal = np.array(ids[len(kg.literals) :], int)

    def links(name: str) -> np.ndarray:
        return _stacked(getattr(kg, name), getattr(more, name), entity, relation, entity)

    def values(name: str) -> np.ndarray:
        return _stacked(getattr(kg, name), getattr(more, name), entity, property_, literal)

    return KnowledgeGraph(
        entities,
        relations,
        links("triple_array"),
        properties=properties,
        literals=literals or kg.literals,
        attributes=values("attribute_array"),
        prefixes=more.prefixes | kg.prefixes,
        graphs=kg.graphs,
        truths=_truths(kg, more),
        false_triples=links("false_triples"),
        false_attributes=values("false_attributes"),
        name_properties=dict.fromkeys([*kg.name_properties, *more.name_properties]),
        confirmed_triples=links("confirmed_triples"),
    )


def _joined(known: Names, names: Sequence[str]) -> tuple[Sequence[str], np.ndarray]:
    """The known names and then the new ones, and the id of each of ``names`` among them."""
    ids, new = [], numbering()
    for name in names:
        found = known.find(name)
        ids.append(len(known) + new[name] if found is None else found)
    return [*known, *new] if new else known, np.array(ids, int)


def _stacked(own: np.ndarray, more: np.ndarray, *ids: np.ndarray) -> np.ndarray:
    renumbered = np.stack([new[old] for new, old in zip(ids, more.T, strict=True)], 1)
    return np.concatenate([own, renumbered])


def _truths(*graphs: KnowledgeGraph) -> np.ndarray | None:
    """Of all their triples, and then of all their attributes."""
    if all(kg._row_truths is None for kg in graphs):
        return None
    sizes = [(len(kg.triple_array), len(kg.attribute_array)) for kg in graphs]
    parts = [
        np.split(or_certain(kg._row_truths, sum(n)), n[:1])
        for kg, n in zip(graphs, sizes, strict=True)
    ]
    return np.concatenate([part for kind in zip(*parts, strict=True) for part in kind])
