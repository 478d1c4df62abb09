"""A training step against eager PyG over many shapes, with a new graph each step: the worst ratio.

    python benchmarks/sweep.py               # a seeded sample of the grid
    python benchmarks/sweep.py --shapes 243  # all of it

GraphBiasAttention carries a RelationBias, and its peer, TransformerConv, none. The other layers are
PyG's, with and without accelerate. The two sides take turns in one process.
"""

import argparse
import random
import statistics
import time
from collections.abc import Callable
from copy import deepcopy
from itertools import product
from typing import NamedTuple

import torch
from harness import duration, processor, table
from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv
from tqdm import tqdm

from graphattn import GraphBiasAttention, RelationBias, accelerate

LAYERS = (GraphBiasAttention, TransformerConv, GATConv, GATv2Conv)


class Shape(NamedTuple):
    nodes: int
    degree: float
    width: int
    heads: int
    edge_dim: int | None


GRID = [
    Shape(*values)
    for values in product((25, 400, 4000), (0.5, 2, 12), (8, 64, 200), (1, 4, 8), (None, 8, 192))
]


def step_times(cls: type, shape: Shape, seconds: float) -> tuple[float, float]:
    """The median seconds of a step, ours and eager PyG's."""
    torch.manual_seed(0)
    nodes, edges = shape.nodes, int(shape.nodes * shape.degree)
    sizes, options = (
        (shape.width, shape.width // shape.heads, shape.heads),
        {"edge_dim": shape.edge_dim},
    )
    x, upstream = (
        torch.randn(nodes, shape.width, requires_grad=True),
        torch.randn(nodes, shape.width),
    )
    edge_attr = torch.randn(edges, shape.edge_dim) if shape.edge_dim else None
    if cls is GraphBiasAttention:
        peer, inputs = (
            TransformerConv(*sizes, **options),
            {"edge_type": torch.randint(12, (edges,))},
        )
        ours = cls(*sizes, **options, biases=[RelationBias(12)])
    else:
        peer, inputs = cls(*sizes, **options), {}
        ours = accelerate(deepcopy(peer))

    def step(layer: Callable, **inputs: torch.Tensor) -> float:
        edge_index = torch.randint(nodes, (2, edges))
        start = time.perf_counter()
        layer(x, edge_index, edge_attr, **inputs).backward(upstream)
        layer.zero_grad()
        x.grad = None
        return time.perf_counter() - start

    step(ours, **inputs), step(peer)
    pairs: list[tuple[float, float]] = []
    while len(pairs) < 3 or sum(map(sum, pairs)) < seconds:
        pairs.append((step(ours, **inputs), step(peer)))
    first, second = map(statistics.median, zip(*pairs, strict=True))
    return first, second


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--shapes", type=int, default=30, help=f"for each layer, of {len(GRID)}")
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0, help="chooses the shapes")
    parser.add_argument("--all", action="store_true", help="print every shape")
    args = parser.parse_args()
    torch.set_num_threads(args.threads)

    shapes = sorted(random.Random(args.seed).sample(GRID, args.shapes), key=GRID.index)
    rows, worst = [], []
    for cls in LAYERS:
        times = {shape: step_times(cls, shape, 0.12) for shape in tqdm(shapes, disable=None)}
        ratios = {shape: peer / ours for shape, (ours, peer) in times.items()}
        for shape in shapes if args.all else ():
            print(cls.__name__, *shape, duration(times[shape][0]), f"{ratios[shape]:.2f}x")
        lowest, values = min(ratios, key=ratios.get), sorted(ratios.values())
        figures = (f"{r:.2f}x" for r in (values[-1], statistics.median(values), values[0]))
        slower = f"{sum(ratio < 1 for ratio in values)} of {len(values)}"
        rows.append([f"`{cls.__name__}`", slower, *figures, ", ".join(str(n or 0) for n in lowest)])
        worst.append(values[0])

    print(f"{processor()}, {args.threads} threads, torch {torch.__version__}\n")
    header = ["Layer", "Slower at", "Best", "Median", "Worst", "Its " + ", ".join(Shape._fields)]
    print(table(header, rows), f"\n\nWorst ratio: {min(worst):.2f}x")


if __name__ == "__main__":
    main()
