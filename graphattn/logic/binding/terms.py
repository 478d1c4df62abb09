"""One integer for each name and each value, so that joins compare integers."""

import math
from bisect import bisect_left
from collections.abc import Hashable
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.values.reading import Value, identity, is_number, read
from graphattn.logic.values.time import Duration, Moment

EXACT = 2**53  # Below this, a double holds every whole number.
_UNREAD, _UNRANKED, _NUMBER, _TEXT, _DURATION, _MOMENT = range(6)


class Terms:
    """The graph's entities keep their ids. Its literals follow, then what the rules bring.

    Literals of equal value, such as ``30`` and ``"30.0"^^xsd:double``, share the id of the first.
    """

    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg = kg
        self.num_entities = len(kg.entities)
        self.first_new = self.num_entities + len(kg.literals)
        self.new_size = 0  # The memory of the new terms, in units of one stored fact's.
        self._new: dict[Hashable, int] = {}
        self._new_terms: list[str | Literal] = []
        self._read: dict[int, Value] = {}
        self._keys = np.zeros((3, 0))

    def __len__(self) -> int:
        return self.first_new + len(self._new_terms)

    def __getitem__(self, term: int) -> str | Literal:
        if term < self.num_entities:
            return self._kg.entities[term]
        if term < self.first_new:
            return self._kg.literals[term - self.num_entities]
        return self._new_terms[term - self.first_new]

    def find(self, term: str | Literal) -> int | None:
        return self._find(term if isinstance(term, str) else identity(term))

    def _find(self, key: Hashable) -> int | None:
        found = self._kg.entities.exact(key) if isinstance(key, str) else self._values.get(key)
        return self._new.get(key) if found is None else found

    def add(self, term: str | Literal) -> int:
        key = term if isinstance(term, str) else identity(term)
        found = self._find(key)
        if found is None:
            found = self._new[key] = len(self)
            self._new_terms.append(term)
            self.new_size += 10 + len(term if isinstance(term, str) else term.text) // 50
        return found

    def add_integer(self, number: int) -> int:
        found = self._find(number)
        return self.add(Literal.of(number)) if found is None else found

    @cached_property
    def of_literal(self) -> np.ndarray:
        """The term for each of the graph's literals."""
        return np.fromiter(map(self._values.get, self._identities), np.int64, len(self._identities))

    @cached_property
    def _identities(self) -> list[Hashable]:
        return list(map(identity, self._kg.literals))

    @cached_property
    def _values(self) -> dict[Hashable, int]:
        ids = range(self.num_entities, self.first_new)
        return dict(zip(reversed(self._identities), reversed(ids), strict=True))

    def value(self, term: int) -> Value:
        if term not in self._read:
            self._read[term] = read(self[term])
        return self._read[term]

    def signs(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """-1, 0 or 1 for each pair of terms, or NaN where it takes their exact values to tell."""
        (family, rank, _), (other_family, other_rank, _) = self._keys_of(left), self._keys_of(right)
        decided = (family == other_family) & (family != _UNRANKED) & (rank != other_rank)
        signs = np.where(decided, np.where(rank < other_rank, -1.0, 1.0), np.nan)
        signs[left == right] = 0
        return signs

    def integers(self, terms: np.ndarray) -> np.ndarray:
        """Each term's value as a double, or NaN unless it is a whole number below ``EXACT``."""
        return self._keys_of(terms)[2]

    def _keys_of(self, terms: np.ndarray) -> np.ndarray:
        """``[3, n]``: a family of ordered values, a rank that never falls within it, an integer."""
        if (missing := len(self) - self._keys.shape[1]) > 0:
            self._keys = np.pad(self._keys, ((0, 0), (0, missing + len(self) // 2)))
        if len(unread := terms[self._keys[0].take(terms) == _UNREAD]):
            distinct = list(set(unread.tolist()))
            self._keys[:, distinct] = np.array([self._key(self.value(t)) for t in distinct]).T
        return self._keys.take(terms, axis=1)

    def _key(self, value: Any) -> tuple[float, float, float]:
        if type(value) is int and abs(value) < EXACT:
            return _NUMBER, value, value
        if is_number(value):
            return _NUMBER, float(Decimal(value)), math.nan
        if isinstance(value, str):
            return _TEXT, bisect_left(self._texts, value), math.nan
        if isinstance(value, Moment):
            family = _MOMENT + (value.zone is None) + 2 * (value.kind == "time")
            return family, float(value.instant), math.nan
        if isinstance(value, Duration) and not value.months:
            return _DURATION, float(value.seconds), math.nan
        return _UNRANKED, 0, math.nan

    @cached_property
    def _texts(self) -> list[str]:
        return sorted([*self._kg.entities, *(literal.text for literal in self._kg.literals)])
