"""``classify`` on AIFB, with what each part adds, and ``ConceptAttention`` at scale.

    GRAPHATTN_DATA=path/to/data python benchmarks/classification.py [--only aifb | concepts]

AIFB is by Bloehdorn and Sure 2007, with the split of Ristoski et al. 2016.
"""

import argparse
import time
from collections import Counter
from statistics import mean, median, pstdev

import torch
from harness import Measurement, duration, isolated, measure, mebibytes, processor, table

from graphattn import ConceptAttention, InputError, KnowledgeGraph
from graphattn.classification.api import Task
from graphattn.datasets.location import external
from graphattn.reasoning import read_labels

VARIANTS = {
    "default": {},
    "no concept attention": {"concepts": False},
    "no rules": {"rules": False},
    "first guess alone": {"concepts": False, "rules": False, "max_steps": 0},
}
NODES, CONCEPTS, WIDTH, HEADS = 100_000, 1000, 32, 2


def aifb(seeds: int) -> str:
    folder = external("rdf/aifb")
    kg = KnowledgeGraph.load(folder / "aifb_stripped.nt.gz")
    train, test = (read_labels(folder / f"{part}Set.tsv", kg) for part in ("training", "test"))
    rows = []
    for name, options in VARIANTS.items():
        tested, validated, seconds = [], [], []
        for seed in range(seeds):
            start = time.process_time()
            result = Task(kg, train).solve(test, seed=seed, **options)
            seconds.append(time.process_time() - start)
            tested.append(result.accuracy(test))
            validated.append(result.validation_accuracy)
        rows.append([name, spread(tested), spread(validated), duration(median(seconds))])
    [(commonest, _)] = Counter(train.values()).most_common(1)
    rows.append(["commonest label", f"{mean(y == commonest for y in test.values()):.1%}", "", ""])
    return table([f"AIFB, {seeds} seeds", "test", "cross-validation", "CPU time"], rows)


def spread(shares: list[float]) -> str:
    return f"{mean(shares):.1%} ± {pstdev(shares):.1%}"


def concept_step(top_k: int | None, wants_weights: bool) -> Measurement:
    tree = ((f"class{n}", "subClassOf", f"class{(n - 1) // 4}") for n in range(1, CONCEPTS))
    layer = ConceptAttention(WIDTH, KnowledgeGraph.from_triples(tree), HEADS, top_k=top_k)
    x = torch.randn(NODES, WIDTH, requires_grad=True)

    def step(x: torch.Tensor) -> None:
        result = layer(x, wants_weights)
        (result[0] if wants_weights else result).square().mean().backward()

    step(torch.randn(64, WIDTH, requires_grad=True))  # The compiler's memory is not the layer's.
    return measure(lambda: step(x), warmup=0, repeats=3)


def concepts() -> str:
    cases = {
        "all concepts": (None, False),
        "top 8": (8, False),
        "top 8, with weights": (8, True),
        "all, with weights": (None, True),
    }
    results = {name: isolated(concept_step, *case) for name, case in cases.items()}
    rows = [[name, duration(m.seconds), mebibytes(m.peak_bytes)] for name, m in results.items()]
    rows.append(["one matrix of scores", "", mebibytes(4 * NODES * CONCEPTS * HEADS)])
    return table([f"{NODES:,} nodes x {CONCEPTS:,} concepts", "forward + backward", "peak"], rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=("aifb", "concepts"))
    parser.add_argument("--seeds", type=int, default=10)
    args = parser.parse_args()
    print(f"{processor()}, {torch.get_num_threads()} threads")
    try:
        if args.only != "concepts":
            print(f"\n{aifb(args.seeds)}")
    except InputError as error:
        parser.exit(2, f"{error}\n")
    if args.only != "aifb":
        print(f"\n{concepts()}")
