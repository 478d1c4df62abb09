"""A trained classifier, and the labels that it gives."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch

from graphattn import render
from graphattn.classification import storage
from graphattn.classification.ensemble import Models
from graphattn.classification.given import by_entity, to_predict
from graphattn.classification.graphs import with_ids_of, without
from graphattn.classification.paths import PathGraph
from graphattn.classification.population import unlabelled
from graphattn.classification.reasons import Explainer, Reasons, edge_text
from graphattn.classification.views import surroundings
from graphattn.errors import InputError, check_count
from graphattn.files.table import write_table
from graphattn.kg import KnowledgeGraph
from graphattn.kg.graph import check_graph


class Classifier:
    """What ``classify`` has learned, with the graph and the labels that it learned from.

    Attributes:
        kg: That graph, less its statements below ``min_truth``.
        labels: Each training entity's label.
    """

    def __init__(self, state: storage.State) -> None:
        self._state, self.kg = state, state.kg
        labelled = np.flatnonzero(state.classes >= 0).tolist()
        self.labels = {self.kg.entities[e]: state.labels[state.classes[e]] for e in labelled}
        visible = state.leaks.hidden_in(state.kg, state.classes)
        self._graph = PathGraph(visible, hub_sample=state.hub_sample)
        views = surroundings(self._graph, state.learned.entities)
        self._models = Models(state.learned, views, state.classes)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> "Classifier":
        """Open a folder that ``save`` wrote. No code is run."""
        with torch.inference_mode(False):
            return storage.ARCHIVE.read(folder, lambda contents: cls(storage.decoded(contents)))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write three files, ``classifier.*``, into ``folder``, which is made if need be."""
        storage.save(folder, self._state)

    def predict(
        self, kg: KnowledgeGraph | None = None, *, entities: Iterable[str] | None = None
    ) -> "Classification":
        """Label entities, with no more training.

        Args:
            kg: By default the graph of the training. Another one takes its place: entities are
                matched by name and may be new, and predicates that are new are not read.
            entities: By default, as for ``classify``.
        """
        state, graph = self._state, self._graph
        named, classes = self._numbered(kg)
        if kg is not None:
            graph = graph.on(state.leaks.hidden_in(named, classes))
        entities = self.unlabelled(kg) if entities is None else entities
        wanted = to_predict(named, classes, entities)
        probabilities = self._models.probabilities(graph, wanted)

        stated, answers = state.leaks.stated(named), {}
        for entity, row in zip(wanted.tolist(), probabilities, strict=True):
            rows = stated.get(entity, {})
            allowed = list(rows) or list(range(len(row)))
            shares = row[allowed].clip(min=1e-30)
            best = allowed[shares.argmax()]
            confidence = shares.max() / shares.sum()
            answers[named.entities[entity]] = _Answer(entity, best, confidence, rows.get(best))
        return Classification(
            {name: state.labels[answer.label] for name, answer in answers.items()},
            {name: float(answer.confidence) for name, answer in answers.items()},
            state.validation_accuracy,
            [name for name, answer in answers.items() if answer.stated_in is not None],
            self,
            named,
            graph,
            answers,
        )

    def unlabelled(self, kg: KnowledgeGraph | None = None, *, any_class: bool = False) -> list[str]:
        """The entities that ``predict`` labels by default, or with ``any_class`` all it can."""
        named, classes = self._numbered(kg)
        found = unlabelled(named, classes, self._state.types[: 0 if any_class else None])
        names = (named.entities[entity] for entity in found.tolist())
        return [name for name in names if kg is None or kg.entities.exact(name) is not None]

    def _numbered(self, kg: KnowledgeGraph | None) -> tuple[KnowledgeGraph, np.ndarray]:
        """The graph with the ids of the training, and the class of each of its entities."""
        named, classes = self.kg, self._state.classes
        if kg is not None:
            check_graph(kg)
            named = with_ids_of(self.kg, kg, self._state.min_truth)
        return named, np.pad(classes, (0, len(named.entities) - len(classes)), constant_values=-1)

    def __repr__(self) -> str:
        return f"Classifier(labelled={len(self.labels)}, kg={self.kg!r})"


