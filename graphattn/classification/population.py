"""Which entities to label by default: those of the classes that the labelled ones are in."""

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.schema import Schema


def types_of_labelled(kg: KnowledgeGraph, classes: np.ndarray) -> np.ndarray:
    """Their classes and the subclasses of those. Empty if one of them has no class.

    A class that only the entities with one label are in is that label, and does not count.
    """
    instances, types = Schema(kg).pairs("rdf:type").T
    distinct = np.unique(np.stack([types, classes[instances]]), axis=1)
    each, counts = np.unique(distinct[0], return_counts=True)
    counted = np.isin(types, each[counts > 1]) | np.isin(types, _above_unlabelled(kg, classes))
    counted &= classes[instances] >= 0
    if not np.isin(np.flatnonzero(classes >= 0), instances[counted]).all():
        return np.empty(0, np.int64)
    return _closure(types[counted], _subclass_pairs(kg))


def unlabelled(kg: KnowledgeGraph, classes: np.ndarray, types: np.ndarray) -> np.ndarray:
    """The unlabelled instances of ``types``, or with none of any. Blank nodes have no name."""
    alike = np.arange(len(kg.entities))
    if len(types):
        instances, own = Schema(kg).pairs("rdf:type").T
        alike = instances[np.isin(own, _closure(types, _subclass_pairs(kg)))]
    alike = np.setdiff1d(alike, np.flatnonzero(classes >= 0))
    return alike[[not kg.entities[entity].startswith("_:") for entity in alike.tolist()]]


def _above_unlabelled(kg: KnowledgeGraph, classes: np.ndarray) -> np.ndarray:
    instances, types = Schema(kg).pairs("rdf:type").T
    return _closure(types[classes[instances] < 0], _subclass_pairs(kg)[:, ::-1])


def _subclass_pairs(kg: KnowledgeGraph) -> np.ndarray:
    schema = Schema(kg)
    same = schema.pairs("owl:equivalentClass")
    return np.concatenate([schema.pairs("rdfs:subClassOf"), same, same[:, ::-1]])


def _closure(found: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """``found``, and the first of each pair whose second is among them."""
    found = np.unique(found)
    while len(more := np.union1d(found, pairs[np.isin(pairs[:, 1], found), 0])) > len(found):
        found = more
    return found
