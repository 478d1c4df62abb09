"""What each bias adds on real data, beside PyG's layers given the same information as features.

    GRAPHATTN_DATA=path/to/data python benchmarks/evidence.py [--only stations | esol | aifb]

docs/results.md has the method, the tables that this prints, and the data's credits.
"""

import argparse
import json
import sys
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from statistics import mean, pstdev, stdev
from typing import Any

import evidence_aifb
import evidence_esol
import evidence_stations
import torch
from evidence_protocol import Run, Task, train
from harness import processor, table
from scipy.stats import t as student

from graphattn import InputError

TASKS = {"stations": evidence_stations.TASK, "esol": evidence_esol.TASK, "aifb": evidence_aifb.TASK}


class RunLog:
    """Finished runs by their settings. With a file, a study that was cut short can go on."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path and path.exists() else []
        self.runs = {tuple(key): Run(**run) for key, run in map(json.loads, lines)}

    def add(self, key: tuple, run: Run) -> None:
        self.runs[key] = run
        if self.path:
            with self.path.open("a") as file:
                print(json.dumps([key, run._asdict()]), file=file)


def best_runs(task: Task, data: Any, seed: int, log: RunLog) -> dict[str, Run]:
    """For each row, the run at the learning rate that is best on this seed's validation data."""
    print(f"{task.title}: seed {seed}", file=sys.stderr, flush=True)
    split, best = cache(partial(task.split, data, seed)), {}
    for name, row in task.rows.items():
        keys = {
            rate: (task.title, name, seed, rate, task.budget.steps) for rate in task.budget.rates
        }
        for rate, key in keys.items():
            if key not in log.runs:
                log.add(key, train(row, split(row.view), seed, rate, task.budget))
        best[name] = min(map(log.runs.__getitem__, keys.values()), key=lambda r: r.validation_loss)
    return best


def spread(scores: list[float], decimals: int) -> str:
    return f"{mean(scores):.{decimals}f} ± {pstdev(scores):.{decimals}f}"


def paired(differences: list[float], decimals: int) -> list[str]:
    """The mean of a difference over the seeds, its 95% interval, and how often it is a gain."""
    middle, count = mean(differences), len(differences)
    reach = student.ppf(0.975, count - 1) * stdev(differences) / count**0.5
    shown, low, high = (f"{x:+z.{decimals}f}" for x in (middle, middle - reach, middle + reach))
    return [shown, f"{low} to {high}", f"{sum(d < 0 for d in differences)} of {count}"]


def report(task: Task, root: str | None, seeds: int, log: RunLog) -> str:
    data = task.load(root)
    baselines = [task.baselines(data, seed) for seed in range(seeds)]
    runs = [best_runs(task, data, seed, log) for seed in range(seeds)]
    scores = [
        baseline | {name: run.test_score for name, run in best.items()}
        for baseline, best in zip(baselines, runs, strict=True)
    ]
    sizes = {name: f"{run.parameters:,}" for name, run in runs[0].items()}
    rows = [
        [name, sizes.get(name, ""), spread([seed[name] for seed in scores], task.decimals)]
        for name in scores[0]
    ]
    pairs = [
        [question, *paired([seed[ours] - seed[other] for seed in scores], task.decimals)]
        for question, (ours, other) in task.pairs.items()
    ]
    return "\n\n".join(
        [
            table([task.title, "Parameters", "Test"], rows),
            table(["Paired by seed", "Difference", "95% interval", "Seeds better"], pairs),
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--only", choices=TASKS)
    parser.add_argument("--data", help="the data folder (default: GRAPHATTN_DATA)")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--steps", type=int, help="for each run (default: the task's own)")
    parser.add_argument(
        "--resume",
        type=Path,
        metavar="FILE",
        help="keeps each finished run; delete it when the code or the data changes",
    )
    args = parser.parse_args()
    if args.seeds < 2 or (args.steps is not None and args.steps < 1):
        parser.error("a spread needs 2 seeds or more, and a run needs 1 step or more.")
    print(f"{processor()}, {torch.get_num_threads()} threads")
    try:
        log = RunLog(args.resume)
        for task in [TASKS[args.only]] if args.only else TASKS.values():
            if args.steps:
                task = replace(task, budget=task.budget._replace(steps=args.steps))
            print(f"\n{report(task, args.data, args.seeds, log)}", flush=True)
    except (InputError, ImportError, OSError) as error:
        parser.exit(2, f"{error}\n")


if __name__ == "__main__":
    main()
