"""Biases, starting states and priors from a graph's statistics, so that any graph can be asked."""

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.ops.gather import gather
from graphattn.reasoning.graph.candidates import Candidates, like
from graphattn.reasoning.graph.index import places
from graphattn.reasoning.graph.statistics import (
    NUM_PAIR_FEATURES,
    NUM_PROFILE_FEATURES,
    Statistics,
)
from graphattn.reasoning.graph.votes import NUM_VOTES, Voter
from graphattn.reasoning.network.attention import Shape
from graphattn.reasoning.network.frontier import Frontier

_NUM_NODE_FEATURES = NUM_PROFILE_FEATURES + NUM_VOTES + 1
_FEW_ENTITIES = 256  # In such a graph, every entity is a candidate.
_MIN_DEPTH = 3


class Encoder(nn.Module):
    """With ``num_relations``, it also has parameters for each relation, at first of no effect."""

    def __init__(self, shape: Shape, num_relations: int = 0) -> None:
        super().__init__()
        self.shape, channels, wide = shape, shape.channels, 2 * shape.channels
        self.lin_pair = nn.Linear(NUM_PAIR_FEATURES, wide)
        self.pair = nn.Sequential(nn.ReLU(), nn.Linear(wide, channels), nn.LayerNorm(channels))
        self.query = nn.Sequential(
            nn.Linear(wide + NUM_PROFILE_FEATURES, wide), nn.ReLU(), nn.Linear(wide, channels)
        )
        self.lin_bias = nn.ModuleList(nn.Linear(channels, shape.heads) for _ in range(shape.depth))
        self.sink = nn.Parameter(torch.ones(shape.depth, shape.heads))
        self.lin_state = nn.Linear(_NUM_NODE_FEATURES, channels)
        self.lin_node = nn.Linear(_NUM_NODE_FEATURES, channels)
        self.lin_query = nn.Linear(channels, channels)
        self.lin_context = nn.Linear(channels, channels)
        self.lin_prior = nn.Linear(channels, 1)
        self.lin_others = nn.Linear(channels, 1)
        self.relations = _RelationWeights(num_relations, wide) if num_relations else None

    def forward(self, statistics: Statistics, queries: np.ndarray) -> "_Encoding":
        return _Encoding(self, statistics, queries)


class _RelationWeights(nn.Module):
    """What a pair (query's relation, edge's relation) adds to its statistics' hidden layer."""

    def __init__(self, num_relations: int, width: int) -> None:
        super().__init__()
        self.of_query = nn.Parameter(torch.zeros(2 * num_relations, 2, width))
        self.of_edge = nn.Parameter(torch.zeros(2 * num_relations + 1, 2, width))
        nn.init.normal_(self.of_edge[:, 1])

    def forward(self, query: Tensor, edge: Tensor) -> Tensor:
        asked, met = self.of_query[query].unsqueeze(1), gather(self.of_edge, edge.flatten())
        met = met.unflatten(0, edge.shape)
        return asked[:, :, 0] + met[:, :, 0] + asked[:, :, 1] * met[:, :, 1]


def depth_for(statistics: Statistics, shape: Shape) -> int:
    """The faster a search spreads, the fewer hops reach all that matters."""
    return min(shape.depth, max(_MIN_DEPTH, round(11 / max(statistics.log_branching, 1))))


