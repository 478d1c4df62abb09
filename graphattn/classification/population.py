"""Which entities to label by default: those of the classes that the labelled ones are in.

The graphs here hold only the statements that count, so the schema is read from all of them.
"""

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.schema import Schema


def types_of_labelled(kg: KnowledgeGraph, classes: np.ndarray) -> np.ndarray:
    """Their classes and the subclasses of those. Empty if one of them has no class.

    A class that only the entities with one label are in is that label, and does not count.
    """
    schema = Schema(kg, min_truth=0)
    instances, types = schema.types.T
    distinct = np.unique(np.stack([types, classes[instances]]), axis=1)
    each, counts = np.unique(distinct[0], return_counts=True)
    of_unlabelled = schema.above(types[classes[instances] < 0])
    counted = np.isin(types, each[counts > 1]) | np.isin(types, of_unlabelled)
    counted &= classes[instances] >= 0
    if not np.isin(np.flatnonzero(classes >= 0), instances[counted]).all():
        return np.empty(0, np.int64)
    return schema.below(types[counted])


def unlabelled(kg: KnowledgeGraph, classes: np.ndarray, types: np.ndarray) -> np.ndarray:
    """The unlabelled instances of ``types``, or all if that is empty, but for blank nodes."""
    alike = np.arange(len(kg.entities))
    if len(types):
        schema = Schema(kg, min_truth=0)
        instances, own = schema.types.T
        alike = instances[np.isin(own, schema.below(types))]
    alike = np.setdiff1d(alike, np.flatnonzero(classes >= 0))
    return alike[[not kg.entities[entity].startswith("_:") for entity in alike.tolist()]]
