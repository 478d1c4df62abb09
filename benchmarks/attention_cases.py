"""The graphs and layers that attention.py measures."""

import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import count

import torch
from torch import Tensor
from torch_geometric.nn import TransformerConv

from graphattn import GraphBiasAttention, RelationBias, accelerate

RELATIONS = 12
ALL = ("ours", "eager", "compiled", "dgl")


@dataclass(frozen=True)
class Case:
    name: str
    nodes: int = 50_000
    edges: int = 1_000_000
    in_channels: int = 128
    heads: int = 4
    channels: int = 32
    train: bool = True
    power_law: bool = False
    edge_dim: int | None = None
    dropout: float = 0.0
    graphs: int = 1  # The nodes and edges are split evenly among this many graphs.
    shuffled: bool = False  # Otherwise sorted by target, the order that suits every layer best.
    new_graph: bool = False  # Whether every step has a graph that no plan is cached for.
    huge_pages: bool = False  # Whether torch puts every large tensor on huge pages.
    accelerated: bool = False  # Whether ours is TransformerConv after accelerate, with no bias.
    layers: tuple[str, ...] = ALL[:2]


SMALL = Case("", in_channels=64, channels=16)
CASES = {
    "cpu": [
        Case("10M edges", nodes=500_000, edges=10_000_000, layers=("ours",)),
        Case("1M edges: train", layers=ALL),
        Case("1M edges: inference", train=False, layers=ALL),
        Case("edges in random order", shuffled=True),
        Case("power-law degrees", power_law=True),
        Case("edge_dim=16", edge_dim=16),
        Case("dropout", dropout=0.1),
        Case("a new graph every step", shuffled=True, new_graph=True),
        Case("huge pages for all", huge_pages=True, layers=ALL),
        Case("Cora's size", nodes=2708, edges=10_556, heads=8, channels=16),
        replace(
            SMALL, name="128 new small graphs", nodes=3200, edges=6912, graphs=128, new_graph=True
        ),
        replace(SMALL, name="one new tiny graph", nodes=25, edges=54, new_graph=True),
        Case(
            "accelerated, edge_dim=192",
            nodes=4000,
            edges=6000,
            in_channels=96,
            heads=6,
            channels=16,
            edge_dim=192,
            accelerated=True,
        ),
        replace(SMALL, name="fewer edges than nodes", nodes=20_000, edges=2000),
        replace(SMALL, name="one head of one channel", heads=1, channels=1),
    ],
    "cuda": [
        Case(
            f"{edges // 10**6}M edges, {heads} x {channels}, {degrees}",
            nodes=edges // 20,
            edges=edges,
            heads=heads,
            channels=channels,
            power_law=degrees == "power-law",
            layers=ALL[:3],
        )
        for edges in (10**6, 10**7)
        for heads, channels in ((4, 32), (8, 64))
        for degrees in ("uniform", "power-law")
    ],
}


def make_edges(case: Case) -> Tensor:
    """Random edges. With ``power_law``, degree falls as rank ** (-2 / 3)."""
    size = case.nodes // case.graphs
    ends = (
        torch.rand(2, case.edges, dtype=torch.float64) ** (3 if case.power_law else 1) * size
    ).long()
    edges = torch.randperm(size)[ends] + torch.arange(case.edges) * case.graphs // case.edges * size
    return edges if case.shuffled else edges[:, edges[1].argsort()].contiguous()


def make_step(case: Case, name: str, device: str) -> Callable[[], None]:
    """One step of the layer ``name``. Training takes the gradients of the parameters and of x."""
    torch.manual_seed(0)
    x = torch.randn(case.nodes, case.in_channels, device=device, requires_grad=case.train)
    upstream = torch.randn(case.nodes, case.heads * case.channels, device=device)
    graph, inputs = make_edges(case).to(device), {}
    if case.edge_dim:
        inputs["edge_attr"] = torch.randn(case.edges, case.edge_dim, device=device)

    shape = (case.in_channels, case.channels, case.heads)
    options = {"edge_dim": case.edge_dim, "dropout": case.dropout}
    if name == "ours" and case.accelerated:
        layer = accelerate(TransformerConv(*shape, **options))
    elif name == "ours":
        backend = "cpu" if device == "cpu" else "triton"  # By name, so that no fallback is timed.
        layer = GraphBiasAttention(
            *shape, **options, biases=[RelationBias(RELATIONS)], backend=backend
        )
        inputs["edge_type"] = torch.randint(RELATIONS, (case.edges,), device=device)
    elif name == "dgl":
        layer = DGLAttention(*shape)
        graph = layer.dgl.graph(tuple(graph.int()), num_nodes=case.nodes)
        graph.create_formats_()
    else:
        layer = TransformerConv(*shape, **options)
    layer = layer.to(device).train(case.train)
    call = torch.compile(layer) if name == "compiled" else layer
    steps = count(1)

    def step() -> None:
        # Rolled edges come round again only after the cache has forgotten them.
        edges = graph.roll(next(steps), 1) if case.new_graph else graph
        with torch.set_grad_enabled(case.train):
            out = call(x, edges, **inputs)
        if case.train:
            out.backward(upstream)
            layer.zero_grad()
            x.grad = None

    return step


class DGLAttention(TransformerConv):
    """The same layer on DGL's fused sparse kernels, which make no per-edge messages either."""

    def __init__(self, *shape: int) -> None:
        super().__init__(*shape)
        os.environ["DGLBACKEND"] = "pytorch"
        import dgl

        self.dgl = dgl
        x, edge_index = torch.randn(9, self.in_channels), torch.randint(9, (2, 40))
        graph = dgl.graph(tuple(edge_index), num_nodes=9)
        torch.testing.assert_close(self.forward(x, graph), super().forward(x, edge_index))

    def forward(self, x: Tensor, graph: object) -> Tensor:
        maps = (self.lin_query, self.lin_key, self.lin_value)
        q, k, v = (linear(x).unflatten(1, (self.heads, -1)) for linear in maps)
        score = self.dgl.ops.u_dot_v(graph, k, q) * self.out_channels**-0.5
        weights = self.dgl.ops.edge_softmax(graph, score)
        return self.dgl.ops.u_mul_e_sum(graph, v, weights).flatten(1) + self.lin_skip(x)
