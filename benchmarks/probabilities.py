"""A training step against DeepProbLog, and the error of estimates past the exact budget.

    python benchmarks/probabilities.py [digits] [sampling] [coverage] [--batch 16]

For sums of two-digit numbers, both systems train the network of examples/digit_sums.py on the same
batch, on one thread. DeepProbLog has its exact engine, and is timed once its cache is full.

Estimates are compared with a plain simulation in NumPy, and intervals with exact values.
"""

import argparse
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import networkx as nx
import numpy as np
import torch
from harness import duration, processor, table

from graphattn import InputError, KnowledgeGraph, Rules

EXAMPLE = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "digit_sums.py"))
PROGRAM = """
    nn(reader, [X], Y, [0,1,2,3,4,5,6,7,8,9]) :: digit(X, Y).
    number(X, Y, N) :- digit(X, A), digit(Y, B), N is 10 * A + B.
    total(W, X, Y, Z, S) :- number(W, X, M), number(Y, Z, N), S is M + N.
"""
Step = Callable[[], float]  # Computes the gradients, and returns the loss.


def ours(
    network: torch.nn.Module, images: torch.Tensor, sums: torch.Tensor, **options: str
) -> Step:
    add = EXAMPLE["adder"](2, **options)

    def step() -> float:
        loss = EXAMPLE["loss_of"](network, add, images, sums)
        loss.backward()
        return loss.item()

    return step


def deepproblog(network: torch.nn.Module, images: torch.Tensor, sums: torch.Tensor) -> Step:
    from deepproblog.engines import ExactEngine
    from deepproblog.model import Model
    from deepproblog.network import Network
    from deepproblog.query import Query
    from problog.logic import Constant, Term

    class Images:
        def __getitem__(self, place: tuple[Constant]) -> torch.Tensor:
            return images.flatten(0, 1)[int(place[0])]

    model = Model(PROGRAM, [Network(network, "reader", batching=True)], load=False)
    model.set_engine(ExactEngine(model), cache=True)
    model.add_tensor_source("images", Images())
    slots = [Term(f"p{i}") for i in range(4)]
    queries = [
        Query(
            Term("total", *slots, Constant(total)),
            {p: Term("tensor", Term("images", Constant(4 * row + i))) for i, p in enumerate(slots)},
        )
        for row, total in enumerate(sums.tolist())
    ]

    def step() -> float:
        found = [next(iter(result.result.values())) for result in model.solve(queries)]
        loss = -torch.stack(found).log().mean()
        loss.backward()
        return loss.item()

    return step


def timed(build: Callable[[], Step], network: torch.nn.Module, seconds: float) -> list[float]:
    """The CPU time up to the end of the first step, that of a later step, and the first loss."""
    state = {name: tensor.clone() for name, tensor in network.state_dict().items()}
    optimizer, start = torch.optim.Adam(network.parameters()), time.process_time()
    step = build()
    loss, first, times = step(), time.process_time() - start, []
    while len(times) < 3 or sum(times) < seconds:
        start = time.process_time()
        optimizer.zero_grad()
        step()
        optimizer.step()
        times.append(time.process_time() - start)
    network.load_state_dict(state)
    return [first, statistics.median(times), loss]


def digits(args: argparse.Namespace) -> str:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    network = EXAMPLE["reader"]().eval()  # Without dropout, so that the losses can be compared.
    data = network, torch.rand(args.batch, 4, 1, 8, 8), torch.randint(100, (2, args.batch)).sum(0)
    for semiring in ("exact", "top-k"):  # Loads the compiled loops.
        EXAMPLE["adder"](1, semiring=semiring)(a=torch.eye(10), b=torch.eye(10))
    results = {
        "graphattn, exact": timed(lambda: ours(*data), network, 1),
        "graphattn, top-k with k=3": timed(lambda: ours(*data, semiring="top-k"), network, 1),
        "DeepProbLog, exact": timed(lambda: deepproblog(*data), network, 1),
    }
    fastest = results["graphattn, exact"][1]
    rows = [
        (name, duration(first), duration(step), f"{step / fastest:.0f}x", f"{loss:.5f}")
        for name, (first, step, loss) in results.items()
    ]
    header = [f"{args.batch} sums", "Compiling and first step", "A later step", "Ratio", "Loss"]
    return table(header, rows)


