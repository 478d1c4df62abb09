"""Embeddings as a source, for the entities that training saw. No triple explains what they add."""

from typing import ClassVar

import numpy as np
import torch

from graphattn.reasoning.evidence.source import Evidence, Features, Proposal, Source
from graphattn.reasoning.graph.index import Graph, places
from graphattn.reasoning.network.complex import Embeddings

_PROPOSED = 128  # Answers to each query.


class Embedded(Source):
    """``rows`` has each entity's row among the embeddings, or -1."""

    name = "embeddings"
    weights: ClassVar = {"embeddings": 0.2, "embeddings, levelled": 0.2}

    def __init__(self, embeddings: Embeddings, rows: np.ndarray, settled: Graph) -> None:
        self._embeddings, self._rows, self._settled = embeddings, rows, settled
        self._entities = np.flatnonzero(rows >= 0)

    def propose(self, queries: np.ndarray) -> Proposal:
        table = self._log_shares(queries)
        best = table.topk(min(_PROPOSED, len(self._entities))).indices.numpy()

        def describe(evidence: Evidence) -> Features:
            """Attention stands in for the query's own entity, and where an embedding is missing."""
            candidates, counts, features = evidence
            column = places(self._entities, candidates.entity)
            found = np.where(column >= 0, table.numpy()[candidates.query, column], -np.inf)
            left = 1 - np.bincount(candidates.query, np.exp(found), len(queries))
            found[candidates.others] = np.log(left.clip(1e-6) / counts[candidates.others].clip(1))
            usable = np.isfinite(found) & (self._rows[queries[candidates.query, 0]] >= 0)
            return self.from_log_shares(np.where(usable, found, features["attention"]))

        listed = np.indices(best.shape)[0].ravel(), self._entities[best.ravel()]
        return Proposal([listed], describe)

    def _log_shares(self, queries: np.ndarray) -> torch.Tensor:
        """``[B, embedded]``: log-probabilities among the answers that are not settled."""
        asked = np.stack([self._rows[queries[:, 0]].clip(0), queries[:, 1]], 1)
        rows = torch.from_numpy(self._rows[self._entities])
        scores = self._embeddings.scores(asked).index_select(1, rows)
        row, entity = self._settled.answers(queries)
        column = places(self._entities, entity)
        scores.numpy()[row[column >= 0], column[column >= 0]] = -np.inf
        return scores - scores.logsumexp(1, keepdim=True).nan_to_num(neginf=0)
