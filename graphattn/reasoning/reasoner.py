"""A model applied to one graph: the evidence for each answer, and the score that it adds up to."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch

from graphattn.reasoning.evidence.mixer import weighed
from graphattn.reasoning.evidence.rules import OwnRules
from graphattn.reasoning.evidence.source import Evidence, Features, gathered
from graphattn.reasoning.graph.index import edges_to
from graphattn.reasoning.model import Model
from graphattn.reasoning.view import View

_CERTAIN = 1e4  # A score that no evidence reaches.
# Without training, a score is attention's own, with a strong say for the user's rules.
_UNTRAINED = {"attention": 1.0} | {name: 2 * weight for name, weight in OwnRules.weights.items()}


class Reasoner:
    """``rows`` has each entity's row among the model's embeddings, where that is known already."""

    def __init__(self, model: Model, view: View, rows: np.ndarray | None = None) -> None:
        self.model, self.view = model, view
        self._rows = model.embedding_rows(view.kg) if rows is None else rows
        self.sources = model.sources(view, self._rows)
        size = 2 * len(model.relations)
        self._weights = model.weights or {n: np.full(size, w, "f") for n, w in _UNTRAINED.items()}

    def without(self, rows: np.ndarray, *, still_stated: bool = False) -> "Reasoner":
        """Over ``view.without(rows)``."""
        return Reasoner(self.model, self.view.without(rows, still_stated=still_stated), self._rows)

    @cached_property
    def certain(self) -> "Reasoner":
        """Without the weak triples."""
        return self.without(np.flatnonzero(self.view.graph.truth < 1))

    def evidence(self, queries: np.ndarray) -> Evidence:
        return gathered(self.sources, queries, self.model.closed(self.view))

    def shares(self, queries: np.ndarray) -> tuple[Evidence, np.ndarray]:
        """With the logarithm of each candidate's share among the answers that are not settled."""
        evidence = self.evidence(queries)
        scores = torch.from_numpy(np.sum([*self._terms(evidence, queries).values()], 0)).double()
        return evidence, evidence.candidates.log_shares(scores, evidence.counts).numpy()

    def scores(self, queries: np.ndarray) -> np.ndarray:
        """``[B, N]``, for ranking. Entailed answers come first."""
        evidence, log_share = self.shares(queries)
        scores = evidence.candidates.dense(log_share)
        scores[self.view.settled.answers(queries)] += _CERTAIN
        return scores

    def ranked(self, query: np.ndarray) -> Iterator[tuple[int, float]]:
        """Each answer that the graph does not state, best first, with its score. Those that are
        known to be false come last."""
        (candidates, count, _), log_share = self.shares(query[None])
        stated = self.view.stated.answers(query[None])[1]
        is_settled = self.view.settled.holds(edges_to(query, candidates.entity[:-1]))
        is_settled = np.append(is_settled, False)
        scores = np.where(count > 0, np.exp(log_share.clip(max=0)), is_settled)
        order = np.lexsort((-log_share, scores == 0, ~is_settled))
        for place in order[~np.isin(candidates.entity[order], stated)].tolist():
            entities = candidates.entity[place : place + 1]
            if place == candidates.others[0]:
                entities = np.setdiff1d(
                    np.arange(entities[0]), np.append(candidates.entity, stated)
                )
            yield from ((entity, float(scores[place])) for entity in entities.tolist())

    def lifts(self, query: np.ndarray) -> dict[str, float]:
        """How far each feature lifts an answer's log-odds above the average entity's."""
        evidence = self.evidence(query[None])
        candidates, terms = evidence.candidates, self._terms(evidence, query[None])
        (answer,) = candidates.find(np.zeros(1, int), query[2:])
        return {n: float(t[answer] - np.average(t, 0, candidates.count)) for n, t in terms.items()}

    def _terms(self, evidence: Evidence, queries: np.ndarray) -> Features:
        entity, relation = queries[evidence.candidates.query, :2].T
        plain = weighed(evidence.features, self._weights, relation)
        is_embedded = self._rows[entity] >= 0
        if not is_embedded.any():
            return plain
        full = weighed(evidence.features, self.model.embedded_weights, relation)
        return {
            name: np.where(is_embedded, term, plain.get(name, 0)) for name, term in full.items()
        }
