"""One integer for each name and each value, so that joins compare integers."""

import math
from bisect import bisect_left
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.logic.values.reading import Value, as_double, identity, is_number, read
from graphattn.logic.values.time import Duration, Moment

EXACT = 2**53  # Below this, a double holds every whole number.
TERM_SIZE = 10  # A new term takes the memory of so many stored facts.
_UNREAD, _UNRANKED, _NUMBER, _TEXT, _DURATION, _MOMENT = range(6)


class Terms:
    """The graph's entities keep their ids. Its literals follow, then what the rules bring.

    Each spelling of a value has its own id, and ``canonical`` gives the one id that joins use for
    equal values, such as ``30`` and ``"30.0"^^xsd:double``.
    """

    def __init__(self, kg: KnowledgeGraph) -> None:
        self._kg = kg
        self.num_entities = len(kg.entities)
        self.first_new = self.num_entities + len(kg.literals)
        self.new_size = 0  # The memory of the new terms, in units of one stored fact's.
        self._new: dict[Hashable, int] = {}
        self._new_terms: list[str | Literal] = []
        self._spellings: dict[Hashable, int] = {}  # The literals that are not first with a value.
        self._canonical = np.arange(0, dtype=np.int32)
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
        """The canonical id of a name or a value."""
        key = term if isinstance(term, str) else identity(term)
        found = self._kg.entities.exact(key) if isinstance(key, str) else self._values.get(key)
        return self._new.get(key) if found is None else found

    def add(self, term: str | Literal) -> int:
        first = self.find(term)
        if first is not None and (
            isinstance(term, str) or _spelling(self[first]) == _spelling(term)
        ):
            return first
        if first is None:
            self._new[term if isinstance(term, str) else identity(term)] = len(self)
        elif _spelling(term) in self._spellings:
            return self._spellings[_spelling(term)]
        else:
            self._respell(len(self), term, first)
        self._new_terms.append(term)
        self.new_size += TERM_SIZE + len(term if isinstance(term, str) else term.text) // 50
        return len(self) - 1

    def of_literals(self, literals: np.ndarray) -> np.ndarray:
        """The terms for some of the graph's literals."""
        _ = self._values  # From now on, `canonical` knows which of them are equal.
        return self.num_entities + literals

    def canonical(self, terms: np.ndarray) -> np.ndarray:
        """For each term the first of equal value. It is ``terms`` itself while no two are equal."""
        if not self._spellings:
            return terms
        is_known = (terms >= 0) & (terms < len(self._canonical))
        return np.where(is_known, self._canonical.take(terms, mode="clip"), terms)

    def _respell(self, term: int, literal: str | Literal, first: int) -> None:
        if term >= len(self._canonical):
            more = np.arange(len(self._canonical), 2 * term, dtype=np.int32)
            self._canonical = np.append(self._canonical, more)
        self._spellings[_spelling(literal)], self._canonical[term] = term, first

    @cached_property
    def _values(self) -> dict[Hashable, int]:
        values: dict[Hashable, int] = {}
        for term, literal in enumerate(self._kg.literals, self.num_entities):
            if (first := values.setdefault(identity(literal), term)) != term:
                self._respell(term, literal, first)
        return values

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
            return _NUMBER, as_double(value), math.nan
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


def _spelling(term: str | Literal) -> Hashable:
    return term, getattr(term, "exact", None)  # Two quotients may round to one double.
