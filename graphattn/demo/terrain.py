"""Fill in a map from a few surveyed points, with and without the biases.

The quantity is each point's height above the valley floor, which decides where cold air pools and
floods reach. It is computed from a real elevation grid, at a finer scale than the model sees.
"""

from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data
from torch_geometric.utils import grid, remove_self_loops

from graphattn.bias import DistanceBias, EdgeBias, ElevationBias
from graphattn.datasets import elevation_grid
from graphattn.nn import GraphBiasTransformer, score_breakdown
from graphattn.progress import counted
from graphattn.transforms import AddGraphDistance

HOPS = 3
_CELL = (0.0744, 0.0925)  # Kilometres east and north in 3 arc-seconds, at this latitude.
_STRIDE = 6  # Grid cells between two nodes: about 500 m.
_VALLEY_REACH = 8  # The valley floor is the lowest cell within this many.


@dataclass(frozen=True)
class Fit:
    """A trained model, its error in metres, and its ``(edge_index, weights)``."""

    model: Module
    error: float
    attention: tuple[Tensor, Tensor]


def ground() -> dict[str, Any]:
    """The elevation grid and its place, as ``plot_map`` takes them."""
    elevation = elevation_grid()
    rows, columns = elevation.shape
    extent = (0, columns * _CELL[0], 0, rows * _CELL[1])
    return dict(terrain=elevation, extent=extent, unit="km")


def survey(seed: int) -> Data:
    """The map as a graph. A fifth of its points are surveyed, and the rest are held out."""
    elevation = elevation_grid()
    floor = -F.max_pool2d(-elevation[None], 2 * _VALLEY_REACH + 1, 1, _VALLEY_REACH)[0]
    rows, columns = (torch.arange(size) + 0.5 for size in elevation.shape)
    places = torch.meshgrid(columns * _CELL[0], rows.flip(0) * _CELL[1], indexing="xy")
    elevation, height, pos = (
        each[::_STRIDE, ::_STRIDE]
        for each in (elevation, elevation - floor, torch.stack(places, 2))
    )
    edge_index = remove_self_loops(grid(*elevation.shape)[0])[0]
    generator = torch.Generator().manual_seed(seed)
    data = Data(
        edge_index=edge_index,
        num_nodes=height.numel(),
        pos=pos.flatten(0, 1),
        elevation=elevation.flatten(),
        y=height.flatten(),
        surveyed=torch.rand(height.numel(), generator=generator) < 0.2,
    )
    data = AddGraphDistance(HOPS)(data)
    return data.edge_subgraph(data.surveyed[data.edge_index[0]])  # Only surveyed points send.


def compare(data: Data, *, steps: int, seed: int) -> tuple[Fit, Fit]:
    """Train one model without the biases and with them. Both get elevation as a feature."""
    biases = [DistanceBias(HOPS), ElevationBias(scale=100.0, penalize="both", per_head=True)]
    return _fill_in(data, [], steps, seed), _fill_in(data, biases, steps, seed)


def error_of_the_mean(data: Data) -> float:
    return _held_out_error(data, data.y[data.surveyed].mean())


def _fill_in(data: Data, biases: list[EdgeBias], steps: int, seed: int) -> Fit:
    torch.manual_seed(seed)
    model = GraphBiasTransformer(3, 32, 1, 1, heads=4, biases=biases, strict=False, backend="cpu")
    readings = data.y[data.surveyed]
    mean, spread = readings.mean(), readings.std()
    y = torch.where(data.surveyed, (data.y - mean) / spread, 0)
    z = (data.elevation - data.elevation.mean()) / data.elevation.std()

    def inputs(shown: Tensor) -> dict[str, Any]:
        return dict(
            x=torch.stack([y * shown, shown.float(), z], dim=1),
            edge_index=data.edge_index,
            edge_keep=shown[data.edge_index[0]],
            edge_distance=data.edge_distance,
            elevation=data.elevation,
        )

    # A bias is a handful of numbers in units of score, so it can take far longer steps.
    groups = [
        {"params": [p], "lr": 0.1 if ".biases." in name else 0.01}
        for name, p in model.named_parameters()
    ]
    optimizer = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in counted("biases" if biases else "no biases", steps):
        asked = data.surveyed & (torch.rand(data.num_nodes) < 0.25)
        optimizer.zero_grad()
        F.mse_loss(model(**inputs(data.surveyed & ~asked))[asked, 0], y[asked]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        error = _held_out_error(data, model(**inputs(data.surveyed))[:, 0] * spread + mean)
    scores = score_breakdown(model, **inputs(data.surveyed))
    return Fit(model, error, (scores.edge_index, scores.weights))


def _held_out_error(data: Data, estimate: Tensor) -> float:
    """The root mean square error at the points that were not surveyed."""
    return float((estimate - data.y)[~data.surveyed].square().mean().sqrt())
