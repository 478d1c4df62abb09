"""Relations and samples: a training step in float32, the two sides taking turns in one process.

    python benchmarks/relations.py
    python benchmarks/relations.py --only HGT --compiled

docs/performance.md has the method.
"""

import argparse
import statistics
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import torch
from harness import duration, measure, processor, table
from torch.utils._pytree import tree_leaves
from torch_geometric.nn import HANConv, HGTConv, RGATConv

from graphattn import ElevationBias, GraphBiasAttention, RadialBias, accelerate

WIDTH, HEADS, SAMPLES, TURNS = 64, 4, 16, 3
Step = Callable[[], None]


def training(module: torch.nn.Module, forward: Callable[[], Any], *inputs: torch.Tensor) -> Step:
    """A step that takes the gradients of the parameters and of the inputs."""
    leaves = [*module.parameters(), *inputs]
    upstream = [torch.randn_like(out) for out in tree_leaves(forward())]

    def step() -> None:
        torch.autograd.grad(tree_leaves(forward()), leaves, upstream, allow_unused=True)

    return step


def before_and_after(conv: Any, x: Any, *graph: Any, compiled: bool) -> list[Step]:
    forms = accelerate(deepcopy(conv)), torch.compile(conv) if compiled else conv
    return [training(form, partial(form, x, *graph), *tree_leaves(x)) for form in forms]


def hetero(cls: type, compiled: bool) -> list[Step]:
    """20k nodes of 2 types, 400k edges of 5 types."""
    kinds = [(ends[0], f"r{n}", ends[1]) for n, ends in enumerate(["aa", "ab", "ba", "bb", "ab"])]
    x = {name: torch.randn(10_000, WIDTH, requires_grad=True) for name in "ab"}
    edges = {kind: torch.randint(10_000, (2, 80_000)) for kind in kinds}
    return before_and_after(cls(WIDTH, WIDTH, (list(x), kinds), HEADS), x, edges, compiled=compiled)


def typed_graph(nodes: int, edges: int, relations: int) -> tuple[torch.Tensor, ...]:
    x = torch.randn(nodes, WIDTH, requires_grad=True)
    return x, torch.randint(nodes, (2, edges)), torch.randint(relations, (edges,))


def rgat(compiled: bool) -> list[Step]:
    conv = RGATConv(WIDTH, WIDTH // HEADS, 20, heads=HEADS)
    return before_and_after(conv, *typed_graph(10_000, 100_000, 20), compiled=compiled)


def relations(form: str, count: int, _compiled: bool) -> list[Step]:
    """The layer without relations, then with them."""
    x, edge_index, edge_type = typed_graph(20_000, 400_000, count)
    layer = partial(GraphBiasAttention, WIDTH, WIDTH // HEADS, HEADS)
    plain, conv = layer(), layer(num_relations=count, relation_form=form)
    return [
        training(plain, lambda: plain(x, edge_index), x),
        training(conv, lambda: conv(x, edge_index, edge_type=edge_type), x),
    ]


def samples(nodes: int, biased: bool, _compiled: bool) -> list[Step]:
    """All samples in one call, then a loop. There are 10 edges a node."""
    x = torch.randn(SAMPLES, nodes, WIDTH, requires_grad=True)
    biases = [RadialBias(1.0), ElevationBias()] if biased else []
    inputs = dict(pos=torch.rand(nodes, 2), elevation=3000 * torch.rand(nodes)) if biased else {}
    conv = GraphBiasAttention(WIDTH, WIDTH // HEADS, HEADS, biases=biases)
    run = partial(conv, edge_index=torch.randint(nodes, (2, 10 * nodes)), **inputs)
    return [
        training(conv, lambda: run(x), x),
        training(conv, lambda: torch.stack(list(map(run, x))), x),
    ]


CASES: dict[str, Callable[[bool], list[Step]]] = {
    "`HGTConv`: accelerated, PyG's": partial(hetero, HGTConv),
    "`HANConv`: accelerated, PyG's": partial(hetero, HANConv),
    "`RGATConv`: accelerated, PyG's": rgat,
    "No relations, 20 diagonal": partial(relations, "diagonal", 20),
    "No relations, 500 diagonal": partial(relations, "diagonal", 500),
    "No relations, 20 matrices": partial(relations, "matrix", 20),
    **{
        f"16 samples, a loop: {nodes:,} nodes, {'two biases' if biased else 'no bias'}": partial(
            samples, nodes, biased
        )
        for nodes in (200, 2000, 20_000)
        for biased in (True, False)
    },
}


def rows(names: list[str], threads: int, compiled: bool) -> list[list[str]]:
    torch.set_num_threads(threads)
    found = []
    for name in names:
        torch.manual_seed(0)
        steps = CASES[name](compiled)
        turns = [
            [measure(step, warmup=not turn, repeats=1, seconds=0.4).seconds for step in steps]
            for turn in range(TURNS)
        ]
        first, second = map(statistics.median, zip(*turns, strict=True))
        found.append([name, duration(first), duration(second), f"**{second / first:.2f}x**"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument(
        "--only", nargs="*", default=[""], help="cases whose name holds any of these"
    )
    parser.add_argument("--compiled", action="store_true", help="put torch.compile on PyG's layers")
    args = parser.parse_args()
    names = [name for name in CASES if any(part in name for part in args.only)]
    print(f"{processor()}, {args.threads} threads, torch {torch.__version__}", end="\n\n")
    header = ["First, second", "First", "Second", "Second over first"]
    print(table(header, rows(names, args.threads, args.compiled)))


if __name__ == "__main__":
    main()
