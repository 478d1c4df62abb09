"""A whole model's forward and backward pass on all pairs of a batch of molecules.

    python benchmarks/blocks.py [--molecules 32 128] [--heads 8] [--seconds 10]

Each model has 4 pre-norm blocks of width 64. The peers are padded dense attention with the same
distance bias, as Graphormer runs it, and blocks of ``TransformerConv``, which has no bias. Every
step has another batch, the models take turns, and batches are padded before the clock starts.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from itertools import cycle

import torch
import torch.nn.functional as F
import zinc
from harness import duration, processor, table
from torch import Tensor, nn
from torch_geometric.data import Data
from torch_geometric.nn import TransformerConv
from torch_geometric.utils import to_dense_adj, to_dense_batch

from graphattn import AddGraphDistance, DistanceBias, GraphBiasTransformer

WIDTH, BLOCKS, FARTHEST, BATCHES = 64, 4, 10, 12


class Blocks(nn.Module):
    """``GraphBiasTransformer``'s blocks in plain torch, around another attention."""

    def __init__(self, attention: Callable[[], nn.Module]) -> None:
        super().__init__()
        self.lin_in, self.norm = nn.Linear(WIDTH, WIDTH), nn.LayerNorm(WIDTH)
        self.blocks = nn.ModuleList()
        for _ in range(BLOCKS):
            wide = nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
            feed_forward = nn.Sequential(nn.LayerNorm(WIDTH), *wide)
            parts = nn.LayerNorm(WIDTH), attention(), nn.Linear(WIDTH, WIDTH), feed_forward
            self.blocks.append(nn.ModuleList(parts))

    def forward(self, x: Tensor, graph: Tensor) -> Tensor:
        h = self.lin_in(x)
        for norm, attention, lin_out, feed_forward in self.blocks:
            h = h + lin_out(attention(norm(h), graph))
            h = h + feed_forward(h)
        return self.norm(h)


class DenseAttention(nn.Module):
    def __init__(self, heads: int, by_hand: bool) -> None:
        super().__init__()
        self.lin, self.heads, self.by_hand = nn.Linear(WIDTH, 3 * WIDTH), heads, by_hand

    def forward(self, x: Tensor, bias: Tensor) -> Tensor:
        q, k, v = self.lin(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        if self.by_hand:
            out = (q * q.size(3) ** -0.5 @ k.mT + bias).softmax(3) @ v
        else:
            out = F.scaled_dot_product_attention(q, k, v, bias)
        return out.transpose(1, 2).flatten(2)


class Dense(Blocks):
    def __init__(self, heads: int, by_hand: bool) -> None:
        super().__init__(lambda: DenseAttention(heads, by_hand))
        self.table = nn.Parameter(torch.zeros(heads, FARTHEST + 2))

    def forward(self, x: Tensor, distance: Tensor, padding: Tensor) -> Tensor:
        bias = self.table.index_select(1, distance.flatten()).unflatten(1, distance.shape)
        return super().forward(x, (bias.transpose(0, 1) + padding).contiguous())


def padded(batch: Data) -> Data:
    batch.dense_x, is_real = to_dense_batch(batch.x, batch.batch)
    hops = batch.edge_distance.clamp(max=FARTHEST + 1)
    batch.hops = to_dense_adj(batch.edge_index, batch.batch, hops)
    batch.padding = torch.where(is_real, 0, -torch.inf)[:, None, None]
    return batch


def compare(molecules: list[zinc.Molecule], size: int, heads: int, seconds: float) -> list[str]:
    batches = [zinc.collate(molecules[n * size : (n + 1) * size]) for n in range(BATCHES)]
    batches = [padded(b.update({"x": torch.randn(len(b.x), WIDTH)})) for b in batches]
    biases = [DistanceBias(FARTHEST)]
    ours = GraphBiasTransformer(WIDTH, WIDTH, BLOCKS, heads=heads, biases=biases, share_biases=True)
    sdpa, by_hand = Dense(heads, False), Dense(heads, True)
    sparse = Blocks(lambda: TransformerConv(WIDTH, WIDTH // heads, heads, root_weight=False))
    calls = {
        ours: lambda b: ours(b.x, b.edge_index, edge_distance=b.edge_distance),
        sdpa: lambda b: sdpa(b.dense_x, b.hops, b.padding),
        by_hand: lambda b: by_hand(b.dense_x, b.hops, b.padding),
        sparse: lambda b: sparse(b.x, b.edge_index),
    }
    times: dict[nn.Module, list[float]] = {model: [] for model in calls}
    following = cycle(batches)
    while len(times[ours]) < 3 or sum(sum(each[1:]) for each in times.values()) < seconds:
        turn = [next(following) for _ in range(4)]
        for model, call in calls.items():
            for place, batch in enumerate(turn):
                if place == 1:  # The first step of a turn only warms the caches.
                    start = time.perf_counter()
                model.zero_grad()
                call(batch).square().mean().backward()
            times[model].append((time.perf_counter() - start) / (len(turn) - 1))

    def gain(model: nn.Module) -> float:
        return statistics.median(
            a / b for a, b in zip(times[model][1:], times[ours][1:], strict=True)
        )

    step = duration(statistics.median(times[ours][1:]))
    return [str(size), step, f"{min(gain(sdpa), gain(by_hand)):.2f}x", f"{gain(sparse):.2f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--molecules", type=int, nargs="+", default=[32, 128])
    parser.add_argument("--heads", type=int, default=8)
    parser.add_argument("--seconds", type=float, default=10)
    args = parser.parse_args()
    molecules = zinc.load(AddGraphDistance(None), BATCHES * max(args.molecules))["train"]
    rows = [compare(molecules, size, args.heads, args.seconds) for size in args.molecules]
    print(f"{processor()}, {torch.get_num_threads()} threads, {args.heads} heads\n")
    print(table(["Molecules", "A step", "Against dense", "Against TransformerConv"], rows))


if __name__ == "__main__":
    main()
