"""One training step of our layer and of PyG's, timed side by side on this machine."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch_geometric.nn import TransformerConv

from graphattn.bias import RelationBias
from graphattn.nn import GraphBiasAttention
from graphattn.progress import counted


@dataclass(frozen=True)
class Timing:
    """Median seconds for forward plus backward."""

    edges: int
    graphattn: float
    pyg: float


def time_layers(num_nodes: int, num_edges: int, rounds: int = 3) -> Timing:
    """128 channels in and 4 heads of 32, on a random graph. Only ours carries a bias."""
    x = torch.randn(num_nodes, 128, requires_grad=True)
    edge_index, edge_type = (
        torch.randint(num_nodes, (2, num_edges)),
        torch.randint(12, (num_edges,)),
    )
    ours = GraphBiasAttention(128, 32, heads=4, biases=[RelationBias(12)], backend="cpu")
    theirs = TransformerConv(128, 32, heads=4)
    steps = (lambda: ours(x, edge_index, edge_type=edge_type), lambda: theirs(x, edge_index))
    times = [[_seconds(step) for step in steps] for _ in counted("timing", 1 + rounds)]
    return Timing(num_edges, *map(statistics.median, zip(*times[1:], strict=True)))


def _seconds(forward: Callable[[], Tensor]) -> float:
    start = time.perf_counter()
    forward().sum().backward()
    return time.perf_counter() - start
