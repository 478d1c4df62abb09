"""The graphs that a classifier reads, derived from the one that it is given.

A *row* is the place of a statement among a graph's triples and then its attributes.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import ids_among
from graphattn.kg.statements import KINDS


def truths(kg: KnowledgeGraph) -> np.ndarray:
    """The probability of each row."""
    return np.append(kg.triple_truth_array, kg.attribute_truth_array)


def without(kg: KnowledgeGraph, rows: ArrayLike) -> KnowledgeGraph:
    """The graph less these rows. Every id stays."""
    kept = np.ones(len(kg.triple_array) + len(kg.attribute_array), bool)
    kept[np.asarray(rows, np.int64)] = False
    return kg if kept.all() else _renumbered(kg, kept)


def for_training(kg: KnowledgeGraph, min_truth: float) -> KnowledgeGraph:
    """The statements from ``min_truth`` up. Predicates and values that only the others have go too,
    since their number decides the network's first weights."""
    likely = kg.likely(min_truth)
    if likely is kg and not len(kg.false_triples) + len(kg.false_attributes):
        return kg
    used = likely.triple_array[:, 1], *likely.attribute_array.T[1:]
    names = {
        kind: [getattr(kg, kind)[place] for place in np.unique(ids).tolist()]
        for kind, ids in zip(("relations", "properties", "literals"), used, strict=True)
    }
    return _renumbered(kg, truths(kg) >= min_truth, **names)


def with_ids_of(old: KnowledgeGraph, kg: KnowledgeGraph, min_truth: float) -> KnowledgeGraph:
    """``kg`` with the ids of ``old``, and only its predicates. New entities and values follow."""
    if not ({*old.relations} & {*kg.relations} or {*old.properties} & {*kg.properties}):
        raise InputError(
            "The graph has none of the predicates that the classifier learned from, such as "
            f"{[*old.relations, *old.properties][:3]}. Spell them as the training graph does."
        )
    return _renumbered(
        kg,
        truths(kg) >= min_truth,
        entities=list(dict.fromkeys([*old.entities, *kg.entities])),
        relations=old.relations,
        properties=old.properties,
        literals=list(dict.fromkeys([*old.literals, *kg.literals])),
        prefixes=old.prefixes | kg.prefixes,
    )


def _renumbered(kg: KnowledgeGraph, kept: np.ndarray, **names: Any) -> KnowledgeGraph:
    """The ``kept`` rows that can be spelled once ``names`` take the place of the graph's own."""
    names = {kind: getattr(kg, kind) for kind in (*KINDS, "prefixes", "name_properties")} | names
    entity, relation, attribute, literal = (ids_among(getattr(kg, k), names[k]) for k in KINDS)
    (h, r, t), (s, p, v) = kg.triple_array.T, kg.attribute_array.T
    rows = np.hstack([[entity[h], relation[r], entity[t]], [entity[s], attribute[p], literal[v]]]).T
    kept, truth = kept & (rows >= 0).all(axis=1), truths(kg)
    triples, attributes = np.split(rows[kept], [kept[: len(h)].sum()])
    column = truth[kept] if (truth < 1).any() else None
    return KnowledgeGraph(**names, triples=triples, attributes=attributes, truths=column)
