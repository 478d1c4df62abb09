"""A graph with more statements, in which every id stays."""

import os
import warnings
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from graphattn.files.frame import is_frame
from graphattn.kg import KnowledgeGraph
from graphattn.kg import rows as id_rows
from graphattn.kg.iris import is_blank, new_blanks
from graphattn.kg.names import Names
from graphattn.kg.statements import numbering
from graphattn.kg.truths import or_certain


def grown(kg: KnowledgeGraph, triples: Any, derived: Names) -> KnowledgeGraph:
    """``triples`` are rows, a data frame, a file or a graph. Their names may be spelled in any way
    that ``kg`` knows, or that the ``derived`` relations do. Their blank nodes are new ones."""
    more = _as_graph(triples)
    blanks = [*filter(is_blank, more.entities)]
    renamed = new_blanks(blanks, set(filter(is_blank, kg.entities))) if blanks else {}
    entities, entity = _joined(kg.entities, [renamed.get(name, name) for name in more.entities])
    spelled = [derived[derived.index(name)] if name in derived else name for name in more.relations]
    relations, relation = _joined(kg.relations, spelled)
    properties, property_ = _joined(kg.properties, more.properties)
    literals = numbering()
    ids = [literals[each] for each in (*kg.literals, *more.literals)] if more.literals else []
    literal = np.array(ids[len(kg.literals) :], int)

    def links(name: str) -> np.ndarray:
        return _stacked(getattr(kg, name), getattr(more, name), entity, relation, entity)

    def values(name: str) -> np.ndarray:
        return _stacked(getattr(kg, name), getattr(more, name), entity, property_, literal)

    added, false = links("triple_array"), links("false_triples")
    stated = id_rows.sorted_unique(
        added[len(kg.triple_array) :][more.triple_truth_array == 1],
        (len(entities), len(relations), len(entities)),
    )
    rejected = false[len(kg.false_triples) :]
    _warn_of_unknown(kg.entities, {entities[i] for i in rejected[:, ::2].ravel()})
    _warn_of_unknown(derived, {relations[i] for i in rejected[:, 1]} - {"owl:sameAs"})
    return KnowledgeGraph(
        entities,
        relations,
        added,
        properties=properties,
        literals=literals or kg.literals,
        attributes=values("attribute_array"),
        prefixes=more.prefixes | kg.prefixes,
        graphs=kg.graphs,
        truths=_truths(kg, more),
        false_triples=false[id_rows.find(false, stated) < 0],
        false_attributes=values("false_attributes"),
        name_properties=dict.fromkeys([*kg.name_properties, *more.name_properties]),
        confirmed_triples=links("confirmed_triples"),
        confirmed_attributes=values("confirmed_attributes"),
    )


def _as_graph(triples: Any) -> KnowledgeGraph:
    if isinstance(triples, KnowledgeGraph):
        return triples
    if isinstance(triples, str | os.PathLike) or is_frame(triples):
        return KnowledgeGraph.load(triples)
    rows = list(triples) if isinstance(triples, Iterable) else triples
    if not (
        rows
        and isinstance(rows, list)
        and all(isinstance(row, tuple | list) and len(row) == 4 for row in rows)
    ):
        return KnowledgeGraph.from_triples(rows)
    named = KnowledgeGraph.from_triples(row[:3] for row in rows)
    names = named.entities, named.relations, named.entities
    ids = np.array(
        [[each.index(str(name)) for each, name in zip(names, row, strict=False)] for row in rows]
    )
    truths = [row[3] for row in rows]
    confirmed = ids if set(truths) <= {0, 1} else ()
    return KnowledgeGraph(*names[:2], ids, truths=truths, confirmed_triples=confirmed)


def _warn_of_unknown(known: Names, rejected: set[str]) -> None:
    """Rejecting a triple about something new changes nothing, so the name is likely a slip."""
    for name in sorted(name for name in rejected if known.exact(name) is None):
        message = f"A rejected triple names {name!r}, which is not in the graph."
        warnings.warn(message + known.suggest(name), stacklevel=4)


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
