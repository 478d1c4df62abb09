"""The votes of an entity's peers: what is like it in some way tends to have its answers."""

from typing import NamedTuple

import numpy as np

from graphattn.reasoning.graph.candidates import Candidates
from graphattn.reasoning.graph.index import Graph, spans

PEERS = 24
_MAX_ANSWERS = 32  # Of one peer.
_DOUBT = 0.3  # The weight of a peer with no answer, so that one far peer does not decide.


class Votes(NamedTuple):
    row: np.ndarray  # Of the queries.
    answer: np.ndarray
    peer: np.ndarray
    share: np.ndarray

    @staticmethod
    def of(
        graph: Graph, queries: np.ndarray, row: np.ndarray, peer: np.ndarray, weight: np.ndarray
    ) -> "Votes":
        """``peer[i]`` is like the entity of the query ``row[i]``, by ``weight[i]``."""
        first, count = graph.answering(np.stack([peer, queries[row, 1]], 1))
        total = np.bincount(row, weight * (count > 0), len(queries)) + _DOUBT
        voter, edge = spans(first, count, _MAX_ANSWERS)
        return Votes(row[voter], graph.target[edge], peer[voter], (weight / total[row])[voter])

    def feature(self, candidates: Candidates) -> np.ndarray:
        place = candidates.find(self.row, self.answer)
        return np.sqrt(np.bincount(place, self.share, len(candidates)))

    def best_for(self, answer: int) -> list[int]:
        """The peer with the strongest vote for this answer, if any has one."""
        voters = np.flatnonzero(self.answer == answer)
        return self.peer[voters[np.argsort(-self.share[voters])[:1]]].tolist()
