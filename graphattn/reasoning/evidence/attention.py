"""The attention network as a source. Its reasons are the paths that it attended to."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch

from graphattn.reasoning.evidence.source import Evidence, Features, Proposal, Source
from graphattn.reasoning.explanation.attribution import attended_paths
from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import PathReason
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.network.attention import PathAttention

_LEAST_SHARE = 0.05  # Of what attention brought to the answer. A path with less is no reason.


@dataclass(frozen=True)
class Attention(Source):
    name = "attention"
    weights: ClassVar = {"attention": 0.4, "attention, levelled": 0.3}

    network: PathAttention
    statistics: Statistics

    @torch.no_grad()
    def propose(self, queries: np.ndarray) -> Proposal:
        attended, scores = self.network(self.statistics, queries)

        def describe(evidence: Evidence) -> Features:
            candidates = evidence.candidates
            place = torch.from_numpy(attended.find(candidates.query, candidates.entity))
            log_share = candidates.log_shares(scores.cpu()[place], evidence.counts)
            return self.from_log_shares(log_share.numpy())

        return Proposal([(attended.query, attended.entity)], describe)

    def reasons(
        self, query: np.ndarray, naming: Naming, lifts: dict[str, float]
    ) -> Iterator[PathReason]:
        for share, edges in attended_paths(self.network, self.statistics, query):
            if share >= _LEAST_SHARE:
                yield PathReason(share, naming.along(list(edges)))
