"""The encoder of models from format 1, which looks up parameters for each relation."""

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.reasoning.graph.candidates import Candidates, like
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.network.attention import Shape
from graphattn.reasoning.network.frontier import Frontier


class LookupEncoder(nn.Module):
    def __init__(self, shape: Shape, num_relations: int, rank: int) -> None:
        super().__init__()
        self.rank, channels, rows = rank, shape.channels, 2 * num_relations
        self.query, self.wanted_profile = (nn.Embedding(rows, channels) for _ in range(2))
        self.profile_weight = nn.Parameter(torch.empty(rows, 2 * channels))
        self.lin_profile = nn.Linear(2 * channels, channels)
        self.lin_context = nn.Sequential(
            nn.Linear(2 * channels, 2 * channels), nn.ReLU(), nn.Linear(2 * channels, channels)
        )
        self.lin_query = nn.Linear(channels, channels)
        self.lin_bias = nn.ModuleList(
            nn.Sequential(
                nn.Linear(channels, rank, False), nn.Linear(rank, (rows + 1) * shape.heads)
            )
            for _ in range(shape.depth)
        )

    def forward(self, statistics: Statistics, queries: np.ndarray) -> "_Encoding":
        return _Encoding(self, statistics, queries)


class _Encoding:
    """An entity's profile is what the counts of the relations around it say."""

    def __init__(self, encoder: LookupEncoder, statistics: Statistics, queries: np.ndarray) -> None:
        groups, weight = statistics.graph.groups, encoder.profile_weight
        self._encoder, self.depth, self._rows = encoder, len(encoder.lin_bias), len(weight) + 1
        counts = like(np.log1p(np.diff(groups.start), dtype=np.float32), weight)
        bags = like(groups.relation, weight), weight, like(groups.first[:-1], weight)
        sums = nn.functional.embedding_bag(*bags, mode="sum", per_sample_weights=counts)
        self._profile, relation = encoder.lin_profile(sums.tanh()), like(queries[:, 1], weight)
        self.query: Tensor = encoder.query(relation)
        own = self._profile[like(queries[:, 0], weight)]
        self._wanted = encoder.lin_context(torch.cat([self.query, own], 1))
        self._wanted = self._wanted + encoder.wanted_profile(relation)

    def states(self, query: np.ndarray, entity: np.ndarray) -> Tensor:
        return self._profile[like(entity, self.query)]

    def bias(self, layer: int, query: np.ndarray, relation: np.ndarray) -> Tensor:
        table = 2 * self._encoder.lin_bias[layer](self.query).unflatten(1, (self._rows, -1))
        return table[like(query, table), like(relation, table)]

    def prior(self, frontier: Frontier) -> tuple[Candidates, Tensor, Tensor]:
        prior = self._wanted @ self._profile.T
        query, entity = np.indices(prior.shape).reshape(2, -1)
        context = self._encoder.lin_query(self.query)[like(frontier.query, prior)]
        candidates = Candidates(len(prior), prior.shape[1], [(query, entity)])
        return candidates, nn.functional.pad(prior, (0, 1)).flatten(), context
