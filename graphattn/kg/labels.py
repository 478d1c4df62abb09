"""Which statements give an entity a name that people can read."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from graphattn.kg.iris import is_blank
from graphattn.kg.literals import Literal
from graphattn.kg.names import Labels, local_name
from graphattn.kg.vocabulary import COMMON_PREFIXES

_STANDARD = ("rdfs:label", "skos:prefLabel", "foaf:name", "schema:name")
# The tail of these is text, in a table too.
NAMING = {*_STANDARD, "http://schema.org/name"}
NAMING |= {COMMON_PREFIXES[word.split(":")[0]] + word.split(":")[1] for word in _STANDARD}
# Any property that is called so serves where an entity has no other label. The best is first.
NAME_WORDS = ("name", "title", "label")


@dataclass(frozen=True)
class Labelling:
    """The likely statements of a graph, of which the labels are read when first needed."""

    entities: Sequence[str]
    relations: Sequence[str]
    triples: np.ndarray
    properties: Sequence[str]
    literals: Sequence[Literal]
    attributes: np.ndarray
    name_properties: Sequence[str]

    def __call__(self) -> Labels:
        predicates = dict.fromkeys([*self.properties, *self.relations])
        standard = [name for name in self.properties if name in NAMING or name == "label"]
        labels = [pair for name in self.name_properties for pair in self._under([name])]
        labels += self._under(standard)
        labelled, spare = {name for name, _ in labels}, []
        for word in () if self.name_properties else NAME_WORDS:
            fitting = [name for name in predicates if local_name(name).casefold() == word]
            spare += [pair for pair in self._under(fitting) if pair[0] not in labelled]
        return Labels(labels, spare)

    def _under(self, predicates: list[str]) -> list[tuple[str, str]]:
        """Each entity with its text under these predicates, English first."""
        found = [
            (head, self.literals[tail])
            for head, tail in _pairs(self.attributes, self.properties, predicates)
        ]
        for head, tail in _pairs(self.triples, self.relations, predicates):
            # A table of three columns has its texts as entities.
            if not (is_blank(text := self.entities[tail]) or "://" in text):
                found.append((head, Literal(text)))
        found.sort(key=lambda pair: pair[1].language.partition("-")[0].lower() not in ("", "en"))
        return [(self.entities[head], label.text) for head, label in found]


def _pairs(rows: np.ndarray, names: Sequence[str], wanted: list[str]) -> list[list[int]]:
    ids = [i for i, name in enumerate(names) if name in wanted]
    return rows[np.isin(rows[:, 1], ids), ::2].tolist() if ids else []
