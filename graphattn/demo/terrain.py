"""Fill in a map from a few surveyed points, with and without the biases.

The quantity is each point's height above the valley floor, which decides where cold air pools and
floods reach. It is computed from a real elevation grid, at a finer scale than the model sees.
"""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.utils import grid, remove_self_loops
from tqdm import trange

from graphattn.bias import DistanceBias, EdgeBias, ElevationBias
from graphattn.datasets import elevation_grid
from graphattn.nn import GraphBiasTransformer
from graphattn.transforms import AddGraphDistance

HOPS = 3
_STRIDE = 6  # Grid cells between two nodes: about 500 m.
_VALLEY_REACH = 8  # The valley floor is the lowest cell within this many.


@dataclass(frozen=True)
class Errors:
    """Root-mean-square errors at the held-out points, in metres."""

    mean_of_surveyed: float
    without_biases: float
    with_biases: float


def survey(seed: int) -> Data:
    """The map as a graph. A fifth of its points are surveyed, and the rest are held out."""
    elevation = elevation_grid()
    floor = -F.max_pool2d(-elevation[None], 2 * _VALLEY_REACH + 1, 1, _VALLEY_REACH)[0]
    elevation, height = (each[::_STRIDE, ::_STRIDE] for each in (elevation, elevation - floor))
    edge_index = remove_self_loops(grid(*elevation.shape)[0])[0]
    generator = torch.Generator().manual_seed(seed)
    data = Data(
        edge_index=edge_index,
        num_nodes=height.numel(),
        elevation=elevation.flatten(),
        y=height.flatten(),
        surveyed=torch.rand(height.numel(), generator=generator) < 0.2,
    )
    data = AddGraphDistance(HOPS)(data)
    return data.edge_subgraph(data.surveyed[data.edge_index[0]])  # Only those have news to send.


def compare(data: Data, *, steps: int, seed: int) -> Errors:
    """Train one model twice, on the same features, elevation included."""
    biases = [DistanceBias(HOPS), ElevationBias(scale=100.0, penalize="both", per_head=True)]
    return Errors(
        mean_of_surveyed=_held_out_error(data, data.y[data.surveyed].mean()),
        without_biases=_held_out_error(data, _fill_in(data, [], steps, seed)),
        with_biases=_held_out_error(data, _fill_in(data, biases, steps, seed)),
    )


def _fill_in(data: Data, biases: list[EdgeBias], steps: int, seed: int) -> Tensor:
    torch.manual_seed(seed)
    model = GraphBiasTransformer(3, 32, 1, 1, heads=4, biases=biases, strict=False, backend="cpu")
    readings = data.y[data.surveyed]
    mean, spread = readings.mean(), readings.std()
    y = torch.where(data.surveyed, (data.y - mean) / spread, 0)
    z = (data.elevation - data.elevation.mean()) / data.elevation.std()

    def predict(shown: Tensor) -> Tensor:
        x = torch.stack([y * shown, shown.float(), z], dim=1)
        inputs = {"edge_distance": data.edge_distance, "elevation": data.elevation}
        return model(x, data.edge_index, edge_keep=shown[data.edge_index[0]], **inputs)[:, 0]

    # A bias is a handful of numbers in units of score, so it can take far longer steps.
    groups = [
        {"params": [p], "lr": 0.1 if ".biases." in name else 0.01}
        for name, p in model.named_parameters()
    ]
    optimizer = torch.optim.Adam(groups)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for _ in trange(steps, desc="with biases   " if biases else "without biases", unit="step"):
        asked = data.surveyed & (torch.rand(data.num_nodes) < 0.25)
        optimizer.zero_grad()
        F.mse_loss(predict(data.surveyed & ~asked)[asked], y[asked]).backward()
        optimizer.step()
        schedule.step()
    with torch.no_grad():
        return predict(data.surveyed) * spread + mean


def _held_out_error(data: Data, estimate: Tensor) -> float:
    return float((estimate - data.y)[~data.surveyed].square().mean().sqrt())
