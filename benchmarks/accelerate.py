"""PyG's layers before and after accelerate(): float32, forward and backward, one run.

    python benchmarks/accelerate.py                 # everything
    python benchmarks/accelerate.py --only GATv2    # one layer, or Cora

The Cora part needs GRAPHATTN_DATA. docs/pyg.md has the method.
"""

import argparse
import statistics
import time
from collections.abc import Callable, Iterator
from copy import deepcopy

import torch
import torch.nn.functional as F
import torch_geometric.nn
from harness import Measurement, duration, isolated, measure, mebibytes, processor, table
from torch_geometric.data import Data
from torch_geometric.nn import GAT
from torch_geometric.transforms import NormalizeFeatures

from graphattn import InputError, accelerate
from graphattn.datasets import cora

LAYERS = ("GATConv", "GATv2Conv")
FORMS = {"accelerated": accelerate, "eager": lambda conv: conv, "compiled": torch.compile}
NODES, EDGES, HEADS, CHANNELS = 50_000, 1_000_000, 4, 32
EPOCHS = 200


def make_step(layer: str, form: str, nodes: int, edges: int) -> Callable[[], None]:
    """A step that takes the gradients of the parameters and of x, on a random graph."""
    torch.manual_seed(0)
    x = torch.randn(nodes, HEADS * CHANNELS, requires_grad=True)
    upstream, edge_index = torch.randn_like(x), torch.randint(nodes, (2, edges))
    conv = FORMS[form](getattr(torch_geometric.nn, layer)(HEADS * CHANNELS, CHANNELS, HEADS))

    def step() -> None:
        conv(x, edge_index).backward(upstream)
        conv.zero_grad()
        x.grad = None

    return step


def run_layer(layer: str, form: str, threads: int) -> Measurement:
    torch.set_num_threads(threads)
    if form == "compiled":  # Capturing the removal of self loops spares it a graph break.
        torch._dynamo.config.capture_dynamic_output_shape_ops = True
    else:  # Load and compile on a toy, so that the peak is the graph's alone.
        make_step(layer, form, 200, 5000)()
    return measure(make_step(layer, form, NODES, EDGES), seconds=2)


def layer_row(layer: str, threads: int) -> list[str]:
    ours, *peers = (isolated(run_layer, layer, form, threads) for form in FORMS)
    return [
        f"`{layer}`",
        f"{duration(ours.seconds)} ±{ours.spread / 2:.0%}",
        *(f"**{peer.seconds / ours.seconds:.1f}x** ({duration(peer.seconds)})" for peer in peers),
        mebibytes(ours.peak_bytes),
        *(f"1/{p.peak_bytes / ours.peak_bytes:.1f} of {mebibytes(p.peak_bytes)}" for p in peers),
    ]


def epochs(model: GAT, data: Data) -> Iterator[tuple[float, float]]:
    """The seconds and the loss of each epoch."""
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, weight_decay=5e-4)
    for _ in range(EPOCHS):
        start = time.perf_counter()
        optimizer.zero_grad()
        out = model(data.x, data.edge_index)
        loss = F.cross_entropy(out[data.train_mask], data.y[data.train_mask])
        loss.backward()
        optimizer.step()
        yield time.perf_counter() - start, loss.item()


def cora_row(dropout: float, threads: int) -> list[str]:
    """Two copies of one model take turns, epoch by epoch."""
    torch.set_num_threads(threads)
    torch.manual_seed(0)
    data = NormalizeFeatures()(cora())
    eager = GAT(data.num_features, 64, 2, 7, heads=8, act="elu", dropout=dropout)
    turns = list(zip(epochs(accelerate(deepcopy(eager)), data), epochs(eager, data), strict=True))
    ours, peer = (statistics.median(turn[side][0] for turn in turns) for side in (0, 1))
    gap = max(abs(a[1] - b[1]) for a, b in turns)
    return [
        f"Dropout {dropout}",
        duration(ours),
        f"**{peer / ours:.1f}x** ({duration(peer)})",
        "" if dropout else f"{gap:.1e}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", default="", help="run the cases whose name holds this text")
    args = parser.parse_args()

    print(f"{processor()}, {args.threads} threads, torch {torch.__version__}", end="\n\n")
    if rows := [layer_row(layer, args.threads) for layer in LAYERS if args.only in layer]:
        header = ["Layer", "Accelerated", "Eager", "Compiled", "Peak memory"]
        print(table([*header, "Of eager's", "Of compiled's"], rows), end="\n\n", flush=True)
    if args.only in "Cora":
        try:
            rows = [isolated(cora_row, dropout, args.threads) for dropout in (0.6, 0.0)]
        except InputError as error:
            print(f"Cora is left out. {error}")
        else:
            print(table(["Cora, per epoch", "Accelerated", "Eager", "Largest gap in loss"], rows))


if __name__ == "__main__":
    main()
