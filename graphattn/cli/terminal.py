"""A graph's terms by short name, with the label that says what ``Q42`` stands for."""

from collections.abc import Iterable

from graphattn import render
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names


def captions(kg: KnowledgeGraph, names: Names, terms: Iterable[str]) -> list[str]:
    """For each full name. One that ``names`` lacks is shown as it is."""
    return [render.caption(*labelled(kg, names, term)) for term in terms]


def labelled(kg: KnowledgeGraph, names: Names, term: str) -> tuple[str, str]:
    named, entity = names.exact(term), kg.entities.exact(term)
    short = term if named is None else names.short(named)
    return short, "" if entity is None else kg.entities.label(entity)
