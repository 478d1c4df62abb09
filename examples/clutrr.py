"""Learn how kinship relations compose from chains of 2 to 4 hops, and answer chains of up to 10.

    GRAPHATTN_DATA=path/to/data python examples/clutrr.py

CLUTRR is by Sinha et al. 2019, and not for commercial use. This reads its graphs, not its stories:
clutrr/train.tsv and test.tsv, with the columns edges (as in "0:son:1 1:aunt:2") and relation.
"""

import argparse
import csv
import os
import time
from collections import defaultdict
from itertools import product
from pathlib import Path
from statistics import mean, pstdev

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn import RuleFunction, Rules

# Any part of the chain can be named first, since not every prefix has a name.
RULES = """
    kin(I, J, R) :- step(I, R), J is I + 1.
    both(I, K, P, Q) :- kin(I, J, P), kin(J, K, Q).
    kin(I, K, R) :- both(I, K, P, Q), compose(P, Q, R).
    answer(R) :- hops(N), kin(0, N, R).
"""
BATCH, VALIDATION_SHARE = 32, 0.1

Chain = tuple[tuple[str, ...], str]  # The relation of each hop, and that between the ends.


def read(path: Path) -> list[Chain]:
    with path.open(newline="") as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [(tuple(e.split(":")[1] for e in row["edges"].split()), row["relation"]) for row in rows]


def unlearned_rules(relations: list[str]) -> Rules:
    """For each two relations, a choice among all as their composition, or none."""
    lines = (
        " ; ".join(f"t(_) :: compose('{p}', '{q}', '{r}')" for r in relations) + "."
        for p, q in product(relations, repeat=2)
    )
    return Rules.parse(RULES + "\n".join(lines))


def reasoner(rules: Rules, relations: list[str], chains: list[Chain]) -> RuleFunction:
    most = max(len(steps) for steps, _ in chains)
    inputs = {"step": list(product(range(most), relations)), "hops": range(most + 1)}
    return RuleFunction(rules, inputs, {"answer": relations}, semiring="max-product")


def answers(function: RuleFunction, chains: list[Chain]) -> tuple[Tensor, Tensor]:
    """``[chains, relations]`` truths, and the right column of each row."""
    relations, size = function.outputs["answer"], len(function.inputs["hops"])
    step = torch.zeros(len(chains), size - 1, len(relations))
    for row, (steps, _) in enumerate(chains):
        step[row, range(len(steps)), list(map(relations.index, steps))] = 1
    hops = F.one_hot(torch.tensor([len(steps) for steps, _ in chains]), size)
    truths = function(step=step.flatten(1), hops=hops)["answer"]
    return truths, torch.tensor([relations.index(relation) for _, relation in chains])


@torch.no_grad()
def accuracy(function: RuleFunction, chains: list[Chain]) -> float:
    batches = (answers(function, chains[i : i + BATCH]) for i in range(0, len(chains), BATCH))
    return sum(int((truths.argmax(1) == right).sum()) for truths, right in batches) / len(chains)


def fit(function: RuleFunction, chains: list[Chain], steps: int) -> float:
    """Short chains first, ``steps`` for each length. Returns the accuracy on held-out chains."""
    chains = [chains[i] for i in torch.randperm(len(chains))]
    split = int(VALIDATION_SHARE * len(chains)) + 1
    validation, train = chains[:split], chains[split:]
    function.reset_parameters()
    optimizer = torch.optim.Adam(function.parameters(), lr=0.1)
    for most in sorted({len(hops) for hops, _ in train}):
        usable = [chain for chain in train if len(chain[0]) <= most]
        for batch in torch.randint(len(usable), (steps, BATCH)):
            truths, right = answers(function, [usable[i] for i in batch])
            wanted = F.one_hot(right, truths.size(1)).float()
            optimizer.zero_grad()
            F.binary_cross_entropy(truths, wanted, reduction="sum").backward()
            optimizer.step()
    return accuracy(function, validation)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("GRAPHATTN_DATA", "."))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--steps", type=int, default=50)
    args = parser.parse_args(argv)
    if not (args.data / "clutrr" / "train.tsv").exists():
        parser.error(f"{args.data} has no clutrr/train.tsv. Pass --data, or set GRAPHATTN_DATA.")

    start = time.process_time()
    train, test = (read(args.data / "clutrr" / f"{name}.tsv") for name in ("train", "test"))
    train = sorted(set(train))
    relations = sorted({name for steps, relation in train for name in (*steps, relation)})
    rules = unlearned_rules(relations)
    short, long = reasoner(rules, relations, train), reasoner(rules, relations, test)
    found = defaultdict(list)
    for seed in range(args.seeds):
        torch.manual_seed(seed)
        found["validation"].append(fit(short, train, args.steps))
        long.load_state_dict(short.state_dict())
        for hops in sorted({len(steps) for steps, _ in test}):
            found[f"{hops} hops"].append(accuracy(long, [c for c in test if len(c[0]) == hops]))

    learned = [rule for rule in short.learned_rules() if not rule.body and rule.weight > 0.5]
    print(f"{len(learned)} compositions have a weight over 0.5, such as:", *learned[:3], sep="\n")
    for name, values in found.items():
        print(f"{name:<12}{mean(values):.3f} ± {pstdev(values):.3f}")
    print(f"CPU time: {time.process_time() - start:.0f} s for {args.seeds} seeds")


if __name__ == "__main__":
    main()
