"""Statements that give labels away, as they do when the labels file was exported from the graph.

A model that sees them learns to copy them, and then knows nothing about an entity that has none.
A *kind* of statement is a predicate, read from either end, with or without its value.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.stats import hypergeom

from graphattn.classification.graphs import without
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

    def of_labelled(self, classes: np.ndarray) -> "Facts":
        return self.where(classes[self.entity] >= 0)

    def counts(self, kinds: np.ndarray, groups: np.ndarray) -> sparse.csr_array:
        """``[kinds, groups]``: how many entities have each kind. One in group -1 is not counted."""
        own = self.where(np.isin(self.kind, kinds)).of_labelled(groups)
        kind, entity = np.unique([np.searchsorted(kinds, own.kind), own.entity], axis=1)
        shape = len(kinds), max(groups.max() + 1, 1)
        return sparse.csr_array((np.ones(len(kind)), (kind, groups[entity])), shape)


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
        is_labelled = classes[facts.entity] >= 0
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


def spelled_labels(kg: KnowledgeGraph, classes: np.ndarray, labels: Sequence[str]) -> Leaks:
    """The kinds whose value spells a label, under each predicate that states most labels so."""
    facts, sizes = Facts.of(kg), np.bincount(classes[classes >= 0])
    said = _spelled(kg, facts.kind, labels)
    stating = np.zeros(len(said), bool)
    for predicate in np.unique(facts.kind[said >= 0] // _VALUES):
        own = (facts.kind // _VALUES == predicate) & (said >= 0)
        right = np.unique(facts.entity[own & (said == classes[facts.entity])])
        having = np.unique(facts.where(own).of_labelled(classes).entity)
        covered = (np.bincount(classes[right], minlength=len(sizes)) / sizes).mean()
        stating |= own & (len(right) >= _AGREEMENT * len(having) and covered >= _USUAL)
    kinds, first = np.unique(facts.kind[stating], return_index=True)
    return Leaks(kinds, said[stating][first], kinds[:0])


def _spelled(kg: KnowledgeGraph, kinds: np.ndarray, labels: Sequence[str]) -> np.ndarray:
    """The label that the value of each kind spells, whatever its letter case, or -1."""
    spelled = {normalized(label): place for place, label in enumerate(labels)}
    exact = {label: place for place, label in enumerate(labels)}

    def places(texts: list[str]) -> np.ndarray:
        found = (exact.get(text, spelled.get(normalized(text), -1)) for text in texts)
        return np.array([-1, *found], np.int64)  # The first is for "any value".

    of_entity = places([local_name(name) for name in kg.entities])
    for place, label in enumerate(labels):
        of_entity[1 + np.array(kg.entities.matches(label), np.int64)] = place
    attribute, value = np.divmod(kinds - len(kg.relations) * _VALUES, _VALUES)
    is_literal = (attribute >= 0) & (attribute < len(kg.properties))
    of_value = np.append(of_entity, places([literal.text for literal in kg.literals]))
    return of_value[value + is_literal * len(of_entity)]


class Comparison:
    """Which kinds of statement the labelled entities have more often than the ``wanted`` ones.

    Attributes:
        rarer: Those kinds, by Fisher's exact test with Bonferroni's correction.
        absent: Those of them that no wanted entity has.
    """

    def __init__(self, kg: KnowledgeGraph, classes: np.ndarray, wanted: np.ndarray) -> None:
        facts, sizes = Facts.of(kg), np.bincount(classes[classes >= 0])
        # A town or a car, which shares no predicate with any labelled person, is not compared.
        alike = facts.entity[np.isin(facts.kind, facts.of_labelled(classes).kind)]
        wanted = shared if len(shared := np.intersect1d(wanted, alike)) else wanted
        self._classes = classes
        self._owners = _owners(kg, np.append(np.flatnonzero(classes >= 0), wanted))
        facts = self._facts(kg)
        kinds = np.unique(facts.of_labelled(classes).kind)
        by_class = facts.counts(kinds, classes)
        repeated = by_class.sum(axis=1) > 1
        kinds, by_class = kinds[repeated], by_class[repeated]
        ours = by_class.sum(axis=1)
        theirs = facts.counts(kinds, np.isin(np.arange(len(classes)), wanted) - 1).sum(axis=1)

        tables, table = np.unique([ours, ours + theirs], axis=1, return_inverse=True)
        total = sizes.sum() + len(wanted)
        p = hypergeom.sf(tables[0] - 1, total, tables[1], sizes.sum())[table.ravel()]
        has_value = kinds % _VALUES > 0
        is_rarer = p * np.where(has_value, has_value.sum(), (~has_value).sum()) < _SIGNIFICANCE
        # A few wanted entities prove nothing by that test. But if nearly all of every class have a
        # kind, then an entity does not lack it because of its label.
        is_usual = (by_class.multiply(1 / sizes) >= _USUAL).sum(axis=1) == len(sizes)
        is_rarer |= is_usual & (theirs == 0) & (len(wanted) > 0)
        self.rarer, self.absent = kinds[is_rarer], kinds[is_rarer & (theirs == 0)]
        self._ratios = (theirs / max(len(wanted), 1) * sizes.sum() / ours)[is_rarer]

    def thinned(self, kg: KnowledgeGraph, rng: np.random.Generator) -> KnowledgeGraph:
        """``kg``, with each rarer kind as rare among the labelled as among the wanted.

        An entity has one draw for all kinds, since one that lacks a leak also lacks its copies.
        """
        facts = self._facts(kg).of_labelled(self._classes)
        facts = facts.where(np.isin(facts.kind, self.rarer))
        ratios = self._ratios[np.searchsorted(self.rarer, facts.kind)]
        return without(kg, facts.row[rng.random(len(self._classes))[facts.entity] >= ratios])

    def _facts(self, kg: KnowledgeGraph) -> Facts:
        """Each statement counts as one of its entity's owner."""
        facts = Facts.of(kg)
        return facts._replace(entity=self._owners[facts.entity])


def _owners(kg: KnowledgeGraph, entities: np.ndarray) -> np.ndarray:
    """A node that is linked to just one of ``entities`` belongs to it, and any other to itself.

    Such a node, say a player's contract, says as much about its owner as a statement of its own.
    """
    ends = kg.triple_array[:, [0, 2]]
    links = np.concatenate([ends, ends[:, ::-1]])
    is_listed = np.isin(links, entities)
    owner, node = np.unique(links[is_listed[:, 0] & ~is_listed[:, 1]], axis=0).T
    is_sole = np.bincount(node)[node] == 1
    owners = np.arange(len(kg.entities))
    owners[node[is_sole]] = owner[is_sole]
    return owners


def predicates_of(kg: KnowledgeGraph, kinds: np.ndarray) -> list[str]:
    """The full names of their predicates, once each."""
    names = [*kg.relations, *kg.properties, *kg.relations]
    return list(dict.fromkeys(names[place] for place in np.unique(kinds // _VALUES).tolist()))
