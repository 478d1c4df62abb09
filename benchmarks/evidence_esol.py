"""Graph distance and bond type: predict the solubility of ESOL's molecules (Delaney 2004)."""

import torch
import torch.nn.functional as F
from evidence_protocol import BIAS_RATE, Batch, Budget, Hop, Row, Split, Task, score, shuffled_parts
from torch import Tensor
from torch_geometric.data import Batch as Graphs
from torch_geometric.data import Data
from torch_geometric.nn import GATv2Conv, TransformerConv

from graphattn import AddGraphDistance, DistanceBias, GraphBiasAttention, RelationBias, datasets

DEPTH, HOPS, BOND_TYPES = 2, 3, 4
MOLECULES_A_BATCH = 64
HELD_OUT = (0.1, 0.2)  # To validate and to test.


def load(root: str | None) -> list[Data]:
    """The molecules, with a 0-or-1 feature for each category that some atom has."""
    molecules = datasets.esol(root)
    columns = torch.cat([molecule.x for molecule in molecules]).t()
    x = torch.cat([F.one_hot(c.unique(return_inverse=True)[1]) for c in columns], 1).float()
    return [
        Data(atoms, molecule.edge_index, edge_type=molecule.edge_type, y=molecule.y)
        for molecule, atoms in zip(molecules, x.split([len(m.x) for m in molecules]), strict=True)
    ]


def batch(molecules: list[Data], chosen: Tensor, view: str) -> Batch:
    hops = 1 if view == "bonds" else HOPS
    data = AddGraphDistance(hops)(Graphs.from_data_list([molecules[n] for n in chosen]))
    edge_attr = None
    if view != "plain":
        bond = F.one_hot(data.edge_type + 1, BOND_TYPES + 1)[:, 1:]
        edge_attr = torch.cat([F.one_hot(data.edge_distance, hops + 1), bond], 1).float()
    inputs = {"edge_distance": data.edge_distance, "edge_type": data.edge_type}
    hop = Hop(data.edge_index, data.num_nodes, edge_attr, inputs)
    return Batch(data.x, [hop] * DEPTH, data.y, data.batch)


def split(molecules: list[Data], seed: int, view: str) -> Split:
    train, validation, test = shuffled_parts(len(molecules), seed, HELD_OUT)
    count = -(-len(train) // MOLECULES_A_BATCH)
    batches = [batch(molecules, some, view) for some in train.tensor_split(count)]
    return Split(batches, batch(molecules, validation, view), batch(molecules, test, view))


def baselines(molecules: list[Data], seed: int) -> dict[str, float]:
    train, _, test = shuffled_parts(len(molecules), seed, HELD_OUT)
    counts = torch.stack([molecule.x.sum(0) for molecule in molecules]).double()
    y = torch.cat([molecule.y for molecule in molecules]).double()
    counts, y = counts - counts[train].mean(0), y - y[train].mean()
    gram = counts[train].t() @ counts[train] + torch.eye(counts.size(1))
    weights = torch.linalg.solve(gram, counts[train].t() @ y[train])
    return {
        "Training mean": score(torch.zeros_like(y[test]), y[test]),
        "Ridge regression on summed atom features": score(counts[test] @ weights, y[test]),
    }


DISTANCE, BOND = DistanceBias(HOPS), RelationBias(BOND_TYPES)

TASK = Task(
    title="ESOL, RMSE in log mol/L",
    load=load,
    split=split,
    baselines=baselines,
    rows={
        "No bias": Row(GraphBiasAttention, "plain"),
        "Distance bias": Row(GraphBiasAttention, "plain", [DISTANCE]),
        "Bond bias": Row(GraphBiasAttention, "plain", [BOND]),
        "Both biases": Row(GraphBiasAttention, "plain", [DISTANCE, BOND]),
        "Features and both biases": Row(GraphBiasAttention, "features", [DISTANCE, BOND]),
        "TransformerConv, features": Row(TransformerConv, "features"),
        "GATv2Conv, features": Row(GATv2Conv, "features"),
        "TransformerConv, features, bonds only": Row(TransformerConv, "bonds"),
        "GATv2Conv, features, bonds only": Row(GATv2Conv, "bonds"),
    },
    pairs={
        "Distance bias, against none": ("Distance bias", "No bias"),
        "Bond bias, against none": ("Bond bias", "No bias"),
        "Bond bias on top of distance bias": ("Both biases", "Distance bias"),
        "Both biases, against TransformerConv": ("Both biases", "TransformerConv, features"),
        "Both biases, against GATv2Conv": ("Both biases", "GATv2Conv, features"),
        "Both biases on top of features": ("Features and both biases", "TransformerConv, features"),
    },
    budget=Budget(steps=250, rates=(0.01, 0.02), edge_rate=BIAS_RATE),
)
