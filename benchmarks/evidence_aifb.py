"""Relation type: find each person's research group in AIFB (Bloehdorn and Sure 2007).

The test labels are those of Ristoski et al. 2016.
"""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from evidence_protocol import (
    BIAS_RATE,
    CHANNELS,
    Batch,
    Budget,
    Hop,
    Row,
    Split,
    Task,
    score,
    shuffled_parts,
)
from torch import Tensor
from torch_geometric.nn import GATv2Conv, TransformerConv

from graphattn import GraphBiasAttention, KnowledgeGraph, RelationBias
from graphattn.bias import RelationKeyBias
from graphattn.classification import read_labels
from graphattn.datasets.location import external

DEPTH = 2
EDGE_TYPES = 44  # 22 relations, each both ways.


class Institute(NamedTuple):
    entities: int
    edge_index: Tensor
    edge_type: Tensor
    labelled: Tensor  # [people, 2]: entity and group.
    test: Tensor
    groups: int


def load(root: str | None) -> Institute:
    folder = external("rdf/aifb", root)
    kg = KnowledgeGraph.load(folder / "aifb_stripped.nt.gz")
    files = [read_labels(folder / f"{part}Set.tsv", kg) for part in ("training", "test")]
    groups = sorted({group for labels in files for group in labels.values()})
    labelled, test = (
        torch.tensor([[kg.entities.index(name), groups.index(y)] for name, y in labels.items()])
        for labels in files
    )
    head, relation, tail = kg.triples.t()
    edge_index = torch.stack([torch.cat([head, tail]), torch.cat([tail, head])])
    edge_type = torch.cat([2 * relation, 2 * relation + 1])
    return Institute(len(kg.entities), edge_index, edge_type, labelled, test, len(groups))


def batch(data: Institute, people: Tensor, view: str) -> Batch:
    """Only the edges that can reach these people. The others would change no output."""
    nodes, hops = people[:, 0], []
    for _ in range(DEPTH):
        targets, reaches = len(nodes), torch.isin(data.edge_index[1], nodes)
        edge_index, edge_type = data.edge_index[:, reaches], data.edge_type[reaches]
        sources = edge_index[0].unique()
        nodes = torch.cat([nodes, sources[~torch.isin(sources, nodes)]])
        place = torch.full((data.entities,), -1).index_put((nodes,), torch.arange(len(nodes)))
        edge_attr = F.one_hot(edge_type, EDGE_TYPES).float() if view == "features" else None
        hops.insert(0, Hop(place[edge_index], targets, edge_attr, {"edge_type": edge_type}))
    return Batch(nodes, hops, people[:, 1])


def split(data: Institute, seed: int, view: str) -> Split:
    train, validation = (
        batch(data, data.labelled[part], view)
        for part in shuffled_parts(len(data.labelled), seed, (0.2,))
    )
    return Split([train], validation, batch(data, data.test, view), data.groups, data.entities)


def baselines(data: Institute, seed: int) -> dict[str, float]:
    votes = data.labelled[:, 1].bincount().expand(len(data.test), -1)
    return {"Commonest group": score(votes, data.test[:, 1])}


RELATION = [RelationBias(EDGE_TYPES)]

TASK = Task(
    title="AIFB, % of people wrong",
    load=load,
    split=split,
    baselines=baselines,
    rows={
        "No bias": Row(GraphBiasAttention, "plain"),
        "Relation bias": Row(GraphBiasAttention, "plain", RELATION),
        "Relation key bias": Row(
            GraphBiasAttention, "plain", [RelationKeyBias(EDGE_TYPES, CHANNELS)]
        ),
        "Features and relation bias": Row(GraphBiasAttention, "features", RELATION),
        "TransformerConv, features": Row(TransformerConv, "features"),
        "GATv2Conv, features": Row(GATv2Conv, "features"),
    },
    pairs={
        "Relation bias, against none": ("Relation bias", "No bias"),
        "Relation key bias, against none": ("Relation key bias", "No bias"),
        "Relation bias, against TransformerConv": ("Relation bias", "TransformerConv, features"),
        "Relation bias, against GATv2Conv": ("Relation bias", "GATv2Conv, features"),
        "Relation bias on top of features": (
            "Features and relation bias",
            "TransformerConv, features",
        ),
    },
    budget=Budget(steps=50, rates=(0.01, 0.03), dropout=0.5, edge_rate=BIAS_RATE),
    decimals=1,
)
