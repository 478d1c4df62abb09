"""What was learned, and its application to one graph."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from graphattn.datasets.graphs import fingerprints, with_triples
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.reasoning.attention.network import PathAttention
from graphattn.reasoning.graph import Graph, ids_among, renumbered
from graphattn.reasoning.model import mixer
from graphattn.reasoning.model.embeddings import Embeddings
from graphattn.reasoning.rules.own import Derived, OwnRules
from graphattn.reasoning.rules.paths import PathRules

_MIN_FAMILIAR_SHARE = 0.5  # In a graph of mostly new triples, a familiar name is a coincidence.


@dataclass(frozen=True)
class Learned:
    """All that a model knows. Relation ids are places in ``relations``."""

    relations: Names
    network: PathAttention
    mined: PathRules
    counts: np.ndarray  # [len(mined), 2]: the support of each, and the pairs that its body joins
    own: OwnRules
    embeddings: Embeddings | None
    embedded: Names  # The entity of each row of the embeddings.
    weights: Tensor  # [2, 2R, features]: the mixer's, without the embeddings and with them
    trained_on: np.ndarray  # The fingerprints of the train and validation triples.

    def has_seen(self, kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
        """Whether training had each of these triples, in the ids of ``kg``."""
        return np.isin(fingerprints(kg, triples), self.trained_on)


class Reasoner:
    """Scores for queries over ``graph``: the triples of ``kg`` whose relations the model knows.

    The answers that ``known`` states are no rivals to the others.
    """

    def __init__(self, learned: Learned, kg: KnowledgeGraph) -> None:
        self.learned, self.kg = learned, kg
        self._read(kg._triples)
        self.known = self.graph
        self._rows = ids_among(kg.entities, learned.embedded)
        if learned.embeddings and learned.has_seen(kg, kg._triples).mean() < _MIN_FAMILIAR_SHARE:
            self._rows[:] = -1

    def _read(self, triples: np.ndarray) -> None:
        kg, relations, logic = self.kg, self.learned.relations, self.learned.own.logic
        self._triples, renamed = triples, renumbered(triples, kg.relations, relations)
        self._usable = np.flatnonzero(renamed[:, 1] >= 0)
        self.graph = Graph(renamed[self._usable], len(kg.entities), len(relations))
        self.derived = Derived(logic, with_triples(kg, triples), relations) if logic else None

    def without(self, rows: np.ndarray) -> "Reasoner":
        """With these rows of ``graph.triples`` gone from the evidence. ``known`` stays."""
        other = copy(self)
        other._read(np.delete(self._triples, self._usable[rows], 0))
        return other

    def scores(self, queries: np.ndarray) -> Tensor:
        """``[B, N]``. Higher is likelier; only differences within a row mean anything."""
        return mixer.mixed(self.evidence(queries), self.weights(queries))

    def chances(self, query: np.ndarray) -> np.ndarray:
        """``[N]``: each entity's chance of being the missing answer, which is 0 if it is known."""
        scores = self.scores(query[None])[0].double()
        scores[self.known.answers(query[None])[1]] = -torch.inf
        return scores.softmax(0).nan_to_num().numpy()

    def new_answers(self, query: np.ndarray, chances: np.ndarray) -> np.ndarray:
        """The entities that are no known answer, likeliest first."""
        order = np.argsort(-chances, kind="stable")
        return order[~np.isin(order, self.known.answers(query[None])[1])]

    def weights(self, queries: np.ndarray) -> Tensor:
        embedded = (self._rows[queries[:, 0]] >= 0).astype(int)
        return self.learned.weights[torch.tensor(embedded), torch.tensor(queries[:, 1])]

    @torch.no_grad()
    def evidence(self, queries: np.ndarray) -> Tensor:
        """``[B, N, columns]``, on the CPU. The columns are named in ``mixer``."""
        learned, graph = self.learned, self.graph
        evidence = torch.zeros(len(queries), graph.num_entities, mixer.NUM_COLUMNS)
        attention = self._normalized(learned.network(graph, queries).dense().cpu(), queries)
        evidence[..., mixer.ATTENTION] = attention
        if learned.embeddings and self._rows.max() >= 0:
            evidence[..., mixer.EMBEDDINGS] = self._by_embeddings(queries, attention)
        evidence[..., mixer.VOTES] = torch.from_numpy(learned.mined.votes(graph, queries))
        truths = evidence[..., mixer.OWN].numpy()
        if learned.own.paths:
            truths[:] = learned.own.paths.votes(graph, queries)[..., 0]
        if self.derived:
            np.maximum(truths, self.derived.truths(queries), out=truths)
        return evidence

    def _by_embeddings(self, queries: np.ndarray, attention: Tensor) -> Tensor:
        """Attention stands in for the query's own entity, and wherever an embedding is missing."""
        assert self.learned.embeddings
        asked = np.stack([self._rows[queries[:, 0]].clip(0), queries[:, 1]], 1)
        rows = torch.from_numpy(self._rows)
        scores = self.learned.embeddings.scores(asked).cpu().index_select(1, rows.clamp(0))
        scores = self._normalized(scores.masked_fill_(rows < 0, -torch.inf), queries)
        return scores.where(scores.isfinite() & (rows[queries[:, :1].copy()] >= 0), attention)

    def _normalized(self, scores: Tensor, queries: np.ndarray) -> Tensor:
        """Log-probabilities among the answers that are not known."""
        rivals = scores.clone()
        rivals[tuple(map(torch.from_numpy, self.known.answers(queries)))] = -torch.inf
        return scores - rivals.logsumexp(1, keepdim=True).nan_to_num(neginf=0)