@dataclass(frozen=True)
class _Answer:
    entity: int
    label: int
    confidence: float
    stated_in: int | None  # The row of the statement that the label is read off, if any.


@dataclass(frozen=True)
class Classification:
    """What ``classify`` returns.

    Attributes:
        predictions: A label for each entity that was asked about, by its full name.
        confidences: The probability of each of those labels.
        validation_accuracy: Cross-validated, every choice included, with only the kinds of
            statement that the entities to predict have too. Labels that are read off do not count.
        read_off: The entities whose label the graph states.
        classifier: To save, and to label other entities with.
    """

    predictions: dict[str, str] = field(repr=False)
    confidences: dict[str, float] = field(repr=False)
    validation_accuracy: float
    read_off: list[str] = field(repr=False)
    classifier: Classifier = field(repr=False, compare=False)
    _kg: KnowledgeGraph = field(repr=False, compare=False)
    _graph: PathGraph = field(repr=False, compare=False)
    _answers: dict[str, _Answer] = field(repr=False, compare=False)

    def accuracy(self, labels: Mapping[str, str]) -> float:
        """The share of these entities whose label in ``predictions`` is right."""
        expected, names = by_entity(self._kg, labels), self.classifier._state.labels
        hits = (names[self._answer(each).label] == label for each, label in expected.items())
        return sum(hits) / len(expected)

    def reasons(self, entities: Iterable[str] | None = None, *, top: int = 3) -> list[Reasons]:
        """Up to ``top`` rules and edges behind the label of each entity: by default, of all."""
        names = self.predictions if entities is None else entities
        names = [names] if isinstance(names, str) else names
        answers = [self._answer(self._kg.entities.index(name)) for name in names]
        return [reasons for reasons, _ in self._reasons(answers, top)]

    def explain(self, entity: str, *, top: int = 3) -> Reasons:
        """The reasons for one label, put to a test: how sure is the model without those edges?"""
        answer = self._answer(self._kg.entities.index(entity))
        [(reasons, rows)] = self._reasons([answer], top)
        graph = self._graph.on(without(self._graph.kg, rows))
        left = self.classifier._models.probabilities(graph, np.array([answer.entity]))
        return replace(reasons, confidence_without=float(left[0, answer.label]))

    def _table(self) -> render.Table:
        """For ``to_frame``."""
        entities, labels = self.predictions.keys(), self.predictions.values()
        confidences = map(self.confidences.__getitem__, entities)
        return render.by_columns({"entity": entities, "label": labels, "confidence": confidences})

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write entity, label and confidence: as CSV if the name ends in ``.csv``, else as TSV."""
        rows = ((e, label, f"{self.confidences[e]:.4f}") for e, label in self.predictions.items())
        write_table(path, [("entity", "label", "confidence"), *rows])

    def _answer(self, entity: int) -> _Answer:
        if (name := self._kg.entities[entity]) not in self._answers:
            raise InputError(f"{name!r} has no prediction. List it in classify's entities=.")
        return self._answers[name]

    def _reasons(self, answers: list[_Answer], top: int) -> list[tuple[Reasons, list[int]]]:
        """With the rows of the model's graph that each names."""
        asked = np.array([(each.entity, each.label) for each in answers], np.int64).reshape(-1, 2)
        (entities, labels), top = asked.T, check_count("top", top)
        with torch.inference_mode(False):
            evidence = list(self._explainer.evidence(entities, labels, top))
        found = []
        for answer, (rules, edges, rows) in zip(answers, evidence, strict=True):
            name, is_stated = self._kg.entities[answer.entity], answer.stated_in is not None
            if answer.stated_in is not None:
                rules, edges, rows = [], [edge_text(self._kg, answer.stated_in)], []
            label, confidence = self.predictions[name], self.confidences[name]
            found.append((Reasons(name, label, confidence, is_stated, rules, edges), rows))
        return found

    @cached_property
    def _explainer(self) -> Explainer:
        state = self.classifier._state
        return Explainer(self.classifier._models, self._graph, state.classes, state.labels)
