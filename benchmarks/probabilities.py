"""A training step on sums of two-digit numbers, against DeepProbLog.

    python benchmarks/probabilities.py [--batch 16]

Both train the network of examples/digit_sums.py on the same batch, on one thread. DeepProbLog has
its exact engine and its cache of compiled queries, and is timed once that cache is full.
"""

import argparse
import runpy
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import torch
from harness import duration, processor, table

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=16)
    args = parser.parse_args()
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
    print(f"{processor()}\n\n{table(header, rows)}")


if __name__ == "__main__":
    main()
