"""What a reader hands over, and how that becomes ids that depend on the graph alone."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import chain, compress, count, islice
from operator import itemgetter, ne
from typing import Any, TypeVar

import numpy as np

from graphattn.kg.literals import Literal

Term = TypeVar("Term", str, Literal)


def _no_rows() -> np.ndarray:
    return np.empty((0, 3), np.int64)


@dataclass(frozen=True)
class Statements:
    """The parts of a ``KnowledgeGraph``, in any order. Names and rows may repeat."""

    entities: list[str]
    relations: list[str]
    triples: np.ndarray
    properties: list[str] = field(default_factory=list)
    literals: list[Literal] = field(default_factory=list)
    attributes: np.ndarray = field(default_factory=_no_rows)
    prefixes: dict[str, str] = field(default_factory=dict)


def numbering() -> defaultdict[Any, int]:
    """A dictionary that gives each new key the next id, without leaving C."""
    return defaultdict(count().__next__)


class Collector:
    """Gathers statements one at a time."""

    def __init__(self) -> None:
        self._entities, self._relations = numbering(), numbering()
        self._properties, self._literals = numbering(), numbering()
        self._triples, self._attributes = array("q"), array("q")

    def add_entity(self, name: str) -> int:
        return self._entities[name]

    def add(self, head: str, predicate: str, tail: str | Literal) -> None:
        subject = self._entities[head]
        if isinstance(tail, Literal):
            self._attributes.extend((subject, self._properties[predicate], self._literals[tail]))
        else:
            self._triples.extend((subject, self._relations[predicate], self._entities[tail]))

    def finish(self, prefixes: dict[str, str] | None = None) -> Statements:
        return Statements(
            list(self._entities),
            list(self._relations),
            np.array(self._triples, np.int64).reshape(-1, 3),
            list(self._properties),
            list(self._literals),
            np.array(self._attributes, np.int64).reshape(-1, 3),
            prefixes or {},
        )


def merge(parts: Sequence[Statements]) -> Statements:
    """The union of ``parts``, with distinct names in sorted order. The first prefix stands."""
    entities, entity_ids = _sort_together([part.entities for part in parts])
    relations, relation_ids = _sort_together([part.relations for part in parts])
    properties, property_ids = _sort_together([part.properties for part in parts])
    literals, literal_ids = _sort_together([part.literals for part in parts])
    triples = _renumber([part.triples for part in parts], entity_ids, relation_ids, entity_ids)
    attributes = _renumber(
        [part.attributes for part in parts], entity_ids, property_ids, literal_ids
    )
    prefixes: dict[str, str] = {}
    for part in parts:
        prefixes = part.prefixes | prefixes
    prefixes = dict(sorted(prefixes.items()))
    return Statements(entities, relations, triples, properties, literals, attributes, prefixes)


def _sort_together(lists: list[list[Term]]) -> tuple[list[Term], list[np.ndarray]]:
    """The distinct terms in order, and for each list the new id of each of its terms."""
    terms = list(chain.from_iterable(lists))
    order: Iterable[int] = range(len(terms))
    if terms and isinstance(terms[0], Literal):  # Strings sort much faster than tuples do.
        order = sorted(order, key=list(map(itemgetter(0), terms)).__getitem__)
    order = sorted(order, key=terms.__getitem__)
    terms = [terms[i] for i in order]
    first = np.ones(len(terms), bool)
    first[1:] = np.fromiter(map(ne, terms, islice(terms, 1, None)), bool)
    ids = np.empty(len(terms), np.int64)
    ids[order] = first.cumsum() - 1
    ends = np.cumsum([len(each) for each in lists])
    return list(compress(terms, first.tolist())), np.split(ids, ends[:-1])


def _renumber(tables: list[np.ndarray], *new_ids: Iterable[np.ndarray]) -> np.ndarray:
    rows = np.concatenate(tables, dtype=np.int64)
    pieces = np.split(rows, np.cumsum([len(table) for table in tables])[:-1])
    for column, ids_by_piece in enumerate(new_ids):
        for piece, ids in zip(pieces, ids_by_piece, strict=True):
            piece[:, column] = ids[piece[:, column]]
    return rows
