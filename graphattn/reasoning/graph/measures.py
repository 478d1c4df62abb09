"""What a graph says about each entity in numbers: quantities, dates and coordinates."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.spatial import KDTree

from graphattn.kg import KnowledgeGraph, Literal
from graphattn.kg.convert.node_values import means
from graphattn.kg.literals import parse_number
from graphattn.logic.values.time import DAY, parse_moment

_MAX_MEASURES = 16  # Those that most entities have. Each costs every query some time.
_EARTH_RADIUS, _YEAR = 6371.0, 365.2425 * DAY
_LAST_WORD = "(?:^|[^A-Za-z]|(?<=[a-z])(?=L))(?i:{})$"  # As in geo:lat, home_lat and hasLatitude.
_LATITUDE = re.compile(_LAST_WORD.format("lat|latitude"))
_LONGITUDE = re.compile(_LAST_WORD.format("lng|lon|long|longitude"))
_POINT = re.compile(r"(?:<\S*> )?POINT ?\((\S+) (\S+)\)", re.I)  # WKT, with the longitude first.


@dataclass(frozen=True)
class Measure:
    """``values`` has a row for each entity, and a last one for any entity beyond those. NaN is
    unknown. A quantity has one column, a date is in years, and a place is a point in kilometres."""

    name: str
    values: np.ndarray

    @property
    def is_place(self) -> bool:
        return self.values.shape[1] > 1

    def of(self, entities: np.ndarray) -> np.ndarray:
        return self.values[entities.clip(max=len(self.values) - 1)]

    def gaps(self, sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The distance over the ground, or how much greater the target's value is."""
        difference = self.of(targets) - self.of(sources)
        if not self.is_place:
            return difference[:, 0]
        half_chord = np.linalg.norm(difference, axis=1) / (2 * _EARTH_RADIUS)
        return 2 * _EARTH_RADIUS * np.arcsin(half_chord.clip(max=1))

    def nearest(
        self, entities: np.ndarray, count: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(place in ``entities``, another entity, its rank from 0) for those nearest to each."""
        tree, known = self._tree
        rows = np.flatnonzero(np.isfinite(self.of(entities)[:, 0]))
        ranks = np.arange(1, min(count + 1, len(known)) + 1)
        found = known[tree.query(self._spread(self.of(entities[rows])), ranks)[1]]
        row, rank = np.nonzero(found != entities[rows, None])
        return rows[row], found[row, rank], rank

    @cached_property
    def _tree(self) -> tuple[KDTree, np.ndarray]:
        known = np.flatnonzero(np.isfinite(self.values[:, 0]))
        return KDTree(self._spread(self.values[known])), known

    def _spread(self, values: np.ndarray) -> np.ndarray:
        """Quantities are near in proportion to their size, and their squares never overflow."""
        return values if self.is_place else np.arcsinh(values)


def measures_of(kg: KnowledgeGraph) -> list[Measure]:
    """Each property whose values differ between entities. An entity with several has their mean."""
    columns = dict(_columns(kg))
    latitude, longitude = (
        next((name for name in columns if word.search(name)), "")
        for word in (_LATITUDE, _LONGITUDE)
    )
    found = []
    if latitude and longitude:
        north, east = np.radians(columns.pop(latitude)), np.radians(columns.pop(longitude))
        north[np.abs(north) > np.pi / 2] = np.nan
        point = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north) + 0 * east
        found.append(Measure("place", _EARTH_RADIUS * np.stack(point, 1)))
    found += [Measure(name, column[:, None]) for name, column in columns.items()]
    known = [each.values[np.isfinite(each.values[:, 0]), 0] for each in found]
    varying = [i for i, values in enumerate(known) if len(np.unique(values)) > 1]
    return [found[i] for i in sorted(varying, key=lambda i: -len(known[i]))[:_MAX_MEASURES]]


def quantity(literal: Literal) -> float:
    """The number that a literal spells, a date as a year with a fraction, or else NaN."""
    text = {"true": "1", "false": "0"}.get(literal.text, literal.text)
    if np.isfinite(number := parse_number(text)) or literal.language:
        return number
    moments = (parse_moment(text, kind) for kind in ("date", "dateTime", "gYearMonth"))
    return next((float(moment.instant) / _YEAR for moment in moments if moment), np.nan)


def _columns(kg: KnowledgeGraph) -> Iterator[tuple[str, np.ndarray]]:
    subjects, properties, literals = kg.attribute_array.T
    size = len(kg.entities) + 1
    numbers = np.array([quantity(each) for each in kg.literals])
    for each in np.unique(properties[np.isfinite(numbers[literals])]).tolist():
        rows = properties == each
        yield kg.properties.short(each), means(size, subjects[rows], numbers[literals[rows]])
    points = [_POINT.fullmatch(each.text) for each in kg.literals]
    for group, name in ((1, "longitude"), (2, "latitude")) if any(points) else ():
        degrees = np.array([parse_number(point[group]) if point else np.nan for point in points])
        yield name, means(size, subjects, degrees[literals])
