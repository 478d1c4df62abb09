"""Statements that give labels away, as they do when the labels file was exported from the graph.

A model that sees them learns to copy them, and then knows nothing about an entity that has none.
A *kind* of statement is a predicate, read from either end, with or without its value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from graphattn.classification.paths import without
from graphattn.files.spelling import normalized
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import local_name

_VALUES = 1 << 32  # A kind is predicate * _VALUES + value + 1, with a value of -1 for any.
_AGREEMENT = 0.95  # Of the labelled entities with a statement of their label.
_USUAL = 0.8  # The share of a class that counts as nearly all of it.
_SIGNIFICANCE = 0.05


class Facts(NamedTuple):
    """``entity`` has a statement of this ``kind``, in this ``row`` of triples and attributes."""

    entity: np.ndarray
    kind: np.ndarray
    row: np.ndarray

    @classmethod
    def of(cls, kg: KnowledgeGraph) -> "Facts":
        triples, relations = kg.triple_array, len(kg.relations)
        blocks = [triples, kg.attribute_array, triples[:, ::-1]]
        entity, predicate, value = np.concatenate(blocks).T
        firsts = [0, relations, relations + len(kg.properties)]
        kind = (predicate + np.repeat(firsts, list(map(len, blocks)))) * _VALUES
        row = np.arange(len(entity)) % max(len(entity) - len(triples), 1)
        return cls(np.tile(entity, 2), np.append(kind + value + 1, kind), np.tile(row, 2))

    def where(self, chosen: np.ndarray) -> "Facts":
        return Facts(*(column[chosen] for column in self))

    def credited(self, owners: np.ndarray | None) -> "Facts":
        """Those of the entities that have an owner, as the owner's. With ``None``, as they are."""
        if owners is None:
            return self
        return self._replace(entity=owners[self.entity]).where(owners[self.entity] >= 0)

    def pairs(self, entities: np.ndarray) -> np.ndarray:
        """``[2, n]``: the kinds and the entities that have them, of these entities, once each."""
        own = self.where(np.isin(self.entity, entities))
        return np.unique(np.stack([own.kind, own.entity]), axis=1)


class Leaks(NamedTuple):
    """The kinds that the model does not see.

    Attributes:
        stating, labels: Those that state a label, sorted, and which. They are read off instead.
        absent: Those that labelled entities have, and none of those to predict.
    """

    stating: np.ndarray
    labels: np.ndarray
    absent: np.ndarray

    def hidden_in(self, kg: KnowledgeGraph, classes: np.ndarray) -> KnowledgeGraph:
        facts = Facts.of(kg)
        is_labelled = np.isin(facts.entity, np.flatnonzero(classes >= 0))
        hidden = np.isin(facts.kind, self.stating) | np.isin(facts.kind, self.absent) & is_labelled
        return without(kg, facts.row[hidden])

    def stated(self, kg: KnowledgeGraph) -> dict[int, dict[int, int]]:
        """For each entity whose labels the graph states, the row that states each."""
        facts = Facts.of(kg)
        entities, kinds, rows = facts.where(np.isin(facts.kind, self.stating))
        labels = self.labels[np.searchsorted(self.stating, kinds)]
        found: dict[int, dict[int, int]] = {}
        for entity, label, row in zip(
            entities.tolist(), labels.tolist(), rows.tolist(), strict=True
        ):
            found.setdefault(entity, {})[label] = row
        return found