class _Encoding:
    def __init__(self, encoder: Encoder, statistics: Statistics, queries: np.ndarray) -> None:
        self._encoder, self._statistics, self._anchor = encoder, statistics, encoder.sink
        self.depth = depth_for(statistics, encoder.shape)
        self._relations, self._asked = np.unique(queries[:, 1], return_inverse=True)
        self._heads = queries[:, 0]
        self._vote(queries)

        related = [statistics.related(each) for each in self._relations.tolist()]
        sink, each = 2 * statistics.graph.num_relations, np.arange(len(related))
        kept = np.stack([np.append(one.relations, sink) for one in related])
        hidden = encoder.lin_pair(self._tensor(np.stack([one.features for one in related])))
        if encoder.relations:
            hidden = hidden + encoder.relations(self._tensor(self._relations), self._tensor(kept))
        self._pairs = pairs = encoder.pair(hidden)  # [relations asked, K + 1, C]
        # The row of each pair in a layer's bias table, whose last row is the sink's.
        self._row = np.full((len(related), sink + 1), kept.shape[1] - 1)
        self._row[each[:, None], kept] = np.arange(kept.shape[1])
        own = pairs[self._tensor(each), self._tensor(self._row[each, self._relations])]
        self._row += each[:, None] * kept.shape[1]
        self._row[:, sink] = kept.size

        summary = torch.cat([own, pairs.mean(1)], 1)[self._tensor(self._asked)]
        profile = self._features(np.arange(len(queries)), self._heads)[:, :NUM_PROFILE_FEATURES]
        self.query: Tensor = encoder.query(torch.cat([summary, profile], 1))

    def states(self, query: np.ndarray, entity: np.ndarray) -> Tensor:
        return self._encoder.lin_state(self._features(query, entity))

    def bias(self, layer: int, query: np.ndarray, relation: np.ndarray) -> Tensor:
        table = 2 * self._encoder.lin_bias[layer](self._pairs.relu()).flatten(0, 1)
        rows = self._row.ravel()[self._asked[query] * self._row.shape[1] + relation]
        return gather(torch.cat([table, self._encoder.sink[layer, None]]), self._tensor(rows))

    def prior(self, frontier: Frontier) -> tuple[Candidates, Tensor, Tensor]:
        encoder, size = self._encoder, self._statistics.graph.num_entities
        listed = [(frontier.query, frontier.entity), np.divmod(self._voted, size)]
        for query, asked in enumerate(self._relations[self._asked].tolist()):
            usual = np.arange(size) if size <= _FEW_ENTITIES else self._statistics.popular(asked)
            listed.append((np.full(len(usual), query), usual))
        candidates = Candidates(len(self._asked), size, listed)

        features = self._features(candidates.query, candidates.entity.clip(max=size - 1))
        asked = gather(encoder.lin_query(self.query), self._tensor(candidates.query))
        context = encoder.lin_context((encoder.lin_node(features) + asked).relu_())
        prior = 3 * encoder.lin_prior(context.relu())[:, 0]
        # The others share one mass, however many they are.
        others = self._tensor(np.log(candidates.count[candidates.others].clip(1)))
        others = 3 * encoder.lin_others(self.query)[:, 0] - others
        prior = prior.index_copy(0, self._tensor(candidates.others), others)
        nodes = self._tensor(candidates.find(frontier.query, frontier.entity))
        return candidates, prior, context.index_select(0, nodes)

    def _vote(self, queries: np.ndarray) -> None:
        voter, size = Voter(self._statistics), self._statistics.graph.num_entities
        entities, votes = zip(*(voter(*query) for query in queries[:, :2].tolist()), strict=True)
        self._voted = np.concatenate([row * size + each for row, each in enumerate(entities)])
        # The last row, of zeros, is that of the entities without a vote.
        all_votes = np.concatenate([*votes, np.zeros((1, NUM_VOTES), np.float32)])
        self._votes = 2 * np.log1p(np.sqrt(all_votes))

    def _features(self, query: np.ndarray, entity: np.ndarray) -> Tensor:
        features = np.empty((len(query), _NUM_NODE_FEATURES), np.float32)
        asked, size = self._asked[query], self._statistics.graph.num_entities
        features[:, :NUM_PROFILE_FEATURES] = self._statistics.profiles(
            self._relations, asked, entity
        )
        features[:, NUM_PROFILE_FEATURES:-1] = self._votes[
            places(self._voted, query * size + entity)
        ]
        features[:, -1] = entity == self._heads[query]
        return self._tensor(features)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return like(array, self._anchor)
