"""The one network and the one way to train it, which every row of every task goes through."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch_geometric.nn import GATv2Conv, TransformerConv, global_add_pool

from graphattn import EdgeBias, GraphBiasAttention, accelerate

HEADS, CHANNELS = 4, 8
WIDTH = HEADS * CHANNELS
CHECKS = 5  # How often a run is scored on the validation data.
BIAS_RATE = 10  # Times the learning rate: a bias is in units of score, and has far to go.

# Each has a skip connection, and takes the graph as it is given.
LAYERS: dict[type, dict[str, bool]] = {
    GraphBiasAttention: {"strict": False},
    TransformerConv: {},
    GATv2Conv: {"add_self_loops": False, "residual": True},
}


class Hop(NamedTuple):
    """What one layer reads. Its targets are the first ``targets`` of its nodes."""

    edge_index: Tensor
    targets: int
    edge_attr: Tensor | None
    bias_inputs: Mapping[str, Any]


class Batch(NamedTuple):
    x: Tensor  # Features, or each node's row in a learned table.
    hops: Sequence[Hop]
    y: Tensor  # [examples, 1] numbers, or [examples] classes.
    example: Tensor | None = None  # Each node's example, where an example is a whole graph.


class Split(NamedTuple):
    train: Sequence[Batch]
    validation: Batch
    test: Batch
    outputs: int = 1
    table_rows: int = 0


class Row(NamedTuple):
    layer: type
    view: str  # Which graph and features the task gives it.
    biases: Sequence[EdgeBias] = ()


class Budget(NamedTuple):
    steps: int
    rates: Sequence[float]
    dropout: float = 0.0
    edge_rate: float = 1.0  # Like BIAS_RATE, for the map of the edge features.


@dataclass(frozen=True)
class Task:
    title: str
    load: Callable[[str | None], Any]  # From the data folder.
    split: Callable[[Any, int, str], Split]  # By seed and view. The view changes no example.
    baselines: Callable[[Any, int], dict[str, float]]  # Their test scores, by seed.
    rows: Mapping[str, Row]
    pairs: Mapping[str, tuple[str, str]]  # A question, and the rows whose difference answers it.
    budget: Budget
    decimals: int = 3


class Run(NamedTuple):
    validation_loss: float
    step: int
    test_score: float
    parameters: int


class Network(nn.Module):
    """An input map, a residual attention layer for each hop, and a head of two layers."""

    def __init__(self, row: Row, split: Split, dropout: float) -> None:
        super().__init__()
        x, hops = split.test.x, split.test.hops
        if split.table_rows:
            self.embed = nn.Embedding(split.table_rows, WIDTH)
            nn.init.normal_(self.embed.weight, std=0.02)
        else:
            self.embed = nn.Linear(x.size(1), WIDTH)
        self.head = nn.Sequential(
            nn.Linear(WIDTH, WIDTH), nn.ReLU(), nn.Linear(WIDTH, split.outputs)
        )
        self.dropout = nn.Dropout(dropout)
        edge_dim = None if hops[0].edge_attr is None else hops[0].edge_attr.size(1)
        self.convs = nn.ModuleList(
            row.layer(WIDTH, CHANNELS, HEADS, edge_dim=edge_dim, **LAYERS[row.layer]) for _ in hops
        )
        accelerate(self)
        # The biases come last, so that a seed gives the same other weights with and without them.
        for conv in self.convs:
            for bias in deepcopy(row.biases):
                conv.biases.append(bias)
                bias.reset_parameters()

    def forward(self, batch: Batch) -> Tensor:
        x = self.embed(batch.x)
        for conv, hop in zip(self.convs, batch.hops, strict=True):
            x = self.dropout(x)
            own = x if hop.targets == len(x) else x[: hop.targets]
            inputs = hop.bias_inputs if conv.biases else {}
            x = own + conv((x, own), hop.edge_index, hop.edge_attr, **inputs).relu()
        out = self.head(x)
        return out if batch.example is None else global_add_pool(out, batch.example, len(batch.y))


def loss(out: Tensor, y: Tensor) -> Tensor:
    return F.mse_loss(out, y) if y.is_floating_point() else F.cross_entropy(out, y)


def score(out: Tensor, y: Tensor) -> float:
    """The RMSE of numbers, or the percentage of classes that are wrong. Lower is better."""
    if y.is_floating_point():
        return loss(out, y).sqrt().item()
    return 100 * (out.argmax(1) != y).double().mean().item()


def train(row: Row, split: Split, seed: int, rate: float, budget: Budget) -> Run:
    """Train, and test the weights that had the lowest validation loss."""
    steps = budget.steps
    torch.manual_seed(seed)
    model = Network(row, split, budget.dropout)
    optimizer = _optimizer(model, rate, budget.edge_rate)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    torch.manual_seed(seed)  # The same batches and dropout for every row.
    order = torch.cat([torch.randperm(len(split.train)) for _ in range(0, steps, len(split.train))])

    checked = []
    for step, batch in enumerate((split.train[n] for n in order[:steps]), start=1):
        optimizer.zero_grad()
        loss(model(batch), batch.y).backward()
        optimizer.step()
        schedule.step()
        if (steps - step) % max(steps // CHECKS, 1) == 0:
            error = loss(_predict(model, split.validation), split.validation.y).item()
            checked.append((error, step, deepcopy(model.state_dict())))

    error, step, weights = min(checked, key=lambda check: check[0])
    model.load_state_dict(weights)
    parameters = sum(p.numel() for p in model.parameters())
    return Run(error, step, score(_predict(model, split.test), split.test.y), parameters)


def _optimizer(model: nn.Module, rate: float, edge_rate: float) -> torch.optim.Optimizer:
    by_factor = defaultdict(list)
    for name, parameter in model.named_parameters():
        factor = BIAS_RATE if ".biases." in name else edge_rate if ".lin_edge." in name else 1
        by_factor[factor].append(parameter)
    groups = [{"params": group, "lr": factor * rate} for factor, group in by_factor.items()]
    return torch.optim.Adam(groups, fused=True)


@torch.no_grad()
def _predict(model: nn.Module, batch: Batch) -> Tensor:
    out = model.eval()(batch)
    model.train()
    return out


def shuffled_parts(count: int, seed: int, shares: Sequence[float]) -> list[Tensor]:
    """``0 .. count - 1`` in random parts: first the rest, and then one for each share."""
    sizes = [round(share * count) for share in shares]
    order = torch.randperm(count, generator=torch.Generator().manual_seed(seed))
    return list(order.split([count - sum(sizes), *sizes]))
