"""The trained model, as people ask it: by name."""

from __future__ import annotations

import os
import warnings
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.datasets.graphs import Data, given_graph
from graphattn.errors import InputError, check_choice, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.reasoning.explanation import Explanation
from graphattn.reasoning.model import saved
from graphattn.reasoning.model.labels import labels_of
from graphattn.reasoning.model.reasoner import Learned, Reasoner
from graphattn.reasoning.model.reasons import explain
from graphattn.reasoning.running import machine


@dataclass(frozen=True)
class Answer:
    """``score`` is the entity's chance of being the missing answer, or 1 for a ``known`` fact."""

    entity: str
    score: float
    known: bool
    label: str | None = None


class LinkPredictor:
    """Answers questions about ``graph``. Get one from ``train`` or ``LinkPredictor.load``.

    Attributes:
        graph: what it reasons over: all that ``train`` read, or what was passed to ``on``.
        report: how training went.
    """

    def __init__(self, learned: Learned, graph: KnowledgeGraph, report: dict[str, Any]) -> None:
        self._learned, self.graph, self.report = learned, graph, report

    @staticmethod
    def load(path: str | os.PathLike[str], *, device: machine.Device = None) -> LinkPredictor:
        """Read a model folder. ``device`` defaults to a GPU if there is one."""
        device = machine.chosen_device(device)
        learned, graph, report = saved.load(path)
        learned.network.to(device)
        return LinkPredictor(learned, graph, report)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder, with the graph. An earlier model there is replaced in one step."""
        saved.save(path, self._learned, self.graph, self.report)

    def on(self, graph: Data) -> LinkPredictor:
        """The same model over another graph or file, whose entities may all be new."""
        kg, relations = given_graph(graph), self._learned.relations
        used = np.unique(kg._triples[:, 1]).tolist()
        unseen = [i for i in used if relations.exact(kg.relations[i]) is None]
        if len(unseen) == len(used):
            raise InputError(
                f"The graph has no triples with a relation that the model knows, which are "
                f"{relations!r}. Spell them the same way, or train on this graph."
            )
        if unseen:
            listed = Names(map(kg.relations.short, unseen))
            warnings.warn(
                f"Ignoring the triples of relations that the model never saw: {listed!r}.",
                stacklevel=2,
            )
        return LinkPredictor(self._learned, kg, self.report)

    def predict(
        self,
        *,
        relation: str,
        head: str | None = None,
        tail: str | None = None,
        top: int = 10,
        known: bool = True,
    ) -> list[Answer]:
        """The best tails for a ``head``, or heads for a ``tail``.

        The answers that the graph states come first, unless ``known=False`` leaves them out.
        """
        check_count("top", top)
        given = head if tail is None else tail
        if given is None or not (head is None or tail is None):
            raise InputError("Pass either head or tail: the model finds the other.")
        reasoner, names = self._reasoner, self.graph.entities
        query = np.array([names.index(given), self._relation(relation, backwards=head is None)])
        chances, stated = reasoner.chances(query), reasoner.known.answers(query[None])[1]
        first = stated[:top].tolist() if known else []
        new = reasoner.new_answers(query, chances)[: top - len(first)].tolist()
        rows = [(names[i], 1.0, True) for i in first]
        rows += [(names[i], float(chances[i]), False) for i in new]
        labels = labels_of(self.graph, (name for name, _, _ in rows))
        return [Answer(*row, labels.get(row[0])) for row in rows]

    def explain(
        self, head: str, relation: str, tail: str, *, side: str = "tail", top: int = 3
    ) -> Explanation:
        """The ``top`` rules and attended paths behind a triple's score as the answer on ``side``.

        A triple that the graph states is explained as if it were missing.
        """
        check_choice("side", side, ("head", "tail"))
        check_count("top", top)
        asked = self._relation(relation, backwards=side == "head")
        ends = [self.graph.entities.index(name) for name in (head, tail)]
        given, answer = ends if side == "tail" else ends[::-1]
        return explain(self._reasoner, np.array([given, asked, answer]), top)

    @cached_property
    def _reasoner(self) -> Reasoner:
        return Reasoner(self._learned, self.graph)

    def _relation_name(self, name: str) -> str:
        """In full. The graph need not have the relation."""
        return self._learned.relations[self._relation(name, backwards=False)]

    def _relation(self, name: str, *, backwards: bool) -> int:
        relations, kg = self._learned.relations, self.graph
        in_graph = kg.relations.find(name)
        found = (
            relations.find(name) if in_graph is None else relations.exact(kg.relations[in_graph])
        )
        if found is not None:
            return found + backwards * len(relations)
        if in_graph is not None:
            advice = " Train on a graph that has it."
        elif name in kg.properties:
            advice = " Its values are literals, and only links between entities are predicted."
        else:
            listed = Names(map(relations.short, range(len(relations))))
            advice = relations.suggest(name) or f" It knows {listed!r}."
        raise InputError(f"The model never saw the relation {name!r}.{advice}")

    def __repr__(self) -> str:
        return f"<LinkPredictor: {len(self._learned.relations):,} relations, on {self.graph!r}>"
