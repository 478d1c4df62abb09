"""A model applied to one graph: the evidence for each answer, and the score that it adds up to."""

from collections.abc import Iterator
from copy import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch

from graphattn.datasets.entailed import is_weak, with_triples
from graphattn.kg import KnowledgeGraph
from graphattn.logic import Violation
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.evidence.entailment import Derived, Entailment
from graphattn.reasoning.evidence.model import Model
from graphattn.reasoning.graph.candidates import Candidates
from graphattn.reasoning.graph.index import Graph, edges_to, forwards, ids_among, places, renumbered
from graphattn.reasoning.graph.statistics import Statistics

_BY_EMBEDDINGS = 128  # Their best answers become candidates.
_CERTAIN = 1e4  # A score that no evidence reaches.


class Shares(NamedTuple):
    """Each candidate's share among the answers that are neither stated nor entailed."""

    evidence: mixer.Evidence
    log_share: np.ndarray  # [M]


class Reasoner:
    """Scores for queries over ``graph``: the certain triples of ``kg`` with a known relation."""

    def __init__(
        self, model: Model, kg: KnowledgeGraph, entailment: Entailment | None = None
    ) -> None:
        self.model = model
        self._read(kg, entailment)
        self.stated = self.graph
        self._rows = np.full(len(kg.entities), -1)  # Of each entity among the embeddings.
        if model.embeddings and model.is_familiar_with(kg):
            self._rows = ids_among(kg.entities, model.embedded)
        self._embedded = np.flatnonzero(self._rows >= 0)

    def _read(self, kg: KnowledgeGraph, entailment: Entailment | None) -> None:
        model, self.kg = self.model, kg
        renamed = renumbered(kg.triple_array, kg.relations, model.relations)
        self._usable = np.flatnonzero((renamed[:, 1] >= 0) & ~is_weak(kg, kg.triple_array))
        self.graph = Graph(renamed[self._usable], len(kg.entities), len(model.relations))
        self.statistics = Statistics(self.graph)
        self.entailment = entailment or Entailment(model.rules, kg, ontology=model.ontology)
        self.derived = self._scored = self.entailment.derived(model.relations)
        self.unchained = model.unchained or self.entailment.paths(model.relations)
        if model.is_format_1:
            self._scored = Entailment(model.rules, kg, ontology=False).derived(model.relations)

    def without(self, rows: np.ndarray, *, still_stated: bool = False) -> "Reasoner":
        """With these rows of ``graph.triples`` gone. Those that are ``still_stated`` only cease to
        be evidence, and do not compete with other answers."""
        other, rest = copy(self), np.delete(self.kg.triple_array, self._usable[rows], 0)
        kg, model = with_triples(self.kg, rest), self.model
        may_chain = not self.entailment.unchained
        other._read(kg, Entailment(model.rules, kg, ontology=model.ontology, may_chain=may_chain))
        other.stated = self.stated if still_stated else other.graph
        for cached in ("settled", "probable"):
            vars(other).pop(cached, None)
        return other

    @cached_property
    def probable(self) -> Derived:
        """``derived`` with exact probabilities. Scores make do with the best proofs' truths."""
        if self.entailment.exact is self.entailment.facts:
            return self.derived
        return self.entailment.derived(self.model.relations, exact=True)

    @cached_property
    def settled(self) -> Graph:
        """The triples that take no share: the stated ones, and the entailed."""
        certain = self.graph.triples[:0] if self.model.is_format_1 else self.derived.certain
        certain = certain[~self.stated.holds(certain)]
        if not len(certain):
            return self.stated
        return self.graph.with_triples(np.concatenate([self.stated.triples, certain]))

    def violations(self, edges: np.ndarray) -> dict[int, Violation]:
        """By row, the constraint that each would break if it alone were added to the graph."""
        rows = np.flatnonzero(~self.stated.holds(edges) & (self.derived.truth_of(edges) < 1))
        triples = forwards(edges[rows], self.graph.num_relations)
        broken = self.entailment.violations(triples, self.model.relations)
        return {int(rows[place]): violation for place, violation in broken.items()}

    def scores(self, queries: np.ndarray) -> np.ndarray:
        """``[B, N]``, for ranking. Entailed answers come first."""
        evidence, log_share = self.shares(queries)
        scores = evidence.candidates.dense(log_share)
        row, entity, truth = self.derived.answers(queries)
        scores[row[truth == 1], entity[truth == 1]] += _CERTAIN
        return scores

    def shares(self, queries: np.ndarray) -> Shares:
        evidence = self.evidence(queries)
        weights = self.weights(queries)[evidence.candidates.query]
        scores = torch.from_numpy((mixer.features(evidence.columns) * weights).sum(1)).double()
        return Shares(evidence, evidence.candidates.log_shares(scores, evidence.counts).numpy())

    def weights(self, queries: np.ndarray) -> np.ndarray:
        return self.model.weights[(self._rows[queries[:, 0]] >= 0).astype(int), queries[:, 1]]

    @torch.no_grad()
    def evidence(self, queries: np.ndarray) -> mixer.Evidence:
        model, graph = self.model, self.graph
        attended, attention = model.network(self.statistics, queries)
        *voted, votes = model.mined.votes(graph, queries)
        proved = [self._scored.answers(queries)]
        if self.unchained:
            row, entity, weights = self.unchained.votes(graph, queries)
            proved.append((row, entity, weights[:, 0]))
        listed = [(attended.query, attended.entity), (voted[0], voted[1])]
        listed += [each[:2] for each in (*proved, self.derived.answers(queries))]
        if embedded := len(self._embedded):
            by_embeddings = self._by_embeddings(queries)
            best = by_embeddings.topk(min(_BY_EMBEDDINGS, embedded)).indices.numpy()
            listed.append((np.indices(best.shape)[0].ravel(), self._embedded[best.ravel()]))
        candidates = Candidates(len(queries), graph.num_entities, listed)
        count = candidates.count_without(queries, self.settled)

        columns = np.zeros((len(candidates), mixer.NUM_COLUMNS), np.float32)
        place = torch.from_numpy(attended.find(candidates.query, candidates.entity))
        columns[:, mixer.ATTENTION] = candidates.log_shares(attention.cpu()[place], count).numpy()
        if embedded:
            self._fill_embeddings(
                queries, by_embeddings, mixer.Evidence(candidates, columns, count)
            )
        columns[candidates.find(*voted), mixer.VOTES] = votes
        for row, entity, truth in proved:
            np.maximum.at(columns[:, mixer.OWN], candidates.find(row, entity), truth)
        return mixer.Evidence(candidates, columns, count)

    def _by_embeddings(self, queries: np.ndarray) -> torch.Tensor:
        """``[B, embedded]``: log-probabilities among the answers that are not settled."""
        assert self.model.embeddings
        asked = np.stack([self._rows[queries[:, 0]].clip(0), queries[:, 1]], 1)
        rows = torch.from_numpy(self._rows[self._embedded])
        scores = self.model.embeddings.scores(asked).index_select(1, rows)
        row, entity = self.settled.answers(queries)
        column = places(self._embedded, entity)
        scores.numpy()[row[column >= 0], column[column >= 0]] = -np.inf
        return scores - scores.logsumexp(1, keepdim=True).nan_to_num(neginf=0)

    def _fill_embeddings(
        self, queries: np.ndarray, table: torch.Tensor, evidence: mixer.Evidence
    ) -> None:
        """Attention stands in for the query's own entity, and wherever an embedding is missing."""
        candidates, columns, count = evidence
        column = places(self._embedded, candidates.entity)
        found = np.where(column >= 0, table.numpy()[candidates.query, column], -np.inf)
        left = 1 - np.bincount(candidates.query, np.exp(found), len(queries))
        found[candidates.others] = np.log(left.clip(1e-6) / count[candidates.others].clip(1))
        usable = np.isfinite(found) & (self._rows[queries[candidates.query, 0]] >= 0)
        columns[:, mixer.EMBEDDINGS] = np.where(usable, found, columns[:, mixer.ATTENTION])

    def ranked(self, query: np.ndarray) -> Iterator[tuple[int, float]]:
        """Each answer that the graph does not state, best first, with its score."""
        (candidates, _, count), log_share = self.shares(query[None])
        stated = self.stated.answers(query[None])[1]
        is_certain = self.derived.truth_of(edges_to(query, candidates.entity[:-1])) == 1
        scores = np.where(count > 0, np.exp(log_share.clip(max=0)), 1.0)
        order = np.lexsort((-log_share, ~np.append(is_certain, False)))
        for place in order[~np.isin(candidates.entity[order], stated)].tolist():
            entities = candidates.entity[place : place + 1]
            if place == candidates.others[0]:
                entities = np.setdiff1d(
                    np.arange(entities[0]), np.append(candidates.entity, stated)
                )
            yield from ((entity, float(scores[place])) for entity in entities.tolist())
