"""Attention that spreads from a query's entity, biased by the query's relation and the edge's.

The layout follows NBFNet (Zhu et al. 2021) and RED-GNN (Zhang and Yao 2022), and the learned choice
of senders A*Net (Zhu et al. 2023). All that depends on relations comes from an encoder, and no
parameter belongs to an entity.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattn.ops import graph_attention
from graphattn.ops.gather import gather
from graphattn.reasoning.graph.candidates import Candidates, like
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.network.frontier import Frontier, Hop


@dataclass(frozen=True)
class Shape:
    depth: int = 6
    channels: int = 32
    heads: int = 16
    max_edges: int = 1536
    max_new: int = 192


class Encoding(Protocol):
    """What an encoder, called with (statistics, queries), makes of a batch."""

    query: Tensor  # [B, C]
    depth: int

    def states(self, query: np.ndarray, entity: np.ndarray) -> Tensor:
        """``[n, C]``: what nodes start from."""

    def bias(self, layer: int, query: np.ndarray, relation: np.ndarray) -> Tensor:
        """``[E, H]``. Relation ``2R`` is the sink's."""

    def prior(self, frontier: Frontier) -> tuple[Candidates, Tensor, Tensor]:
        """The candidates, among them all nodes; their scores before attention; and ``[nodes, C]``
        to read each node's state with."""


class Step(NamedTuple):
    """What one layer did, for explanations."""

    hop: Hop
    values: Tensor  # [S + 1, H, C]
    weights: Tensor  # [E + nodes, H]
    received: Tensor  # [nodes, H, C]


class Scores(NamedTuple):
    """Higher is likelier. Only differences within a query mean anything."""

    candidates: Candidates
    values: Tensor

    def loss(self, queries: np.ndarray, truth: Graph) -> Tensor:
        """Cross-entropy of each answer, its query's third number, against all false ones."""
        answer = self.candidates.find(np.arange(len(queries)), queries[:, 2])
        count = self.candidates.count_without(queries, truth)
        count[answer] += 1
        return -self.candidates.log_shares(self.values, count)[like(answer, self.values)].mean()

    def dense(self) -> np.ndarray:
        """``[B, N]``"""
        return self.candidates.dense(self.values.detach().cpu().numpy())


class PathAttention(nn.Module):
    def __init__(self, shape: Shape, encoder: nn.Module) -> None:
        super().__init__()
        self.shape, self.encoder, channels = shape, encoder, shape.channels
        self.layers = nn.ModuleList(_Layer(shape) for _ in range(shape.depth))
        self.lin_state = nn.Linear(channels, channels)
        self.lin_out = nn.Linear(channels, 1)
        self.gate = nn.Linear(channels, 1)

    def forward(
        self, statistics: Statistics, queries: np.ndarray, trace: list[Step] | None = None
    ) -> Scores:
        encoding: Encoding = self.encoder(statistics, queries)
        shape = self.shape
        frontier = Frontier(statistics.graph, queries[:, 0], shape.max_edges, shape.max_new)
        state = encoding.query + encoding.states(frontier.query, frontier.entity)
        for number, layer in enumerate(self.layers[: encoding.depth]):
            log_gate = F.logsigmoid(self.gate(state))
            hop = frontier.advance(log_gate.detach().cpu().numpy()[:, 0])
            senders, new = like(hop.senders, state), slice(len(state), None)
            values = gather(state, senders) * gather(log_gate, senders).exp()
            state = torch.cat([state, encoding.states(frontier.query[new], frontier.entity[new])])
            bias = encoding.bias(number, frontier.query[hop.edge_index[1]], hop.relation)
            bias = bias + like(hop.log_truth, bias).unsqueeze(1)
            state = layer(state, values, bias, hop, trace)

        candidates, prior, context = encoding.prior(frontier)
        lift = self.lin_out((self.lin_state(state) + context).relu_()) + self.gate(state)
        nodes = like(candidates.find(frontier.query, frontier.entity), prior)
        return Scores(candidates, prior.index_add(0, nodes, F.softplus(lift[:, 0])))


class _Layer(nn.Module):
    """One hop. Each softmax includes a sink of value 0, so that a node can attend to nothing."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.heads, channels = shape.heads, shape.channels
        self.lin_received = nn.Linear(channels, channels)
        self.lin_state = nn.Linear(channels, channels, bias=False)
        self.norm = nn.LayerNorm(channels)

    def forward(
        self, state: Tensor, values: Tensor, bias: Tensor, hop: Hop, trace: list[Step] | None
    ) -> Tensor:
        values = F.pad(values, (0, 0, 0, 1)).unflatten(1, (self.heads, -1))
        edge_index, traced = like(hop.edge_index, state), trace is not None
        received = graph_attention(
            None, None, values, edge_index, bias, num_targets=len(state), return_weights=traced
        )
        if trace is not None:
            received, weights = received
            trace.append(Step(hop, values, weights, received))
        update = self.lin_received(received.flatten(1)).addmm_(state, self.lin_state.weight.T)
        return state + self.norm(update).relu_()
