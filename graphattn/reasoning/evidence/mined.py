"""The rules that training mined, as a source.

On the graph that they came from they add next to nothing to attention, which counts short rules
itself. They are what carries a trained model over to a graph that is too small to count on.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from graphattn.reasoning.evidence.source import Evidence, Features, Proposal, Source
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.rules.paths import PathRules


@dataclass(frozen=True)
class MinedVotes(Source):
    name = "mined rules"
    weights: ClassVar = {
        "best rule": 1.0,
        "root of best rule": 0.3,
        "next rules": 0.3,
        "all rules": 0.3,
    }

    rules: PathRules
    graph: Graph

    def propose(self, queries: np.ndarray) -> Proposal:
        row, entity, votes = self.rules.votes(self.graph, queries)

        def describe(evidence: Evidence) -> Features:
            table = np.zeros((len(evidence.candidates), votes.shape[1]), np.float32)
            table[evidence.candidates.find(row, entity)] = votes
            best, second, third, total = table.T
            found = best, np.sqrt(best), second + third, np.log1p(total)
            return dict(zip(self.weights, found, strict=True))

        return Proposal([(row, entity)], describe)
