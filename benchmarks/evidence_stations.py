"""Elevation: estimate monthly highs at held-out Colorado stations (COmonthlyMet; Nychka et al.)."""

from typing import NamedTuple

import torch
from evidence_protocol import Batch, Budget, Hop, Row, Split, Task, score, shuffled_parts
from torch import Tensor
from torch_geometric.data import Data
from torch_geometric.nn import GATv2Conv, TransformerConv

from graphattn import ElevationBias, GraphBiasAttention, RadialBias, datasets

NEIGHBOURS = 12
MONTHS_A_BATCH = 8
LAPSE_RATE = 6.5 / 1000  # °C per metre, as in the standard atmosphere.


class Readings(NamedTuple):
    """A node per station and month: first the readings to estimate, then those that are known."""

    station: Tensor
    month: Tensor  # 1 to 12.
    anomaly: Tensor  # °C above the month's mean at the known stations.
    neighbours: Tensor  # [targets, NEIGHBOURS] nodes.
    km: Tensor  # How far away each of those is.


def load(root: str | None) -> Data:
    data = datasets.stations(root)
    longitude_shrink = data.pos[:, 1].mean().deg2rad().cos()
    places = data.pos * torch.tensor([longitude_shrink, 1]) * 111.2
    data.km = (places.unsqueeze(1) - places).norm(dim=2).fill_diagonal_(torch.inf)
    return data


def parts(data: Data, seed: int) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The stations to train, validate and test on, and the months with enough known readings."""
    known, validation, test = shuffled_parts(data.num_nodes, seed, (0.2, 0.2))
    usable = data.tmax[known].isfinite().sum(0) > NEIGHBOURS
    return known, validation, test, usable.nonzero().squeeze(1)


def readings(data: Data, known: Tensor, wanted: Tensor, months: Tensor) -> Readings:
    """Join each wanted reading to the nearest known ones of its month, never to itself."""
    anomaly = (data.tmax[:, months] - data.tmax[known][:, months].nanmean(0)).t()
    is_source = anomaly[:, known].isfinite()
    source_time, source = is_source.nonzero().t()
    target_time, target = anomaly[:, wanted].isfinite().nonzero().t()
    distance = data.km[wanted][:, known][target].masked_fill(~is_source[target_time], torch.inf)
    km, nearest = distance.topk(NEIGHBOURS, largest=False)
    node_of = len(target) + is_source.flatten().cumsum(0).view_as(is_source) - 1
    time = torch.cat([target_time, source_time])
    station = torch.cat([wanted[target], known[source]])
    neighbours = node_of[target_time.unsqueeze(1), nearest]
    return Readings(station, data.month[months][time], anomaly[time, station], neighbours, km)


def batch(data: Data, nodes: Readings, view: str) -> Batch:
    """As edge features, ``"plain"`` has the distance, and ``"features"`` the climb too.

    ``"features"`` and ``"nodes"`` have the elevation in ``x``. ``"nodes"`` and ``"bare"`` have no
    edge features.
    """
    targets = len(nodes.neighbours)
    source, target = nodes.neighbours.flatten(), torch.arange(targets).repeat_interleave(NEIGHBOURS)
    shown = torch.cat([torch.zeros(targets), nodes.anomaly[targets:]])
    angle, z = nodes.month * torch.pi / 6, data.elevation[nodes.station]
    x, edge_attr = [shown / 4, angle.sin(), angle.cos()], [nodes.km.flatten() / 50]
    if view in ("features", "nodes"):
        x.append((z - 2000) / 500)
    if view == "features":
        drop = (z[source] - z[target]) / 500
        edge_attr += [drop, drop.abs()]
    pos = data.pos[nodes.station].flip(1)
    inputs = {"elevation": (z, z[:targets]), "pos": (pos, pos[:targets])}
    features = None if view in ("nodes", "bare") else torch.stack(edge_attr, 1)
    hop = Hop(torch.stack([source, target]), targets, features, inputs)
    return Batch(torch.stack(x, 1), [hop], nodes.anomaly[:targets, None])


def split(data: Data, seed: int, view: str) -> Split:
    known, validation, test, months = parts(data, seed)
    [order] = shuffled_parts(len(months), seed, ())
    train = [readings(data, known, known, some) for some in months[order].split(MONTHS_A_BATCH)]
    return Split(
        [batch(data, nodes, view) for nodes in train],
        batch(data, readings(data, known, validation, months), view),
        batch(data, readings(data, known, test, months), view),
    )


def baselines(data: Data, seed: int) -> dict[str, float]:
    known, _, test, months = parts(data, seed)
    nodes = readings(data, known, test, months)
    targets, z = len(nodes.neighbours), data.elevation[nodes.station]
    weight = 1 / nodes.km.clamp(min=1)

    def error(lapse_rate: float) -> float:
        level = nodes.anomaly + lapse_rate * z
        return score((weight * level[nodes.neighbours]).sum(1) / weight.sum(1), level[:targets])

    return {
        "Inverse-distance mean": error(0),
        "Inverse-distance mean, corrected by 6.5 °C per km": error(LAPSE_RATE),
    }


ONE_SIDED = [ElevationBias(per_head=True)]
TWO_SIDED = [ElevationBias(penalize="both", per_head=True)]
IN_SPACE = [RadialBias(300, num_basis=4, metric="haversine"), *TWO_SIDED]

TASK = Task(
    title="Colorado stations, RMSE in °C",
    load=load,
    split=split,
    baselines=baselines,
    rows={
        "No bias": Row(GraphBiasAttention, "plain"),
        "One-sided bias": Row(GraphBiasAttention, "plain", ONE_SIDED),
        "Two-sided bias": Row(GraphBiasAttention, "plain", TWO_SIDED),
        "Radial and two-sided bias": Row(GraphBiasAttention, "bare", IN_SPACE),
        "Elevation in x, no bias": Row(GraphBiasAttention, "nodes"),
        "Elevation in x, both biases": Row(GraphBiasAttention, "nodes", IN_SPACE),
        "Features and two-sided bias": Row(GraphBiasAttention, "features", TWO_SIDED),
        "TransformerConv, features": Row(TransformerConv, "features"),
        "GATv2Conv, features": Row(GATv2Conv, "features"),
    },
    pairs={
        "One-sided bias, against none": ("One-sided bias", "No bias"),
        "Two-sided bias, against none": ("Two-sided bias", "No bias"),
        "Two-sided bias, against TransformerConv": ("Two-sided bias", "TransformerConv, features"),
        "Two-sided bias, against GATv2Conv": ("Two-sided bias", "GATv2Conv, features"),
        "Both biases, against TransformerConv": (
            "Radial and two-sided bias",
            "TransformerConv, features",
        ),
        "With elevation in x: both biases, against none": (
            "Elevation in x, both biases",
            "Elevation in x, no bias",
        ),
        "With elevation in x: both biases, against TransformerConv": (
            "Elevation in x, both biases",
            "TransformerConv, features",
        ),
        "Two-sided bias on top of features": (
            "Features and two-sided bias",
            "TransformerConv, features",
        ),
    },
    budget=Budget(steps=120, rates=(0.01, 0.03)),
)
