"""The link predictor, as people ask it: by name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from graphattn.datasets.graphs import Data, given_graph
from graphattn.errors import InputError, check_choice, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.kg.read.load import triple_rows
from graphattn.kg.read.options import Columns
from graphattn.kg.truths import MIN_TRUTH
from graphattn.logic import Rules
from graphattn.progress import Progress
from graphattn.reasoning import machine
from graphattn.reasoning.calibration import probabilities
from graphattn.reasoning.calibration.calibrator import Calibrator
from graphattn.reasoning.calibration.completion import likeliest
from graphattn.reasoning.calibration.queries import is_asked
from graphattn.reasoning.explaining import explain, tested
from graphattn.reasoning.explanation.result import Explanation
from graphattn.reasoning.graph.index import edges_to
from graphattn.reasoning.graph.labels import labels_of, relation_names
from graphattn.reasoning.model import Model, untrained
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.rules.entailment import Entailment, checked_rules
from graphattn.reasoning.storage import saved
from graphattn.reasoning.view import View


@dataclass(frozen=True)
class Answer:
    """``probability`` is that of the triple. ``score`` is the entity's share among the missing
    answers to this one question. Both are 1 for a ``known`` fact, and for an entailed one."""

    entity: str
    score: float
    known: bool
    label: str | None
    probability: float


class Suggestion(NamedTuple):
    """A triple that the graph does not state, in full names."""

    head: str
    relation: str
    tail: str
    probability: float


class LinkPredictor:
    """Answers questions about ``graph``. Get one from ``pretrained``, ``train`` or ``load``.

    Attributes:
        graph: what it reasons over: all that ``train`` read, or what was passed to it.
        report: how training went.
    """

    def __init__(
        self,
        model: Model,
        graph: KnowledgeGraph,
        report: dict[str, Any],
        calibrator: Calibrator | None = None,
    ) -> None:
        self._model, self.graph, self.report = model, graph, report
        self._calibrator = calibrator
        self._shows_progress = False

    @staticmethod
    def pretrained(
        graph: Data,
        *,
        rules: Rules | None = None,
        ontology: bool = True,
        min_truth: float = MIN_TRUTH,
        device: machine.Device = None,
    ) -> LinkPredictor:
        """The reasoner that comes with the package, over any graph. It needs no training.

        Args:
            graph: A graph, files, a folder (its ``train`` is read) or a bundled set's name.
            rules: Your own. They mean what they mean in ``Rules.infer``.
            ontology: Whether the graph's RDFS and OWL axioms count.
            min_truth: Weak triples from this probability up are edges for the network.
            device: Defaults to a GPU if there is one.
        """
        device, kg = machine.chosen_device(device), given_graph(graph)
        model = untrained(checked_rules(rules, kg), ontology, min_truth)
        model.network.to(device)
        return LinkPredictor(model, kg, {"seed": 0, "steps": 0}).on(kg)

    @staticmethod
    def load(
        path: str | os.PathLike[str], *, device: machine.Device = None, ontology: bool = True
    ) -> LinkPredictor:
        """Read a model folder. With ``ontology=False`` the graph's axioms do not count, even if
        they did in training. ``device`` defaults to a GPU if there is one."""
        device = machine.chosen_device(device)
        model, graph, report, calibrator = saved.load(path)
        model.network.to(device)
        model = replace(model, ontology=model.ontology and ontology)
        return LinkPredictor(model, graph, report, calibrator)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder, with the graph. An earlier model there is replaced in one step."""
        saved.save(path, saved.Saved(self._model, self.graph, self.report, self._calibrator))

    def on(self, graph: Data) -> LinkPredictor:
        """The same model over another graph or file, whose entities may all be new."""
        kg, model = given_graph(graph), self._model
        if len(model.trained_on):
            _check_relations(kg, model.relations)
            return LinkPredictor(model, kg, self.report, self._calibrator)
        entailment = Entailment(model.rules, kg, ontology=model.ontology)
        relations = relation_names(kg, [*kg.relations, *entailment.new_relations])
        if not relations:
            raise InputError("The graph has no triples between entities, so none can be predicted.")
        other = LinkPredictor(replace(model, relations=relations), kg, self.report)
        other._entailment = entailment
        return other

    def predict(
        self,
        *,
        relation: str,
        head: str | None = None,
        tail: str | None = None,
        top: int = 10,
        known: bool = True,
    ) -> list[Answer]:
        """The best tails for a ``head``, or heads for a ``tail``, by ``score``.

        The answers that the graph states come first, unless ``known=False`` leaves them out, and
        then those that its ontology and the rules entail. None would break a constraint.
        """
        check_count("top", top)
        given = head if tail is None else tail
        if given is None or not (head is None or tail is None):
            raise InputError("Pass either head or tail: the model finds the other.")
        reasoner, names = self._reasoner, self.graph.entities
        query = np.array([names.index(given), self._relation(relation, backwards=head is None)])
        stated = reasoner.view.stated.answers(query[None])[1][: top * known].tolist()
        ranked = ((*query.tolist(), *each) for each in reasoner.ranked(query))
        new = self._allowed(ranked, top - len(stated))
        rows = [*((entity, 1.0) for entity in stated), *(row[2:] for row in new)]
        probability = self._estimate(edges_to(query, [entity for entity, _ in rows])).tolist()
        labels = labels_of(self.graph, (names[entity] for entity, _ in rows))
        return [
            Answer(names[entity], score, n < len(stated), labels.get(names[entity]), probability[n])
            for n, (entity, score) in enumerate(rows)
        ]

    def complete(
        self,
        top: int | None = 100,
        *,
        relation: str | None = None,
        min_probability: float = 0.0,
        entailed: bool = True,
    ) -> list[Suggestion]:
        """The likeliest triples that the graph does not state, best first.

        Args:
            top: How many. None asks every plausible query, and needs a ``min_probability``.
            relation: Only of this relation.
            entailed: Whether to list what the ontology and the rules make certain.
        """
        if not (isinstance(min_probability, Real) and 0 <= min_probability <= 1):
            raise InputError(f"min_probability is {min_probability!r}, but must be from 0 to 1.")
        if top is not None or not min_probability:
            check_count("top", top)
        relations, names = self._model.relations, self.graph.entities
        of_data = np.flatnonzero(~self._view.is_schema_relation)
        wanted = of_data if relation is None else [self._relation(relation)]
        self._entailment.warn_if_broken()
        reasoner, calibrator = self._calibrated
        with self._progress("completing") as progress:
            triples, probability = likeliest(
                reasoner, calibrator, np.array(wanted), top, min_probability, progress
            )
        kept = (entailed | (probability < 1)) & self._makes_sense(triples)
        rows = ((*triples[row].tolist(), float(probability[row])) for row in np.flatnonzero(kept))
        return [
            Suggestion(names[h], relations[r], names[t], p)
            for h, r, t, p in self._allowed(rows, len(triples) if top is None else top)
        ]

    def score(self, triples: Any, *, columns: Columns | None = None) -> list[float]:
        """The probability of each (head, relation, tail) in a list, a file or a data frame.

        It is 1 for what the graph states or entails, and 0 for what it knows to be false, or what
        would break a constraint.
        """
        ids = []
        for position, triple in enumerate(triple_rows(triples, columns=columns)):
            try:
                ids.append(self._ids(triple))
            except InputError as error:
                raise InputError(f"Triple {position + 1:,} is {triple!r:.200}: {error}") from None
        edges = np.array(ids, int).reshape(-1, 3)
        probability = self._estimate(edges)
        probability[self._view.are_ruled_out(edges)] = 0
        return probability.tolist()

    def explain(
        self, head: str, relation: str, tail: str, *, side: str = "tail", top: int = 3
    ) -> Explanation:
        """The ``top`` rules and attended paths behind a triple's score as the answer on ``side``.

        A triple that the graph states is explained as if it were missing.
        """
        check_choice("side", side, ("head", "tail"))
        check_count("top", top)
        query = self._query((head, relation, tail), backwards=side == "head")
        reasoner, (estimator, calibrator) = self._reasoner, self._calibrated
        (edge,) = self._view.graph.find(query[None])
        if self._view.stated.holds(query[None])[0]:
            stated, is_same = self._view.graph.triple_of[[edge]], estimator is reasoner
            reasoner = reasoner.without(stated)
            estimator = reasoner if is_same else estimator.without(stated)
        (probability,) = probabilities.estimate(estimator, calibrator, query[None]).tolist()
        probability *= not self._view.false.holds(query[None])[0]
        return tested(explain(reasoner, self._view.miner, query, top, probability), reasoner, query)

    def _reasons(self, suggestion: Suggestion) -> Explanation:
        """From the side that its probability comes from, and without the costly test."""
        asks_tail = is_asked(self._view.statistics)[self._relation(suggestion.relation)]
        query = self._query(suggestion[:3], backwards=not asks_tail)
        return explain(
            self._reasoner, self._view.miner, query, 2, suggestion.probability, max_checked=0
        )

    @cached_property
    def _entailment(self) -> Entailment:
        return Entailment(self._model.rules, self.graph, ontology=self._model.ontology)

    @cached_property
    def _view(self) -> View:
        return View(self._entailment, self._model.relations, self._model.min_truth)

    @cached_property
    def _reasoner(self) -> Reasoner:
        return Reasoner(self._model, self._view)

    @cached_property
    def _calibrated(self) -> tuple[Reasoner, Calibrator]:
        """Training's calibrator holds for its own graph. Any other is fitted by hiding triples,
        and then does without the embeddings, which would have seen those."""
        model, reasoner = self._model, self._reasoner
        if self._calibrator and model.is_familiar_with(self.graph):
            return reasoner, self._calibrator
        if model.embeddings:
            reasoner = Reasoner(replace(model, embeddings=None), self._view)
        with self._progress("calibrating") as progress:
            return reasoner, probabilities.calibrate(probabilities.hiding(reasoner), progress)

    def _estimate(self, edges: np.ndarray) -> np.ndarray:
        reasoner, calibrator = self._calibrated
        with Progress("scoring", self._shows_progress and len(edges) > 1000) as progress:
            return probabilities.estimate(reasoner, calibrator, edges, progress)

    def _allowed(self, rows: Iterator[tuple[Any, ...]], count: int) -> list[tuple[Any, ...]]:
        """The first ``count`` rows that are not ruled out. A row starts with an edge."""
        found: list[tuple[Any, ...]] = []
        refused = 0
        while len(found) < count and (tried := [*islice(rows, count - len(found) + refused)]):
            edges = np.array([row[:3] for row in tried])
            places = np.flatnonzero(self._makes_sense(edges))
            places = places[~self._view.are_ruled_out(edges[places])]
            found += [tried[place] for place in places]
            refused += len(tried) - len(places)
        return found[:count]

    def _makes_sense(self, edges: np.ndarray) -> np.ndarray:
        """The ontology's own terms are answers only to a question about the ontology."""
        view, size = self._view, len(self._model.relations)
        return view.is_schema_relation[edges[:, 1] % size] | view.are_assertions(edges)

    def _progress(self, stage: str) -> Progress:
        return Progress(stage, self._shows_progress)

    def _query(self, triple: Sequence[str], *, backwards: bool) -> np.ndarray:
        head, relation, tail = self._ids(triple)
        size = len(self._model.relations)
        return np.array([tail, relation + size, head] if backwards else [head, relation, tail])

    def _ids(self, triple: Sequence[str]) -> tuple[int, int, int]:
        if isinstance(triple, Suggestion):
            triple = triple[:3]
        if isinstance(triple, str) or not hasattr(triple, "__len__") or len(triple) != 3:
            raise InputError("A triple is a head, a relation and a tail.")
        relation, entities = self._relation(triple[1]), self.graph.entities
        return entities.index(triple[0]), relation, entities.index(triple[2])

    def _relation_name(self, name: str) -> str:
        """In full. The graph need not have the relation."""
        return self._model.relations[self._relation(name)]

    def _relation(self, name: str, *, backwards: bool = False) -> int:
        relations, kg = self._model.relations, self.graph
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
        lacks = "The model never saw the" if len(self._model.trained_on) else "The graph has no"
        raise InputError(f"{lacks} relation {name!r}.{advice}")

    def __repr__(self) -> str:
        return f"<LinkPredictor: {len(self._model.relations):,} relations, on {self.graph!r}>"


def _check_relations(kg: KnowledgeGraph, relations: Names) -> None:
    used = np.unique(kg.triple_array[:, 1]).tolist()
    unseen = [i for i in used if relations.exact(kg.relations[i]) is None]
    if len(unseen) == len(used):
        raise InputError(
            f"The graph has no triples with a relation that the model knows, which are "
            f"{relations!r}. Spell them the same way, or ask the graph without a trained model."
        )
    if unseen:
        listed = Names(map(kg.relations.short, unseen))
        warnings.warn(
            f"Ignoring the triples of relations that the model never saw: {listed!r}.", stacklevel=3
        )
