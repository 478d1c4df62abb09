"""What a graph calls a term, for people to read beside a name such as ``wd:Q42``."""

from collections.abc import Iterable

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.kg.vocabulary import LABEL_PROPERTIES, RDF_TYPE


def labels_of(kg: KnowledgeGraph, names: Iterable[str]) -> dict[str, str]:
    """A label for each full name that has one: in English or in no language, if there is such."""
    ids = [found for found in map(kg.entities.exact, names) if found is not None]
    kinds = [i for i, name in enumerate(kg.properties) if name in LABEL_PROPERTIES]
    rows = kg._attributes
    rows = rows[np.isin(rows[:, 0], ids) & np.isin(rows[:, 1], kinds)]
    found = [(kg.entities[entity], kg.literals[value]) for entity, _, value in rows.tolist()]
    found.sort(key=lambda pair: pair[1].language.partition("-")[0].lower() not in ("", "en"))
    return {name: label.text for name, label in reversed(found)}


def relation_names(kg: KnowledgeGraph, names: list[str]) -> Names:
    """A model's relations, which go on answering to the prefixes and labels of ``kg``."""
    labels = {RDF_TYPE: "a"} | labels_of(kg, names)
    return Names(names, prefixes=kg.prefixes, labels=labels.items)
