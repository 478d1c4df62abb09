"""Showing a graph's terms: by short name, with the label that says what ``Q42`` stands for."""

from collections.abc import Iterable, Sequence

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.reasoning.explanation.result import adds_to, printable
from graphattn.reasoning.graph.labels import labels_of


def captions(kg: KnowledgeGraph, names: Names, terms: Sequence[str]) -> list[str]:
    """``Q42 (Douglas Adams)`` for each full name. One that ``names`` lacks is shown as it is."""
    labels = labels_of(kg, terms)
    pairs = ((_short(names, term), labels.get(term, "")) for term in terms)
    return [
        f"{name} ({printable(label)})" if adds_to(label, name) else name for name, label in pairs
    ]


def legend(kg: KnowledgeGraph, terms: Iterable[str]) -> str:
    """A table of the labels that say more than their terms' names, or "" if there are none."""
    distinct = dict.fromkeys(terms)
    labels = labels_of(kg, distinct)
    pairs = ((_short(kg.entities, term), labels[term]) for term in distinct if term in labels)
    lines = [f"  {name}  {printable(label)}" for name, label in pairs if adds_to(label, name)]
    return "\n".join(["Labels", *lines] if lines else [])


def _short(names: Names, term: str) -> str:
    found = names.exact(term)
    return printable(term if found is None else names.short(found))
