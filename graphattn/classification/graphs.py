"""The graphs that a classifier reads, derived from the one that it is given.

A *row* is the place of a statement among a graph's triples and then its attributes.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph


def truths(kg: KnowledgeGraph) -> np.ndarray:
    """The probability of each row."""
    return np.append(kg.triple_truth_array, kg.attribute_truth_array)


def without(kg: KnowledgeGraph, rows: ArrayLike) -> KnowledgeGraph:
    """The graph less these rows. Every id stays."""
    kept = np.ones(len(kg.triple_array) + len(kg.attribute_array), bool)
    kept[np.asarray(rows, np.int64)] = False
    if kept.all():
        return kg
    return _renumbered(kg, kept, kg.entities, kg.relations, kg.properties, kg.literals, kg.prefixes)


def for_training(kg: KnowledgeGraph, min_truth: float) -> KnowledgeGraph:
    """The statements from ``min_truth`` up. Predicates and values that only the others have go too,
    since their number decides the network's first weights."""
    likely = kg.likely(min_truth)
    if likely is kg and not len(kg.false_triples) + len(kg.false_attributes):
        return kg
    relations, properties, literals = [
        [names[place] for place in np.unique(ids).tolist()]
        for names, ids in (
            (kg.relations, likely.triple_array[:, 1]),
            (kg.properties, likely.attribute_array[:, 1]),
            (kg.literals, likely.attribute_array[:, 2]),
        )
    ]
    kept = truths(kg) >= min_truth
    return _renumbered(kg, kept, kg.entities, relations, properties, literals, kg.prefixes)


def with_ids_of(old: KnowledgeGraph, kg: KnowledgeGraph, min_truth: float) -> KnowledgeGraph:
    """``kg`` with the ids of ``old``, and only its predicates. New entities and values follow."""
    if not ({*old.relations} & {*kg.relations} or {*old.properties} & {*kg.properties}):
        raise InputError(
            "The graph has none of the predicates that the classifier learned from, such as "
            f"{[*old.relations, *old.properties][:3]}. Spell them as the training graph does."
        )
    entities = list(dict.fromkeys([*old.entities, *kg.entities]))
    literals = list(dict.fromkeys([*old.literals, *kg.literals]))
    names = entities, old.relations, old.properties, literals
    return _renumbered(kg, truths(kg) >= min_truth, *names, old.prefixes | kg.prefixes)


def _renumbered(
    kg: KnowledgeGraph,
    kept: np.ndarray,
    entities: Sequence[str],
    relations: Sequence[str],
    properties: Sequence[str],
    literals: Sequence[Any],
    prefixes: dict[str, str],
) -> KnowledgeGraph:
    """The ``kept`` rows that these names can spell, with their ids."""
    truth = truths(kg)
    entity, relation = _places(kg.entities, entities), _places(kg.relations, relations)
    attribute, literal = _places(kg.properties, properties), _places(kg.literals, literals)
    (h, r, t), (s, p, v) = kg.triple_array.T, kg.attribute_array.T
    rows = np.hstack([[entity[h], relation[r], entity[t]], [entity[s], attribute[p], literal[v]]]).T
    kept = kept & (rows >= 0).all(axis=1)
    triples, attributes = np.split(rows[kept], [kept[: len(h)].sum()])
    return KnowledgeGraph(
        entities,
        relations,
        triples,
        properties=properties,
        literals=literals,
        attributes=attributes,
        prefixes=prefixes,
        name_properties=kg.name_properties,
        truths=truth[kept] if (truth < 1).any() else None,
    )


def _places(names: Sequence[Any], among: Iterable[Any]) -> np.ndarray:
    """The place of each name, or -1."""
    if among is names:
        return np.arange(len(names))
    places = {name: place for place, name in enumerate(among)}
    return np.array([places.get(name, -1) for name in names], np.int64)
