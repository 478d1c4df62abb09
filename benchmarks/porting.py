"""The three ports of docs/porting.md against their plain versions: float32, forward and backward.

python benchmarks/porting.py [--nodes N] [--edges E] [--compiled]
"""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
import torch.nn.functional as F
from harness import duration, processor, table
from torch import Tensor
from torch_geometric.nn import AGNNConv
from torch_geometric.nn.models.attentive_fp import GATEConv
from torch_geometric.utils import scatter, softmax

from graphattn.ops import graph_attention

HEADS, CHANNELS, WIDTH, BONDS = 4, 32, 128, 16
Form = tuple[Callable[[], Tensor], Callable[[], Tensor], list[Tensor]]  # Plain, ported, parameters.


def relation_aware(x: Tensor, edge_index: Tensor) -> Form:
    maps = torch.nn.ModuleList(torch.nn.Linear(WIDTH, WIDTH) for _ in "qkv")
    tables = torch.nn.ModuleList(torch.nn.Embedding(9, CHANNELS) for _ in "kv")
    (j, i), offset = edge_index, torch.randint(9, edge_index.shape[1:])

    def parts() -> list[Tensor]:
        nodes = [linear(x).view(-1, HEADS, CHANNELS) for linear in maps]
        return nodes + [table(offset).unsqueeze(1) for table in tables]

    def plain() -> Tensor:
        q, k, v, a_k, a_v = parts()
        score = (q.index_select(0, i) * (k.index_select(0, j) + a_k)).sum(2) / CHANNELS**0.5
        weights = softmax(score, i, num_nodes=len(x)).unsqueeze(2)
        return scatter(weights * (v.index_select(0, j) + a_v), i, dim_size=len(x))

    def ported() -> Tensor:
        q, k, v, a_k, a_v = parts()
        return graph_attention(q, k, v, edge_index, edge_k=a_k, edge_v=a_v)

    return plain, ported, [*maps.parameters(), *tables.parameters()]


def attentive_fp(x: Tensor, edge_index: Tensor) -> Form:
    conv, bond = GATEConv(WIDTH, WIDTH, BONDS), torch.randn(edge_index.size(1), BONDS)

    def ported() -> Tensor:
        seen = F.leaky_relu_(conv.lin1(torch.cat([x.index_select(0, edge_index[0]), bond], 1)))
        query, key = (x @ conv.att_r.t()).unsqueeze(1), x.new_zeros(len(x), 1, 1)
        own = dict(edge_k=(seen @ conv.att_l.t()).unsqueeze(1), att=x.new_ones(1, 1))
        value = conv.lin2(x).unsqueeze(1)
        out = graph_attention(query, key, value, edge_index, negative_slope=0.01, **own)
        return out.squeeze(1) + conv.bias

    return lambda: conv(x, edge_index, bond), ported, list(conv.parameters())


def agnn(x: Tensor, edge_index: Tensor) -> Form:
    conv = AGNNConv(add_self_loops=False)

    def ported() -> Tensor:
        unit = F.normalize(x).unsqueeze(1)
        out = graph_attention(conv.beta * unit, unit, x.unsqueeze(1), edge_index, scale=1)
        return out.squeeze(1)

    return lambda: conv(x, edge_index), ported, list(conv.parameters())


FORMS = {"Relation-aware": relation_aware, "AttentiveFP": attentive_fp, "AGNN": agnn}


def row(name: str, nodes: int, edges: int, compiled: bool) -> list[str]:
    """The versions take turns, after a first step that shows their results to be equal."""
    torch.manual_seed(0)
    x = torch.randn(nodes, WIDTH, requires_grad=True)
    plain, ported, parameters = FORMS[name](x, torch.randint(nodes, (2, edges)))
    versions, upstream = [ported, plain] + [torch.compile(plain)] * compiled, torch.randn_like(x)

    def step(version: Callable[[], Tensor]) -> tuple[Tensor, ...]:
        out = version().flatten(1)
        return out.detach(), *torch.autograd.grad(out, [x, *parameters], upstream)

    found, *expected = map(step, versions)
    for ours, theirs in zip(found, expected[0], strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-3 * max(theirs.abs().max(), 1))
    times: list[list[float]] = [[] for _ in versions]
    for _ in range(5):
        for version, own in zip(versions, times, strict=True):
            start = time.process_time()
            step(version)
            own.append(time.process_time() - start)
    ours, *peers = map(statistics.median, times)
    return [name, duration(ours), *(f"**{t / ours:.1f}x** ({duration(t)})" for t in peers)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5_000)
    parser.add_argument("--edges", type=int, default=100_000)
    parser.add_argument("--compiled", action="store_true", help="time torch.compile too")
    options = parser.parse_args()
    torch.set_num_threads(1)  # So the processor's time is a step's.
    print(f"{processor()}, one thread, {options.nodes:,} nodes, {options.edges:,} edges\n")
    rows = (row(name, options.nodes, options.edges, options.compiled) for name in FORMS)
    print(table(["Form", "Ported", "Plain", "Compiled"][: 3 + options.compiled], rows))
