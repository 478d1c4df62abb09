"""A knowledge graph as the link predictor reads it."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.kg.schema import Schema
from graphattn.logic import Violation
from graphattn.reasoning.graph.index import Graph, forwards, ids_among, renumbered
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.rules.entailment import Entailment
from graphattn.reasoning.rules.mining import Miner


@dataclass(frozen=True)
class View:
    """Each ``Graph`` here has the entity ids of ``kg``, and relation ids by ``relations``.

    Attributes:
        withheld: triples that are no evidence, but still count as stated.
    """

    entailment: Entailment
    relations: Names
    min_truth: float
    withheld: np.ndarray | None = None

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
    def miner(self) -> Miner:
        return Miner(self.graph)

    @cached_property
    def is_schema_relation(self) -> np.ndarray:
        """``[R]``: whether each relation is one that axioms are written with."""
        schema, ids = self._schema
        return schema.is_schema_relation[ids]

    def are_assertions(self, edges: np.ndarray) -> np.ndarray:
        """Whether each is about the data, and not about the ontology's own terms."""
        (schema, ids), triples = self._schema, forwards(edges, len(self.relations))
        triples[:, 1] = ids[triples[:, 1]]
        return schema.is_assertion(triples)

    @cached_property
    def _schema(self) -> tuple[Schema, np.ndarray]:
        """With the id that it has for each of ``relations``."""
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
        triples = renumbered(self.kg.false_triples, self.kg.relations, self.relations)
        return self.graph.with_triples(triples[triples[:, 1] >= 0])

    @cached_property
    def derived(self) -> Graph:
        """The weak triples and those that rules add, each as true as its best proof."""
        return self.entailment.derived(self.relations)

    @cached_property
    def probable(self) -> Graph:
        """``derived`` with the probabilities that ``infer`` gives, which scores do without."""
        return self.entailment.derived(self.relations, exact=True)

    @cached_property
    def settled(self) -> Graph:
        """The triples that are not predicted: the evidence itself, and what is entailed."""
        entailed = self.derived.triples[self.derived.truth == 1]
        return self._joined(self.graph.triples, self.withheld, entailed)

    def without(self, rows: np.ndarray, *, still_stated: bool = False) -> "View":
        """With these rows of ``graph.triples`` gone. Those that are ``still_stated`` only cease to
        be evidence, and do not compete with other answers."""
        rest = self.kg.with_triples(np.delete(self.kg.triple_array, self._rows[rows], 0))
        withheld = self.graph.triples[rows] if still_stated else None
        return replace(self, entailment=self.entailment.on(rest), withheld=withheld)

    def violations(self, edges: np.ndarray) -> dict[int, Violation]:
        """By row, the constraint that each would break if it alone were added to the graph."""
        rows = np.flatnonzero(~self.stated.holds(edges) & (self.derived.truth_of(edges) < 1))
        triples = forwards(edges[rows], self.graph.num_relations)
        broken = self.entailment.violations(triples, self.relations)
        return {int(rows[place]): violation for place, violation in broken.items()}

    def are_ruled_out(self, edges: np.ndarray) -> np.ndarray:
        """Whether each is known to be false, or would break a constraint."""
        ruled_out = self.false.holds(edges)
        rows = np.flatnonzero(~ruled_out)
        ruled_out[rows[list(self.violations(edges[rows]))]] = True
        return ruled_out

    @cached_property
    def _rows(self) -> np.ndarray:
        """Where each triple of ``graph`` is in ``kg``."""
        kg = self.kg
        is_known = renumbered(kg.triple_array, kg.relations, self.relations)[:, 1] >= 0
        return np.flatnonzero(is_known & (kg.triple_truth_array >= self.min_truth))

    def _joined(self, some: np.ndarray, *more: np.ndarray | None) -> Graph:
        """``some`` are triples of ``graph``. Mostly they are all of them, and it serves again."""
        added = [each for each in more if each is not None and len(each)]
        if not added and len(some) == len(self.graph.triples):
            return self.graph
        return self.graph.with_triples(np.unique(np.concatenate([some, *added]), axis=0))
