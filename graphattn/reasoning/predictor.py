"""The link predictor, as people ask it: by name."""

from __future__ import annotations

import math
import os
import warnings
from collections.abc import Iterable, Sequence, Sized
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.datasets.graphs import Data, given_graph
from graphattn.errors import InputError, check_choice, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.growth import grown
from graphattn.kg.names import Names
from graphattn.kg.read.load import triple_rows
from graphattn.kg.read.options import Columns
from graphattn.kg.statements import Statement
from graphattn.kg.truths import MIN_TRUTH, check_probability
from graphattn.logic import Rules
from graphattn.progress import Progress
from graphattn.reasoning import listing, machine
from graphattn.reasoning.audit.duplicates import Likeness
from graphattn.reasoning.audit.findings import Finding, audit
from graphattn.reasoning.calibration import fitting
from graphattn.reasoning.calibration.calibrator import Calibrator
from graphattn.reasoning.calibration.estimator import Estimator
from graphattn.reasoning.evidence.mixer import widened
from graphattn.reasoning.evidence.numbers import Numbers
from graphattn.reasoning.evidence.text import Text
from graphattn.reasoning.explaining import explain, tested
from graphattn.reasoning.explanation.result import Explanation
from graphattn.reasoning.graph.labels import relation_names
from graphattn.reasoning.listing import Suggestion as Suggestion
from graphattn.reasoning.model import Model, untrained
from graphattn.reasoning.questions.asking import Asked, Solution, WideQuestion, solutions
from graphattn.reasoning.questions.memory import Remembering
from graphattn.reasoning.questions.search import BEAM
from graphattn.reasoning.reasoner import Reasoner
from graphattn.reasoning.rules.entailment import Entailment, checked_rules
from graphattn.reasoning.storage import cache, saved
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
        progress: bool = False,
    ) -> None:
        self._model, self.graph, self.report = model, graph, report
        self._calibrator, self._shows_progress = calibrator, progress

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
            device: ``"cpu"``, the default, ``"cuda"`` or ``"cuda:N"``.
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
        they did in training. ``device`` defaults to the CPU."""
        device = machine.chosen_device(device)
        model, graph, report, calibrator = saved.load(path)
        model.network.to(device)
        if model.ontology and not ontology:
            model, calibrator = replace(model, ontology=False), None
        return LinkPredictor(model, graph, report, calibrator)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model folder, with the graph and its calibration. An earlier model there is
        replaced in one step."""
        in_a_hurry = self.report.get("stopped") in ("interrupted", "time")
        calibrator = self._calibrator if in_a_hurry else self._estimator.calibrator
        model = self._model if in_a_hurry else self._reasoner.model
        saved.save(path, saved.Saved(model, self.graph, self.report, calibrator))

    def on(self, graph: Data) -> LinkPredictor:
        """The same model over another graph or file, whose entities may all be new."""
        model = self._model
        if not len(model.trained_on):  # Its relations and weights were those of this graph.
            model = replace(model, relations=Names([]), weights={})
        return self._other(model, given_graph(graph))

    def add(self, triples: Any) -> LinkPredictor:
        """A predictor for this graph with more statements, which keeps this one's calibration.

        ``triples`` are rows as for ``KnowledgeGraph.from_triples``, or rows of three names and a
        probability, or a graph, a file or a data frame. A name that the graph does not know is a
        new one. A later verdict on a triple replaces an earlier one.
        """
        kg = grown(self.graph, triples, self._model.relations)
        other = self._other(self._reasoner.model, kg)
        columns = "attribute_array", "attribute_truth_array"
        if all(np.array_equal(getattr(kg, name), getattr(self.graph, name)) for name in columns):
            other._view = replace(other._view, values=self._view.values)
        other._calibrator, other._shows_progress = self._estimator.calibrator, self._shows_progress
        if not (
            np.array_equal(kg.false_triples, self.graph.false_triples)
            and np.array_equal(other._view.confirmed.triples, self._view.confirmed.triples)
        ):
            other._calibrator = fitting.review(other._reasoner, other._calibrator)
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
        """The likeliest tails for a ``head``, or heads for a ``tail``.

        The answers that the graph states come first, unless ``known=False`` leaves them out, and
        then those that its ontology and the rules entail. None would break a constraint.
        """
        check_count("top", top)
        given = head if tail is None else tail
        if given is None or not (head is None or tail is None):
            raise InputError("Pass either head or tail: the model finds the other.")
        names = self.graph.entities
        query = np.array([names.index(given), self._relation(relation, backwards=head is None)])
        stated = self._view.stated.answers(query[None])[1][:top].tolist() if known else []
        rows = [(entity, 1.0, 1.0) for entity in stated]
        rows += listing.best_answers(self._estimator, query, top - len(stated))
        return [
            Answer(names[entity], score, n < len(stated), names.label(entity) or None, probability)
            for n, (entity, score, probability) in enumerate(rows)
        ]

    def complete(
        self,
        top: int | None = 100,
        *,
        relation: str | None = None,
        min_probability: float = 0.0,
        entailed: bool = False,
        skip_relations: Iterable[str] = (),
    ) -> list[Suggestion]:
        """The likeliest triples about the data that the graph does not state, best first.

        Args:
            top: How many. None asks every plausible query, and needs a ``min_probability``.
            relation: Only of this relation, which may be one of the ontology's.
            entailed: Whether to list what the ontology and the rules make certain.
            skip_relations: None of these relations.
        """
        check_probability("min_probability", min_probability)
        if top is not None or not min_probability:
            check_count("top", top)
        of_data = np.flatnonzero(~self._view.is_schema_relation)
        skipped = [skip_relations] if isinstance(skip_relations, str) else skip_relations
        wanted = of_data if relation is None else [self._relation(relation)]
        wanted = np.setdiff1d(wanted, [self._relation(name) for name in skipped])
        self._entailment.warn_if_broken()
        estimator = self._estimator
        with self._progress("completing") as progress:
            found = listing.best_triples(
                estimator, wanted, top, min_probability, entailed, progress
            )
        return self._named(*found)

    def ask(
        self, query: str, top: int | None = 20, *, min_probability: float = 0.0, beam: int = BEAM
    ) -> list[Solution]:
        """The answers to a question of several steps: the certain ones, then the likeliest others.

        Args:
            query: A rule's body, in which a variable that starts with ``_`` may be anything, or a
                SPARQL ``SELECT``.
            top: How many. None gives all that the search finds.
            beam: From how many entities each step predicts. If that leaves out a likely one, there
                is a warning.
        """
        return self._asked(query, top, min_probability, beam)[1]

    def score(self, triples: Any, *, columns: Columns | None = None) -> list[float]:
        """The probability of each (head, relation, tail) in a list, a file or a data frame.

        It is 1 for what the graph states or entails, and 0 for what it knows to be false, or what
        would break a constraint. A row with a name that the graph lacks gets NaN, and a warning
        that names it. If every row has one, that is an error.
        """
        scored, problems = self._scored(triple_rows(triples, columns=columns))
        for problem in problems.values():
            warnings.warn(f"{problem} Its probability is NaN.", stacklevel=2)
        return [each.probability for each in scored]

    def explain(
        self, head: str, relation: str, tail: str, *, side: str = "tail", top: int = 3
    ) -> Explanation:
        """The ``top`` reasons of each kind for a triple's score as the answer on ``side``.

        A triple that the graph states is explained as if it were missing.
        """
        check_choice("side", side, ("head", "tail"))
        check_count("top", top)
        view, query = self._view, self._query((head, relation, tail), backwards=side == "head")
        reasoner, calibrator = self._estimator
        if view.graph.holds(query[None])[0]:
            reasoner = reasoner.without(view.graph.triple_of[view.graph.find(query[None])])
        (probability,) = Estimator(reasoner, calibrator).estimate(query[None]).tolist()
        return tested(explain(reasoner, view.miner, query, top, probability), reasoner, query)

    def audit(self, top: int = 100, *, shapes: Data | None = None) -> list[Finding]:
        """The graph's likeliest mistakes, worst first, each with a reason. A clean graph has few.

        SHACL shapes in the graph count, and so do ``shapes``, a file or a graph. They need pySHACL.
        """
        return [finding for finding, _ in self._audited(top, shapes)]

    def similar(self, entity: str, *, top: int = 10) -> list[tuple[str, float]]:
        """The entities whose statements and name are most like this one's, each with a similarity
        from 0 to 1. Those with nothing in common are left out."""
        check_count("top", top)
        names = self.graph.entities
        return [(names[n], value) for n, value in self._likeness.nearest(names.index(entity), top)]

    def _asked(
        self, query: str, top: int | None, min_probability: float, beam: int
    ) -> tuple[list[str], list[Solution]]:
        """The question's variables, and its answers."""
        check_probability("min_probability", min_probability)
        top, beam = top if top is None else check_count("top", top), check_count("beam", beam)
        asked = Asked.of(query, self._view)  # A mistake is told before the wait for calibration.
        self._entailment.warn_if_broken()
        found, note = solutions(self._remembering, asked, top, min_probability, beam)
        if note:
            warnings.warn(note, WideQuestion, stacklevel=3)
        return [*asked.shown.values()], found

    def _audited(self, top: int, shapes: Data | None) -> list[tuple[Finding, Statement]]:
        """Embeddings have seen the statements that are to be judged, so they take no part."""
        check_count("top", top)
        given = None if shapes is None else given_graph(shapes)
        reasoner = Reasoner(replace(self._reasoner.model, embeddings=None), self._view)
        with self._progress("auditing") as progress:
            return audit(reasoner, self._likeness, top, given, progress)

    def _scored(self, rows: Iterable[Sequence[str]]) -> tuple[list[Suggestion], dict[int, str]]:
        """Each row in full names with its probability, and by row what is wrong with its names."""
        rows, ids, problems = list(rows), {}, {}
        for position, row in enumerate(rows):
            where = f"Triple {position + 1:,} is {row!r:.200}"
            is_row = isinstance(row, Sized) and not isinstance(row, str)
            if not (is_row and (len(row) == 3 or isinstance(row, Suggestion))):
                raise InputError(f"{where}: a triple is a head, a relation and a tail.")
            try:
                ids[position] = self._query(row)
            except InputError as error:
                problems[position] = f"{where}: {error}"
        if problems and not ids:
            raise InputError(problems[0])
        edges, estimator = np.array([*ids.values()], int).reshape(-1, 3), self._estimator
        with Progress("scoring", self._shows_progress and len(edges) > 1000) as progress:
            probability = estimator.estimate(edges, progress) * ~self._view.are_ruled_out(edges)
        known = dict(zip(ids, self._named(edges, probability), strict=True))
        return [
            known.get(n) or Suggestion(row[0], row[1], row[2], math.nan)
            for n, row in enumerate(rows)
        ], problems

    def _named(self, triples: np.ndarray, probability: np.ndarray) -> list[Suggestion]:
        entities, relations = self.graph.entities, self._model.relations
        rows = zip(triples.tolist(), probability.tolist(), strict=True)
        return [Suggestion(entities[h], relations[r], entities[t], p) for (h, r, t), p in rows]

    def _other(self, model: Model, kg: KnowledgeGraph) -> LinkPredictor:
        """A trained model keeps its relations. The pretrained network takes on the graph's, after
        any that it has."""
        if len(model.trained_on):
            _check_relations(kg, model.relations)
            return LinkPredictor(model, kg, self.report)
        entailment = Entailment(model.rules, kg, ontology=model.ontology)
        names = dict.fromkeys([*model.relations, *kg.relations, *entailment.new_relations])
        if not names:
            raise InputError("The graph has no triples between entities, so none can be predicted.")
        weights = widened(model.weights, len(names))
        model = replace(model, relations=relation_names(kg, list(names)), weights=weights)
        other = LinkPredictor(model, kg, self.report)
        other._entailment = entailment
        return other

    @cached_property
    def _entailment(self) -> Entailment:
        return Entailment(self._model.rules, self.graph, ontology=self._model.ontology)

    @cached_property
    def _view(self) -> View:
        return View.of(self._entailment, self._model.relations, self._model.min_truth)

    @cached_property
    def _likeness(self) -> Likeness:
        return Likeness(self._view)

    @cached_property
    def _reasoner(self) -> Reasoner:
        """Without training, hidden triples tell how much a graph's text and numbers count."""
        model = self._model
        if len(model.trained_on):
            return Reasoner(model, self._view)
        reasoner = Reasoner(replace(model, weights={}), self._view)
        of_literals = [each for each in reasoner.sources if isinstance(each, Text | Numbers)]
        if all(model.weights.keys() >= each.weights.keys() for each in of_literals):
            return Reasoner(model, self._view)
        with self._progress("weighing") as progress:
            weights = cache.kept(
                "weights", model, self.graph, lambda: fitting.weigh(reasoner, progress)
            )
        return Reasoner(replace(model, weights=weights), self._view)

    @cached_property
    def _estimator(self) -> Estimator:
        reasoner = self._reasoner

        def fit() -> dict[str, np.ndarray]:
            with self._progress("calibrating") as progress:
                return fitting.review(reasoner, fitting.calibrate(reasoner, progress))._asdict()

        if self._calibrator is None:
            self._calibrator = Calibrator(**cache.kept("calibration", self._model, self.graph, fit))
        return Estimator(reasoner, self._calibrator)

    @cached_property
    def _remembering(self) -> Remembering:
        return Remembering(*self._estimator)

    def _progress(self, stage: str) -> Progress:
        return Progress(stage, self._shows_progress)

    def _query(self, triple: Sequence[str], *, backwards: bool = False) -> np.ndarray:
        """In ids, and with ``backwards`` from the tail to the head."""
        relation = self._relation(triple[1], backwards=backwards)
        head, tail = map(self.graph.entities.index, (triple[0], triple[2]))
        return np.array([tail, relation, head] if backwards else [head, relation, tail])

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
            f"Ignoring the triples of relations that the model never saw: {listed!r}.", stacklevel=4
        )
