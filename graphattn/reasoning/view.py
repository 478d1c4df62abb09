"""A knowledge graph as the link predictor reads it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names, ids_among
from graphattn.kg.reviews import is_reviewed
from graphattn.kg.schema import Schema
from graphattn.logic import Violation
from graphattn.reasoning.graph.habits import Habits
from graphattn.reasoning.graph.index import Graph, forwards, renumbered
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.graph.values import Values
from graphattn.reasoning.rules.entailment import Entailment
from graphattn.reasoning.rules.mining import Miner
from graphattn.reasoning.splits.fingerprints import mixed_codes, name_codes


@dataclass(frozen=True)
class View:
    """Each ``Graph`` here has the entity ids of ``kg``, and relation ids by ``relations``.

    Attributes:
        withheld: triples that are no evidence, but still count as stated.
        whole: the view that this one was made from, by taking triples out.
    """

    entailment: Entailment
    relations: Names
    min_truth: float
    values: Values
    withheld: np.ndarray | None = None
    whole: "View | None" = None

    @staticmethod
    def of(entailment: Entailment, relations: Names, min_truth: float) -> "View":
        return View(entailment, relations, min_truth, Values(entailment.kg, min_truth))

    @property
    def kg(self) -> KnowledgeGraph:
        return self.entailment.kg

    @cached_property
    def graph(self) -> Graph:
        """The evidence. Counts and searches cannot weigh a triple, so it has those from
        ``min_truth`` up."""
        kg, rows = self.kg, self._rows
        triples = renumbered(kg.triple_array[rows], kg.relations, self.relations)
        return Graph(triples, len(kg.entities), len(self.relations), kg.triple_truth_array[rows])

    @cached_property
    def statistics(self) -> Statistics:
        return Statistics(self.graph)

    @cached_property
    def habits(self) -> Habits:
        own = self.kg.type_relation
        type_relation = None if own is None else self.relations.exact(self.kg.relations[own])
        whole = self.whole.habits if self.whole else None
        return Habits(self.statistics, self.settled, type_relation, whole)

    @cached_property
    def is_described(self) -> np.ndarray:
        """``[N]``: whether each entity has a literal."""
        subjects = self.kg.attribute_array[self.kg.attribute_truth_array >= self.min_truth, 0]
        return np.bincount(subjects, minlength=len(self.kg.entities)) > 0

    def chance(self, edges: np.ndarray, salt: int = 0) -> np.ndarray:
        """A random number from 0 to 1 for each edge, which depends on its names alone."""
        entities, relations = self._codes
        return mixed_codes(entities, relations + np.uint64(salt), edges) / 2.0**64

    @cached_property
    def _codes(self) -> tuple[np.ndarray, np.ndarray]:
        if self.whole:
            return self.whole._codes
        relations = name_codes(self.relations, 1), name_codes(self.relations, 2)
        return name_codes(self.kg.entities, 1), np.concatenate(relations)

    @cached_property
    def miner(self) -> Miner:
        return Miner(self.graph)

    @cached_property
    def is_schema_relation(self) -> np.ndarray:
        """``[R]``: whether each relation is one that axioms are written with, or else is only ever
        said of the ontology's terms."""
        (schema, ids), triples = self._schema, self.graph.triples
        of_data = np.bincount(triples[:, 1], self.are_assertions(triples), len(ids)) > 0
        return schema.is_schema_relation[ids] | (np.isin(range(len(ids)), triples[:, 1]) & ~of_data)

    def are_assertions(self, edges: np.ndarray) -> np.ndarray:
        """Whether each is about the data, and not about the ontology's own terms."""
        (schema, ids), triples = self._schema, forwards(edges, len(self.relations))
        triples[:, 1] = ids[triples[:, 1]]
        return schema.is_assertion(triples)

    @cached_property
    def _schema(self) -> tuple[Schema, np.ndarray]:
        """With the id that it has for each of ``relations``."""
        if self.whole:
            return self.whole._schema
        names = dict.fromkeys([*self.kg.relations, *self.relations])
        kg = self.kg.with_triples(self.kg.triple_array, relations=names)
        return Schema(kg, min_truth=self.min_truth), ids_among(self.relations, kg.relations)

    @cached_property
    def stated(self) -> Graph:
        """The certain triples."""
        return self._joined(self.graph.triples[self.graph.truth == 1], self.withheld)

    @cached_property
    def false(self) -> Graph:
        """The triples of probability 0."""
        return self._renumbered(self.kg.false_triples)

    @cached_property
    def confirmed(self) -> Graph:
        """The stated triples that a review has accepted."""
        triples = self.kg.confirmed_triples
        return self._renumbered(triples if is_reviewed(self.kg) else triples[:0])

    @cached_property
    def derived(self) -> Graph:
        """The weak triples and those that rules add, each as true as its best proof."""
        return self.entailment.derived(self.relations)

    @cached_property
    def probable(self) -> Graph:
        """``derived`` with the probabilities that ``infer`` gives. They cost more, so they are used
        only where a probability is shown."""
        return self.entailment.derived(self.relations, exact=True)

    @cached_property
    def settled(self) -> Graph:
        """The triples that are not predicted: the evidence itself, and what is entailed."""
        entailed = self.derived.triples[self.derived.truth == 1]
        return self._joined(self.graph.triples, self.withheld, entailed)

    @cached_property
    def unmirrored(self) -> Graph:
        """The mirrors of the evidence that are not settled themselves."""
        graph = self.graph
        edges = np.column_stack([graph.source, graph.relation, graph.target])
        mirrors = self.habits.mirror_triples(edges)
        return graph.with_triples(mirrors[~self.settled.holds(mirrors)])

    @cached_property
    def closed(self) -> Graph:
        """The triples that take no share of a query's score: the settled and the false ones."""
        false = self.false.triples
        if not len(false):
            return self.settled
        mirrors = self.habits.mirror_triples(false)
        return self._joined(self.graph.triples, self.settled.triples, false, mirrors)

    def without(self, rows: np.ndarray, *, still_stated: bool = False) -> "View":
        """With these rows of ``graph.triples`` gone. Those that are ``still_stated`` only cease to
        be evidence, and do not compete with other answers."""
        rest = self.kg.with_triples(np.delete(self.kg.triple_array, self._rows[rows], 0))
        withheld = self.graph.triples[rows] if still_stated else None
        return replace(self, entailment=self.entailment.on(rest), withheld=withheld, whole=self)

    def violations(self, edges: np.ndarray) -> dict[int, Violation]:
        """By row, the constraint that each would break if it alone were added to the graph."""
        rows = np.flatnonzero(~self.stated.holds(edges) & (self.derived.truth_of(edges) < 1))
        triples = forwards(edges[rows], self.graph.num_relations)
        broken = self.entailment.violations(triples, self.relations)
        return {int(rows[place]): violation for place, violation in broken.items()}

    def are_false(self, edges: np.ndarray) -> np.ndarray:
        """Whether each is known to be false. So is one that is not stated and whose mirror is."""
        is_mirror = self.false.holds(self.habits.mirrored(edges)) & ~self.stated.holds(edges)
        return self.false.holds(edges) | is_mirror

    def are_ruled_out(self, edges: np.ndarray) -> np.ndarray:
        """Whether each is known to be false, or would break a constraint."""
        ruled_out = self.are_false(edges)
        rows = np.flatnonzero(~ruled_out)
        ruled_out[rows[list(self.violations(edges[rows]))]] = True
        return ruled_out

    @cached_property
    def _rows(self) -> np.ndarray:
        """Where each triple of ``graph`` is in ``kg``."""
        kg = self.kg
        is_known = renumbered(kg.triple_array, kg.relations, self.relations)[:, 1] >= 0
        return np.flatnonzero(is_known & (kg.triple_truth_array >= self.min_truth))

    def _renumbered(self, triples: np.ndarray) -> Graph:
        triples = renumbered(triples, self.kg.relations, self.relations)
        return self.graph.with_triples(triples[triples[:, 1] >= 0])

    def _joined(self, some: np.ndarray, *more: np.ndarray | None) -> Graph:
        """``some`` are triples of ``graph``. Mostly they are all of them, and it serves again."""
        added = [each for each in more if each is not None and len(each)]
        if not added and len(some) == len(self.graph.triples):
            return self.graph
        return self.graph.with_triples(np.unique(np.concatenate([some, *added]), axis=0))