def simulated(
    edges: np.ndarray, starts: np.ndarray, chance: float, *, one_coin: bool, worlds: int
) -> np.ndarray:
    """How often each node is reached from those that start, over edges that go both ways."""
    rng, total, size = np.random.default_rng(1), 0, 64 * max(10**4 // len(edges), 1)
    arcs = np.concatenate([edges, edges[:, ::-1]])
    order = arcs[:, 1].argsort()
    sources, first = arcs[order, 0], arcs[order, 1].searchsorted(np.arange(len(starts)))

    def coins(chances: np.ndarray) -> np.ndarray:
        heads = rng.random((len(chances), size), np.float32) < chances[:, None].astype(np.float32)
        return np.packbits(heads, axis=1).view(np.uint64)

    for _ in range(worlds // size):
        reached, before, there = coins(starts), None, coins(chances := np.full(len(edges), chance))
        is_open = np.concatenate([there, there if one_coin else coins(chances)])[order]
        while not np.array_equal(reached, before):
            before = reached
            reached = reached | np.bitwise_or.reduceat(reached[sources] & is_open, first)
        total += np.unpackbits(reached.view(np.uint8), axis=1).sum(axis=1)
    return total / (worlds // size * size)


def sampling(args: argparse.Namespace) -> str:
    grid = np.array(nx.convert_node_labels_to_integers(nx.grid_2d_graph(8, 8)).edges)
    reach = "0.5 :: e(X, Y) :- link(X, Y). r(n0). r(Y) :- r(X), (e(X, Y) ; e(Y, X))."
    smoke = """friend(X, Y) :- link(X, Y) ; link(Y, X). person(X) :- friend(X, _).
        0.1 :: r(X) :- person(X). 0.4 :: r(X) :- friend(X, Y), r(Y)."""
    cases = [("An 8 by 8 grid", reach, grid, np.eye(64)[0], 0.5, 2_000_000)]
    for size, worlds in ((40, 2_000_000), (10_000, 60_000)):
        edges = np.array(nx.random_regular_graph(3, size, seed=0).edges)
        cases.append((f"{size:,} smokers", smoke, edges, np.full(size, 0.1), 0.4, worlds))
    rows = []
    for name, text, edges, starts, chance, worlds in cases[:1] + cases:  # The first is a warm-up.
        kg = KnowledgeGraph.from_triples((f"n{a}", "link", f"n{b}") for a, b in edges)
        start = time.process_time()
        facts = Rules.parse(text).infer(kg)
        seconds = time.process_time() - start
        found = {int(each["X"][1:]): each.truth for each in facts.query("r(X)")}
        expected = simulated(edges, starts, chance, one_coin=text is reach, worlds=worlds)
        errors = np.abs([found[node] - value for node, value in enumerate(expected)])
        rows.append((name, f"{errors.mean():.4f}", f"{errors.max():.4f}", duration(seconds)))
    return table(["", "Mean error", "Largest error", "CPU time"], rows[1:])


def coverage(args: argparse.Namespace) -> str:
    """On the tests' random programs, with no budget for diagrams."""
    from graphattn.logic.probability import marginals

    path = Path(__file__).parents[1] / "tests" / "logic" / "probabilistic_programs.py"
    random_text, budget = runpy.run_path(str(path))["random_text"], marginals.BUDGET
    held: dict[bool, list[bool]] = {False: [], True: []}
    for text in map(random_text, range(1000, 1080)):
        try:
            marginals.BUDGET = budget
            exact = Rules.parse(text).infer(strict=False).probabilities
        except InputError:  # Its evidence is impossible.
            continue
        marginals.BUDGET = budget._replace(total=0)
        for atom, (low, high) in Rules.parse(text).infer(strict=False).intervals.items():
            held["evidence" in text].append(low - 1e-12 <= exact[atom] <= high + 1e-12)
    marginals.BUDGET = budget
    rows = [(("no", "yes")[key], len(each), f"{np.mean(each):.1%}") for key, each in held.items()]
    return table(["Evidence", "Intervals", "That hold the exact value"], rows)


def main() -> None:
    parts = {part.__name__: part for part in (digits, sampling, coverage)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(parts)}")
    parser.add_argument("--batch", type=int, default=16)
    args = parser.parse_args()
    if unknown := set(args.parts) - set(parts):
        parser.error(f"{unknown.pop()!r} is not one of {', '.join(parts)}")
    print(processor())
    for name in args.parts or parts:
        print(f"\n{parts[name](args)}", flush=True)


if __name__ == "__main__":
    main()
