"""Attention that spreads from a query's entity, biased by the query's relation and the edge's.

The layout follows NBFNet (Zhu et al. 2021) and RED-GNN (Zhang and Yao 2022), and the learned choice
of senders A*Net (Zhu et al. 2023). No parameter belongs to an entity, so any graph can be asked.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattn.ops import graph_attention
from graphattn.ops.gather import gather
from graphattn.reasoning.attention.frontier import Frontier, Hop
from graphattn.reasoning.graph import Graph

_PROFILE_DROPOUT = 0.2


@dataclass(frozen=True)
class Shape:
    num_relations: int
    depth: int
    channels: int = 32
    heads: int = 16
    rank: int = 16  # Of the bias table over (query relation, edge relation).
    max_edges: int = 2048
    max_new: int = 256
    relation_bias: bool = True


class Step(NamedTuple):
    """What one layer did, for explanations."""

    hop: Hop
    values: Tensor  # [S + 1, H, C]
    weights: Tensor  # [E + nodes, H]
    received: Tensor  # [nodes, H, C]


class Spread(NamedTuple):
    """An entity's score is ``logaddexp`` of its kind's ``prior`` and, if reached, its node's."""

    prior: Tensor  # [B, kinds]
    scores: Tensor  # [nodes]
    frontier: Frontier
    steps: list[Step]

    def dense(self) -> Tensor:
        """``[B, N]`` scores."""
        kind = self.frontier.graph.profiles.kind
        scores = self.prior.index_select(1, like(kind, self.prior))
        at = like(self.frontier.query, scores), like(self.frontier.entity, scores)
        return scores.index_put(at, torch.logaddexp(scores[at], self.scores))

    def loss(self, queries: np.ndarray, truth: Graph) -> Tensor:
        """Cross-entropy of each answer against all false ones, without the ``[B, N]`` scores."""
        query, entity = self.frontier.query, self.frontier.entity
        profiles, size = self.frontier.graph.profiles, truth.num_entities
        row, answer = truth.answers(queries)
        other = answer != queries[row, 2]
        row, answer = row[other], answer[other]
        rivals = np.tile(profiles.size.astype(np.float32), (len(queries), 1))
        np.subtract.at(rivals, (row, profiles.kind[answer]), 1)
        counted = np.flatnonzero(~np.isin(query * size + entity, row * size + answer))
        by_prior = (self.prior + like(rivals, self.prior).log()).logsumexp(1)
        total = self._joined(by_prior, counted)

        own_kind = like(profiles.kind[queries[:, 2:]], self.prior)
        found = np.flatnonzero(entity == queries[query, 2])
        return (total - self._joined(self.prior.gather(1, own_kind)[:, 0], found)).mean()

    def _joined(self, per_query: Tensor, nodes: np.ndarray) -> Tensor:
        """``logsumexp`` over a number for each query and the scores of those of its nodes."""
        query = like(self.frontier.query[nodes], per_query)
        scores = self.scores.index_select(0, like(nodes, per_query))
        top = per_query.detach().scatter_reduce(0, query, scores.detach(), "amax")
        return (per_query - top).exp().index_add(0, query, (scores - top[query]).exp()).log() + top


