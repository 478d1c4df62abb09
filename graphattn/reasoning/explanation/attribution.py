"""The paths along which attention carried a score.

An edge's credit is its message times the gradient of the answer's score: to first order,
what the answer would lose with that message. Going back from the answer, each node's share is
divided among the edges that enter it, by their credit.
"""

from collections import defaultdict
from heapq import nlargest
from typing import NamedTuple

import numpy as np
import torch

from graphattn.reasoning.graph.candidates import like
from graphattn.reasoning.graph.statistics import Statistics
from graphattn.reasoning.network.attention import PathAttention, Step

_BEAM = 32
# Normalisation can hide from the gradient that a lone message is needed, so size counts a little.
_SHARE_BY_SIZE = 0.02


class _Trail(NamedTuple):
    """The end of a path. The edge before it must belong to a layer below ``layer``."""

    share: float
    entities: tuple[int, ...]
    edges: tuple[int, ...]
    layer: int


def attended_paths(
    network: PathAttention, statistics: Statistics, query: np.ndarray
) -> list[tuple[float, tuple[int, ...]]]:
    """(share, edges) for paths from the query's entity to its answer, best first."""
    origin, _, answer = query.tolist()
    graph, (layer, edge, credit) = statistics.graph, _credits(network, statistics, query)
    shares: dict[tuple[int, ...], float] = defaultdict(float)
    trails = [_Trail(1.0, (answer,), (), network.shape.depth)]
    while trails:
        longer = []
        for trail in trails:
            entering = np.flatnonzero(
                (graph.target[edge] == trail.entities[0]) & (layer < trail.layer)
            )
            parts = trail.share * credit[entering] / credit[entering].sum()
            for place, share in zip(entering.tolist(), parts.tolist(), strict=True):
                source, edges = int(graph.source[edge[place]]), (int(edge[place]), *trail.edges)
                if source == origin:
                    shares[edges] += share
                elif source not in trail.entities:
                    longer.append(_Trail(share, (source, *trail.entities), edges, layer[place]))
        trails = nlargest(_BEAM, longer)
    return sorted(((share, edges) for edges, share in shares.items()), reverse=True)


@torch.inference_mode(False)
@torch.enable_grad()
def _credits(network: PathAttention, statistics: Statistics, query: np.ndarray) -> list[np.ndarray]:
    """The layer, edge and credit of each message that bore on the answer."""
    steps: list[Step] = []
    candidates, scores = network(statistics, query[None], steps)
    (answer,) = candidates.find(np.zeros(1, int), query[2:])
    gradients = torch.autograd.grad(scores[answer], [step.received for step in steps])
    columns = []
    for layer, (step, gradient) in enumerate(zip(steps, gradients, strict=True)):
        count = len(step.hop.edges)
        sender, node = like(step.hop.edge_index[:, :count], gradient)
        messages = step.weights[:count].unsqueeze(2) * step.values[sender]
        effects = (messages * gradient[node]).flatten(1).detach().cpu().numpy()
        credit = effects.sum(1).clip(0) + _SHARE_BY_SIZE * np.abs(effects).sum(1)
        mattered = credit > 0
        columns.append(
            (np.full(count, layer)[mattered], step.hop.edges[mattered], credit[mattered])
        )
    return [np.concatenate(column) for column in zip(*columns, strict=True)]
