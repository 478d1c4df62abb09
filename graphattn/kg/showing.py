"""A graph's terms and a query's values, for a person to read and for JSON."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from graphattn.kg.graph import KnowledgeGraph
from graphattn.kg.literals import Literal
from graphattn.kg.names import Names
from graphattn.render import caption, printable


def shown(kg: KnowledgeGraph, value: Any) -> str:
    """A literal in quotes, a number, or a short name. An entity's label follows its name."""
    if not isinstance(value, str):
        return repr(value.text) if isinstance(value, Literal) else str(value)
    if (entity := kg.entities.exact(value)) is not None:
        return caption(kg.entities.short(entity), kg.entities.label(entity))
    for names in (kg.relations, kg.properties):
        if (predicate := names.exact(value)) is not None:
            return printable(names.short(predicate))
    return printable(value)


def captions(kg: KnowledgeGraph, names: Names, terms: Iterable[str]) -> list[str]:
    """For each full name. One that ``names`` lacks is shown as it is."""
    return [caption(*labelled(kg, names, term)) for term in terms]


def labelled(kg: KnowledgeGraph, names: Names, term: str) -> tuple[str, str]:
    """Its short name, and the label that says what ``Q42`` stands for."""
    named, entity = names.exact(term), kg.entities.exact(term)
    short = term if named is None else names.short(named)
    return short, "" if entity is None else kg.entities.label(entity)


def plain(values: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has no literals, and no numbers that are not finite."""
    return {
        name: str(value)
        if isinstance(value, float) and not math.isfinite(value)
        else getattr(value, "text", value)
        for name, value in values.items()
    }
