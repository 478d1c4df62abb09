"""Whole models on ZINC, each trained for the same time.

    python benchmarks/molecules.py [MODEL ...] [--minutes 10] [--seeds 0 1 2] [--validate]

All models get the same atoms, degrees and return probabilities, the same head, and AdamW with one
learning rate, which falls to 0 as the time runs out. ``--validate`` keeps the test molecules
unseen, and ``--set width=96 lr=2e-3`` changes settings: the defaults were chosen that way.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import count

import numpy as np
import torch
import torch.nn.functional as F
import zinc
from harness import processor, table
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import GINEConv, GPSConv, global_add_pool
from torch_geometric.utils import degree

from graphattn import (
    AddGraphDistance,
    DistanceBias,
    GraphBiasTransformer,
    PathBias,
    RandomWalkBias,
)

BONDS, WALKS, PAIR_WALKS = 3, 20, 8
INPUTS = zinc.KINDS + 5 + WALKS


@dataclass(frozen=True)
class Settings:
    build: Callable[["Settings"], nn.Module]
    hops: int | None = 3  # 0 for the bonds alone, and None for all pairs.
    width: int = 64
    layers: int = 4
    heads: int = 16
    inner: int = 64
    batch: int = 64
    lr: float = 5e-3
    decay: float = 0.01
    change: str = ""  # For the ablation.


class Ours(nn.Module):
    """The manual's recipe, or that with one ``change``."""

    def __init__(self, s: Settings) -> None:
        super().__init__()
        self.change, self.kinds = s.change, BONDS + 1 + (s.hops or 0)
        second = PathBias(BONDS, 5) if s.hops is None else RandomWalkBias(PAIR_WALKS)
        biases = [DistanceBias(s.hops or 10), second][: 1 if s.change == "no walk bias" else 2]
        has_relations = s.hops is not None and s.change != "no relations"
        self.model = GraphBiasTransformer(
            INPUTS,
            s.width,
            s.layers,
            heads=s.heads,
            biases=[] if s.change in ("no bias", "features") else biases,
            share_biases=True,
            content=s.hops is None or s.change == "content",
            feed_forward_channels=s.inner,
            num_relations=self.kinds if has_relations else None,
            edge_dim=self.kinds + PAIR_WALKS if s.change == "features" else None,
            strict=False,
        )
        for block in self.model.blocks:
            self._alter(block, s)

    def _alter(self, block: nn.ModuleDict, s: Settings) -> None:
        if s.change == "flat start":
            block.conv.biases[0].weight.data.normal_(0, 0.02)
        if s.change == "relations near 1":
            block.conv.relation_value.data.normal_(1, 0.5)
        if s.change == "batch norm":
            block.norm, block.feed_forward[0] = nn.BatchNorm1d(s.width), nn.BatchNorm1d(s.width)
        if s.change == "degree scale":
            block.scale = nn.Embedding.from_pretrained(torch.ones(5, s.width), freeze=False)
            block.conv.register_forward_hook(lambda _, args, out: out * block.scale(self.degree))

    def forward(self, x: Tensor, batch: Data) -> Tensor:
        self.degree, kind, features = batch.degree, batch.edge_type, None
        if self.change == "features":
            features = torch.cat([F.one_hot(kind, self.kinds), batch.edge_walks.sqrt()], 1)
        return self.model(
            x,
            batch.edge_index,
            features,
            edge_type=kind,
            edge_distance=batch.edge_distance,
            edge_walks=batch.get("edge_walks"),
            edge_path=batch.get("edge_path"),
        )


class Gine(nn.Module):
    def __init__(self, s: Settings) -> None:
        super().__init__()
        self.lin_in, self.bonds = nn.Linear(INPUTS, s.width), nn.Embedding(BONDS, s.width)
        self.convs = nn.ModuleList(self.layer(s) for _ in range(s.layers))
        self.norms = nn.ModuleList(nn.BatchNorm1d(s.width) for _ in range(s.layers))

    def layer(self, s: Settings) -> nn.Module:
        steps = nn.Linear(s.width, s.inner), nn.ReLU(), nn.Linear(s.inner, s.width)
        return GINEConv(nn.Sequential(*steps))

    def forward(self, x: Tensor, batch: Data) -> Tensor:
        h, bonds = self.lin_in(x), self.bonds(batch.edge_type)
        for conv, norm in zip(self.convs, self.norms, strict=True):
            h = h + norm(conv(h, batch.edge_index, bonds)).relu()
        return h


class Gps(Gine):
    def __init__(self, s: Settings) -> None:
        super().__init__(s)
        del self.norms  # Its layers have their own.

    def layer(self, s: Settings) -> nn.Module:
        return GPSConv(s.width, super().layer(s), heads=s.heads)

    def forward(self, x: Tensor, batch: Data) -> Tensor:
        h, bonds = self.lin_in(x), self.bonds(batch.edge_type)
        for conv in self.convs:
            h = conv(h, batch.edge_index, batch.batch, edge_attr=bonds)
        return h


