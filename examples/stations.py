"""Fill in monthly highs at held-out Colorado weather stations (COmonthlyMet; Nychka et al.).

    GRAPHATTN_DATA=path/to/data python examples/stations.py

A station's estimate is a weighted mean of its neighbours' readings, and the biases alone set the
weights. Every model knows how far away each neighbour is; they differ in what they do about height.
"""

import argparse
import statistics

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch_geometric.data import Data

from graphattn import ElevationBias, InputError, datasets
from graphattn.ops import graph_attention

NEIGHBOURS = 24
MODES = (None, "higher_source", "higher_target", "both")


class Interpolator(Module):
    """Each month is a head of one channel, and a missing reading is a bias of -inf."""

    def __init__(self, penalize: str | None, lapse: bool) -> None:
        super().__init__()
        self.log_decay = Parameter(torch.zeros(()))  # Per 100 km.
        self.climb = None if penalize is None else ElevationBias(penalize=penalize)
        self.lapse = Parameter(torch.zeros(()), requires_grad=lapse)  # °C per km of height.

    def forward(self, data: Data, edge_index: Tensor) -> Tensor:
        source, target = edge_index
        z = data.elevation.unsqueeze(1)
        bias = (
            -self.log_decay.exp()
            * (data.km[source] - data.km[target]).norm(dim=1, keepdim=True)
            / 100
        )
        if self.climb is not None:
            bias = bias + self.climb(elevation_i=z[target], elevation_j=z[source])
        bias = torch.where(data.tmax.isnan()[source], -torch.inf, bias)
        at_sea_level = data.tmax.nan_to_num() + self.lapse * z / 1000
        estimate = graph_attention(None, None, at_sea_level.unsqueeze(2), edge_index, bias)
        return estimate.squeeze(2) - self.lapse * z / 1000


def nearest(data: Data, sources: Tensor, targets: Tensor) -> Tensor:
    """Edges to each target from its nearest sources, itself aside."""
    distance = torch.cdist(data.km[targets], data.km[sources])
    distance[targets.unsqueeze(1) == sources] = torch.inf
    chosen = distance.topk(min(NEIGHBOURS, len(sources) - 1), largest=False).indices
    return torch.stack([sources[chosen].flatten(), targets.repeat_interleave(chosen.size(1))])


def rmse(model: Module, data: Data, edge_index: Tensor) -> Tensor:
    """Over the targets' readings, in the months when some neighbour has one too."""
    source, target = edge_index
    present = ~data.tmax.isnan()
    informed = torch.zeros_like(data.tmax).index_add(0, target, present[source].float()) > 0
    return (model(data, edge_index) - data.tmax)[present & informed].square().mean().sqrt()


def held_out_error(data: Data, model: Module, seed: int, steps: int) -> float:
    """Train on four fifths of the stations, each estimated from the others; test on the rest."""
    torch.manual_seed(seed)
    order = torch.randperm(data.num_nodes)
    held_out, known = order[: len(order) // 5], order[len(order) // 5 :]
    among_known = nearest(data, known, known)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in range(steps):
        months = data.tmax[:, torch.randint(data.tmax.size(1), (32,))]
        optimizer.zero_grad()
        rmse(model, Data(km=data.km, elevation=data.elevation, tmax=months), among_known).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return rmse(model, data, nearest(data, known, held_out)).item()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", help="the data folder (default: GRAPHATTN_DATA)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=80)
    args = parser.parse_args()
    try:
        data = datasets.stations(args.data)
    except (InputError, OSError) as error:
        parser.error(str(error))
    longitude_shrink = data.pos[:, 1].mean().deg2rad().cos()
    data.km = data.pos * torch.tensor([longitude_shrink, 1]) * 111.2

    print(f"RMSE (°C) at held-out stations, mean ± sd of {args.seeds} splits")
    print(f"{'':28} {'plain mean':14} with a learned lapse rate")
    for penalize in MODES:
        cells = []
        for lapse in (False, True):
            seeds = range(args.seeds)
            errors = [
                held_out_error(data, Interpolator(penalize, lapse), s, args.steps) for s in seeds
            ]
            cells.append(f"{statistics.mean(errors):.2f} ± {statistics.pstdev(errors):.2f}")
        name = f"{penalize=}" if penalize else "no elevation bias"
        print(f"{name:28} {cells[0]:14} {cells[1]}", flush=True)


if __name__ == "__main__":
    main()
