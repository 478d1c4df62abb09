"""What a graph calls a term, for people to read beside a name such as ``wd:Q42``."""

from collections.abc import Iterable
from functools import partial

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Labels, Names
from graphattn.kg.vocabulary import RDF_TYPE


def labels_of(kg: KnowledgeGraph, names: Iterable[str]) -> dict[str, str]:
    """A label for each full name that has one."""
    ids = [found for found in map(kg.entities.exact, names) if found is not None]
    return {kg.entities[i]: label for i in ids if (label := kg.entities.label(i))}


def relation_names(kg: KnowledgeGraph, names: list[str]) -> Names:
    """A model's relations, which go on answering to the prefixes and labels of ``kg``."""
    labels = {RDF_TYPE: "a"} | labels_of(kg, names)
    return Names(names, prefixes=kg.prefixes, labels=partial(Labels, list(labels.items())))
