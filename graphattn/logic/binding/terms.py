"""One integer for each name and each value, so that joins compare integers."""

import math
import re
from bisect import bisect_left
from collections.abc import Hashable
from datetime import UTC, datetime
from functools import cached_property

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.literals import NUMERIC_TYPES, parse_number
from graphattn.kg.vocabulary import XSD

_INTEGER = re.compile(r"\s*[+-]?[0-9]{1,4000}\s*")
_NUMBER, _TEXT = range(2)
_BOOLEANS = {"0": "false", "1": "true"}

SortKey = tuple[int, int | float | str]


class Terms:
    """The graph's entities keep their ids. Its literals follow, then what the rules bring.

    Literals of equal value, such as ``30`` and ``"30.0"^^xsd:double``, share the id of the first.
    """

    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg = kg
        self.num_entities = len(kg.entities)
        self.first_new = self.num_entities + len(kg.literals)
        self._new: dict[Hashable, int] = {}
        self._new_terms: list[str | Literal] = []
        self._order = (np.empty(0, np.int8), np.empty(0))

    def __len__(self) -> int:
        return self.first_new + len(self._new_terms)

    def __getitem__(self, term: int) -> str | Literal:
        if term < self.num_entities:
            return self._kg.entities[term]
        if term < self.first_new:
            return self._kg.literals[term - self.num_entities]
        return self._new_terms[term - self.first_new]

    def find(self, term: str | Literal) -> int | None:
        key = _identity(term)
        found = self._kg.entities.exact(term) if isinstance(term, str) else self._values.get(key)
        return self._new.get(key) if found is None else found

    def add(self, term: str | Literal) -> int:
        found = self.find(term)
        if found is None:
            found = self._new[_identity(term)] = len(self)
            self._new_terms.append(term)
        return found

    @cached_property
    def of_literal(self) -> np.ndarray:
        """The term for each of the graph's literals."""
        ids = (self._values[_identity(literal)] for literal in self._kg.literals)
        return np.fromiter(ids, np.int64, len(self._kg.literals))

    @cached_property
    def _values(self) -> dict[Hashable, int]:
        values: dict[Hashable, int] = {}
        for term, literal in enumerate(self._kg.literals, self.num_entities):
            values.setdefault(_identity(literal), term)
        return values

    def order(self) -> tuple[np.ndarray, np.ndarray]:
        """For each term: its kind (number or text), and a rank that sorts as it does.

        The graph's terms are sorted once. A new one, as any query may bring, ranks between two.
        """
        if len(self._order[0]) < len(self):
            known, kinds, ranks = self._graph_order
            keys = list(map(sort_key, self._new_terms))
            new, ranks_of_new = sorted(set(keys)), {}
            for number, key in enumerate(new, 1):
                place = bisect_left(known, key)
                is_known = known[place : place + 1] == [key]
                ranks_of_new[key] = place if is_known else place - 1 + number / (len(new) + 1)
            self._order = (
                np.append(kinds, np.array([kind for kind, _ in keys], np.int8)),
                np.append(ranks, [ranks_of_new[key] for key in keys]),
            )
        return self._order

    @cached_property
    def _graph_order(self) -> tuple[list[SortKey], np.ndarray, np.ndarray]:
        keys = [sort_key(term) for term in (*self._kg.entities, *self._kg.literals)]
        known = sorted(set(keys))
        ranks = {key: rank for rank, key in enumerate(known)}
        kinds = np.array([kind for kind, _ in keys], np.int8)
        return known, kinds, np.array([ranks[key] for key in keys], np.float64)


def value_of(literal: Literal) -> int | float | Literal:
    """The Python number for a numeric literal; any other literal stays as it is."""
    number = _number(literal.text) if literal.datatype in NUMERIC_TYPES else None
    return literal if number is None else number


def sort_key(term: str | Literal) -> SortKey:
    """Whatever spells a number is ordered as one, since a table's numbers are names."""
    text = term if isinstance(term, str) else term.text
    number = _number(text)
    if number is not None:
        return _NUMBER, number
    is_moment = isinstance(term, Literal) and term.datatype.startswith(XSD + "dateTime")
    return _TEXT, _in_utc(text) if is_moment else text


def _identity(term: str | Literal) -> Hashable:
    if isinstance(term, str):
        return term
    if term.language or term.datatype == XSD + "string":
        return Literal(term.text, language=term.language.lower())
    if term.datatype == XSD + "boolean":
        return term._replace(text=_BOOLEANS.get(term.text, term.text))
    return value_of(term)


def _number(text: str) -> int | float | None:
    number = parse_number(text)
    if math.isnan(number):
        return None
    return int(text) if _INTEGER.fullmatch(text) else number


def _in_utc(text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        return (
            moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment
        ).isoformat()
    except (ValueError, OverflowError):
        return text