class PathAttention(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, channels, relations = shape, shape.channels, 2 * shape.num_relations
        self.query = nn.Embedding(relations, channels)
        self.profile_weight = nn.Parameter(0.3 * torch.randn(relations, 2 * channels))
        self.lin_profile = nn.Linear(2 * channels, channels)
        self.lin_context = nn.Sequential(
            nn.Linear(2 * channels, 2 * channels), nn.ReLU(), nn.Linear(2 * channels, channels)
        )
        self.wanted_profile = nn.Embedding(relations, channels)
        nn.init.zeros_(self.wanted_profile.weight)
        self.layers = nn.ModuleList(_Layer(shape) for _ in range(shape.depth))
        self.lin_state = nn.Linear(channels, channels)
        self.lin_query = nn.Linear(channels, channels)
        self.lin_out = nn.Linear(channels, 1)
        self.gate = nn.Linear(channels, 1)

    def forward(self, graph: Graph, queries: np.ndarray, *, trace: bool = False) -> Spread:
        kind, anchor = graph.profiles.kind, self.profile_weight
        relation = like(queries[:, 1], anchor)
        query, profile = self.query(relation), self._profiles(graph)
        own_profile = gather(profile, like(kind[queries[:, 0]], anchor))
        wanted = self.lin_context(torch.cat([query, own_profile], 1)) + self.wanted_profile(
            relation
        )
        prior = wanted @ profile.T

        frontier = Frontier(graph, queries[:, 0], self.shape.max_edges, self.shape.max_new)
        state, steps = query + own_profile, []
        for layer in self.layers:
            log_gate = F.logsigmoid(self.gate(state))
            hop = frontier.advance(log_gate.detach().cpu().numpy()[:, 0])
            senders = like(hop.senders, anchor)
            values = gather(state, senders) * gather(log_gate, senders).exp()
            arrivals = gather(profile, like(kind[frontier.entity[len(state) :]], anchor))
            state, step = layer(torch.cat([state, arrivals]), values, query, hop, trace)
            steps += [step] if step else []

        asked = gather(self.lin_query(query), like(frontier.query, anchor))
        scores = self.lin_out((self.lin_state(state) + asked).relu_()) + self.gate(state)
        cell = frontier.query * prior.size(1) + kind[frontier.entity]
        scores = scores[:, 0] + prior.flatten().index_select(0, like(cell, anchor))
        return Spread(prior, scores, frontier, steps)

    def _profiles(self, graph: Graph) -> Tensor:
        """``[kinds, channels]``: what the relations around an entity say about it."""
        kind, relation, count = like(graph.profiles.entries, self.profile_weight)
        parts = gather(self.profile_weight, relation) * count.log1p().unsqueeze(1)
        sums = parts.new_zeros(len(graph.profiles.size), parts.size(1)).index_add_(0, kind, parts)
        return self.lin_profile(F.dropout(sums.tanh(), _PROFILE_DROPOUT, self.training))


class _Layer(nn.Module):
    """One hop. Each softmax includes a sink of value 0, so that a node can attend to nothing."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, self.rows = shape.heads, 2 * shape.num_relations + 1
        channels, biased = shape.channels, self.rows if shape.relation_bias else 2
        self.lin_query = nn.Linear(channels, shape.rank, bias=False)
        self.lin_bias = nn.Linear(shape.rank, biased * shape.heads)
        nn.init.normal_(self.lin_bias.weight, std=0.1)
        nn.init.normal_(self.lin_bias.bias, std=0.5)
        self.lin_received = nn.Linear(channels, channels)
        self.lin_state = nn.Linear(channels, channels, bias=False)
        self.norm = nn.LayerNorm(channels)

    def forward(
        self, state: Tensor, values: Tensor, query: Tensor, hop: Hop, trace: bool
    ) -> tuple[Tensor, Step | None]:
        values = F.pad(values, (0, 0, 0, 1)).unflatten(1, (self.heads, -1))
        bias = gather(self._bias_table(query), like(hop.bias_row, state))
        edge_index = like(hop.edge_index, state)
        result = graph_attention(
            None, None, values, edge_index, bias, num_targets=len(state), return_weights=trace
        )
        received = result[0] if trace else result
        update = self.lin_received(received.flatten(1)).addmm_(state, self.lin_state.weight.T)
        step = Step(hop, values, result[1], received) if trace else None
        return state + self.norm(update).relu_(), step

    def _bias_table(self, query: Tensor) -> Tensor:
        """``[B * (2R + 1), H]``. Without the relation bias, edges differ only from the sink."""
        table = 2 * self.lin_bias(self.lin_query(query)).unflatten(1, (-1, self.heads))
        if table.size(1) < self.rows:
            table = torch.cat([table[:, :1].expand(-1, self.rows - 1, -1), table[:, 1:]], 1)
        return table.flatten(0, 1)


def like(array: np.ndarray, tensor: Tensor) -> Tensor:
    """``array`` on the device of ``tensor``."""
    return torch.from_numpy(np.ascontiguousarray(array)).to(tensor.device)