OURS = Settings(Ours, decay=0.05)
MODELS = {
    "ours": OURS,
    "GINEConv": Settings(Gine, hops=0, inner=128),
    "GPSConv": Settings(Gps, hops=0, heads=4, layers=3, batch=32, lr=2e-3),
    "no bias": replace(OURS, change="no bias"),
    "features": replace(OURS, change="features"),
    **{
        change: replace(OURS, change=change)
        for change in (
            "content",
            "no walk bias",
            "no relations",
            "relations near 1",
            "batch norm",
            "degree scale",
        )
    },
    "wide feed-forward": replace(OURS, inner=256),
    "all pairs": replace(OURS, hops=None, heads=8),
    "all pairs, flat start": replace(OURS, hops=None, heads=8, change="flat start"),
}


class Regressor(nn.Module):
    """An encoder between the shared inputs and the shared head, which sums the atoms' shares."""

    def __init__(self, s: Settings) -> None:
        super().__init__()
        self.norm, self.encoder = nn.BatchNorm1d(WALKS, affine=False), s.build(s)
        self.head = nn.Sequential(nn.Linear(s.width, s.width), nn.ReLU(), nn.Linear(s.width, 1))

    def forward(self, batch: Data) -> Tensor:
        kinds = F.one_hot(batch.x, zinc.KINDS), F.one_hot(batch.degree, 5)
        x = [3 * torch.cat(kinds, 1), self.norm(batch.node_walks) / 2]
        shares = self.head(self.encoder(torch.cat(x, 1), batch))
        return global_add_pool(shares, batch.batch, len(batch.y)).squeeze(1) / 4


@cache
def molecules(hops: int | None) -> dict[str, list[zinc.Molecule]]:
    widen = AddGraphDistance(1 if hops == 0 else hops, random_walks=WALKS, paths=hops is None)

    def prepare(data: Data) -> Data:
        data.degree = degree(data.edge_index[1], data.num_nodes, torch.long)
        wide = widen(data)
        if hops == 0:
            return data.update({"node_walks": wide.node_walks})
        # A pair's relation is its bond, or else its distance.
        wide.edge_type = wide.edge_type.where(wide.edge_type >= 0, BONDS + wide.edge_distance)
        wide.edge_walks = wide.edge_walks[:, :PAIR_WALKS].clone() if hops else None
        wide.edge_path = wide.edge_path[:, :5].clone() if hops is None else None
        return wide

    return zinc.load(prepare)


def batches(train: list[zinc.Molecule], size: int, seed: int) -> Iterator[Data]:
    for epoch in count():
        order = np.random.default_rng([seed, epoch]).permutation(len(train))
        for first in range(0, len(train) - size + 1, size):
            yield zinc.collate([train[n] for n in order[first : first + size]])


def run(
    s: Settings, seed: int, seconds: float, clock: Callable[[], float], splits: list[str]
) -> list[float]:
    """The parameters, the epochs, and the mean absolute error on each of ``splits``."""
    data = molecules(s.hops)
    torch.manual_seed(seed)
    model = Regressor(s)
    parameters = [p for p in model.parameters() if p.requires_grad]
    optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.99), weight_decay=s.decay, fused=True)
    start, steps = clock(), 0
    for batch in batches(data["train"], s.batch, seed):
        if (spent := (clock() - start) / seconds) >= 1:
            break
        optimizer.param_groups[0]["lr"] = s.lr * min(0.01 + spent / 0.05, (1 - spent) / 0.95)
        optimizer.zero_grad()
        F.l1_loss(model(batch), batch.y).backward()
        optimizer.step()
        steps += 1
    with torch.no_grad():
        whole = [zinc.collate(data[split]) for split in splits]
        errors = [F.l1_loss(model.eval()(batch), batch.y).item() for batch in whole]
    return [sum(p.numel() for p in parameters), steps * s.batch / len(data["train"]), *errors]


def spread(values: tuple[float, ...]) -> str:
    deviation = f" ± {statistics.stdev(values):.3f}" if len(values) > 1 else ""
    return f"{statistics.mean(values):.3f}{deviation}"


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("models", nargs="*", default=list(MODELS)[:5], help=", ".join(MODELS))
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--validate", action="store_true")
    parser.add_argument("--set", nargs="+", default=[], metavar="NAME=NUMBER")
    parser.add_argument("--cpu-time", action="store_true", help="one thread, and its own clock")
    args = parser.parse_args(arguments)
    changes = {name: json.loads(value) for name, value in (each.split("=") for each in args.set)}
    clock = time.process_time if args.cpu_time else time.perf_counter
    if args.cpu_time:
        torch.set_num_threads(1)
    splits, rows = ["valid"] if args.validate else ["valid", "test"], []
    for name in args.models:
        settings = replace(MODELS[name], **changes)
        runs = [run(settings, seed, 60 * args.minutes, clock, splits) for seed in args.seeds]
        sizes, epochs, *errors = zip(*runs, strict=True)
        rows.append([name, f"{sizes[0]:,}", f"{statistics.mean(epochs):.0f}", *map(spread, errors)])
    print(f"{processor()}, {torch.get_num_threads()} threads, {args.minutes:g} minutes\n")
    print(table(["ZINC, mean absolute error", "Parameters", "Epochs", *splits], rows), flush=True)


if __name__ == "__main__":
    main()