class Comparison:
    """Which kinds the labelled entities have more often than the ``wanted`` ones.

    With ``owners``, the statements compared are those of the nodes that each entity owns.

    Attributes:
        rarer: Those kinds, by Fisher's exact test with Bonferroni's correction.
    """

    def __init__(
        self,
        kg: KnowledgeGraph,
        classes: np.ndarray,
        wanted: np.ndarray,
        owners: np.ndarray | None = None,
    ) -> None:
        self._kg, self._classes, self._owners = kg, classes, owners
        self._facts = Facts.of(kg).credited(owners)
        labelled = np.flatnonzero(classes >= 0)
        self._pairs, self._sizes = self._facts.pairs(labelled), np.bincount(classes[labelled])
        kinds, counts = np.unique(self._pairs[0], return_counts=True)
        kinds, counts = kinds[counts > 1], counts[counts > 1]
        theirs = self._facts.pairs(wanted)[0]
        others = np.searchsorted(theirs, kinds, "right") - np.searchsorted(theirs, kinds)

        tables, table = np.unique(np.stack([counts, others]), axis=1, return_inverse=True)
        total = len(labelled) + len(wanted)
        p = hypergeom.sf(tables[0] - 1, total, tables.sum(axis=0), len(labelled))[table.ravel()]
        has_value = kinds % _VALUES > 0
        is_rarer = p * np.where(has_value, has_value.sum(), (~has_value).sum()) < _SIGNIFICANCE
        lacking = (others == 0) & (len(wanted) > 0)
        # Where nearly all of every class have a kind, lacking it says nothing about the label.
        for place in np.flatnonzero(lacking & (counts >= _USUAL * len(labelled))):
            is_rarer[place] |= (self._by_class(kinds[place]) >= _USUAL * self._sizes).all()
        self.rarer = kinds[is_rarer]
        self._ratios = (others / max(len(wanted), 1) * len(labelled) / counts)[is_rarer]

    def leaks(self, labels: Sequence[str]) -> Leaks:
        """A predicate states labels if its values stand for most, and are nearly always right."""
        candidates = self._implied() | self._named(labels)
        by_predicate: dict[int, dict[int, int]] = {}
        for kind, label in candidates.items():
            by_predicate.setdefault(kind // _VALUES, {})[kind] = label
        stating: dict[int, int] = {}
        for own in by_predicate.values():
            said = self._pairs[:, np.isin(self._pairs[0], list(own))].T.tolist()
            right = {entity for kind, entity in said if own[kind] == self._classes[entity]}
            agrees = len(right) >= _AGREEMENT * len({entity for _, entity in said})
            covered = np.bincount(self._classes[list(right)], minlength=len(self._sizes))
            if agrees and (covered / self._sizes).mean() >= _USUAL:
                stating |= own
        kinds, places = np.array(sorted(stating.items()), np.int64).reshape(-1, 2).T
        # A value that just a few labelled entities share, such as their joint paper, is no leak.
        absent = self.rarer[self._ratios == 0]
        is_wide = [(2 * self._by_class(kind) >= self._sizes).any() for kind in absent]
        return Leaks(kinds, places, absent[np.array(is_wide, bool) | (absent % _VALUES == 0)])

    def thinned(self, visible: KnowledgeGraph, rng: np.random.Generator) -> KnowledgeGraph:
        """``visible``, with each rarer kind as rare among the labelled as among the wanted.

        An entity has one draw for all kinds, since one that lacks a leak also lacks its copies.
        """
        facts = Facts.of(visible).credited(self._owners)
        facts = facts.where(np.isin(facts.kind, self.rarer) & (self._classes[facts.entity] >= 0))
        ratios = self._ratios[np.searchsorted(self.rarer, facts.kind)]
        return without(visible, facts.row[rng.random(len(self._classes))[facts.entity] >= ratios])

    def _by_class(self, kind: int) -> np.ndarray:
        first, last = np.searchsorted(self._pairs[0], [kind, kind + 1])
        return np.bincount(self._classes[self._pairs[1, first:last]], minlength=len(self._sizes))

    def _implied(self) -> dict[int, int]:
        """Rarer values that most of one class have, and hardly any other entity."""
        found = {}
        for kind in self.rarer[self.rarer % _VALUES > 0].tolist():
            counts = self._by_class(kind)
            label = int(counts.argmax())
            if counts[label] >= max(_AGREEMENT * counts.sum(), self._sizes[label] / 2):
                found[kind] = label
        return found

    def _named(self, labels: Sequence[str]) -> dict[int, int]:
        """Values that spell a label, whatever their letter case."""
        kg, kinds = self._kg, np.unique(self._facts.kind)
        spelled = {normalized(label): place for place, label in enumerate(labels)}
        exact = {label: place for place, label in enumerate(labels)}

        def places(texts: list[str]) -> np.ndarray:
            found = (exact.get(text, spelled.get(normalized(text), -1)) for text in texts)
            return np.array([-1, *found], np.int64)  # The first is for "any value".

        of_entity = places([local_name(name) for name in kg.entities])
        for place, label in enumerate(labels):
            of_entity[1 + np.array(kg.entities.matches(label), np.int64)] = place
        predicate, value = np.divmod(kinds, _VALUES)
        is_literal = (predicate >= len(kg.relations)) & (
            predicate < len(kg.relations) + len(kg.properties)
        )
        of_value = np.append(of_entity, places([literal.text for literal in kg.literals]))
        named = of_value[value + is_literal * len(of_entity)]
        return dict(zip(kinds[named >= 0].tolist(), named[named >= 0].tolist(), strict=True))


def owners_of(kg: KnowledgeGraph, entities: np.ndarray) -> np.ndarray:
    """For each other node that is linked to just one of ``entities``, that one. Else -1.

    Such a node, say a player's contract, says as much about its owner as a statement of its own.
    """
    ends = kg.triple_array[:, [0, 2]]
    links = np.concatenate([ends, ends[:, ::-1]])
    is_listed = np.isin(links, entities)
    owner, node = np.unique(links[is_listed[:, 0] & ~is_listed[:, 1]], axis=0).T
    is_sole = np.bincount(node)[node] == 1
    owners = np.full(len(kg.entities), -1, np.int64)
    owners[node[is_sole]] = owner[is_sole]
    return owners


def predicates_of(kg: KnowledgeGraph, kinds: np.ndarray) -> list[str]:
    """The full names of their predicates, once each."""
    names = [*kg.relations, *kg.properties, *kg.relations]
    return list(dict.fromkeys(names[place] for place in np.unique(kinds // _VALUES).tolist()))
