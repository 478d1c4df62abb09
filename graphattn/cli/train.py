"""``graphattn train``: learn a link predictor, and write its folder."""

import sys
import threading
import time
from argparse import ArgumentParser, Namespace
from typing import Any

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import load_rules, loader
from graphattn.cli.predictor import DATA_HELP, add_reasoning_options
from graphattn.errors import check_positive

_SECONDS_TO_SAVE = 1.5
_ENDINGS = {
    "converged": "Validation stopped improving",
    "time": "Time ran out",
    "steps": "The step limit was reached",
    "interrupted": "Interrupted",
}


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help=DATA_HELP)
    add("-o", "--output", required=True, metavar="MODEL", help="the folder to write")
    add("--no-mine", action="store_true", help="mine no path rules")
    add("--seed", type=int, default=0, metavar="N", help="for all that is random (default 0)")
    add("--minutes", type=float, metavar="M", help="time limit (default 10, or none with --steps)")
    add("--steps", type=int, metavar="N", help="step limit, for one result from one seed")
    add_reasoning_options(parser)


def _run(args: Namespace) -> Result:
    started = time.monotonic()
    if args.minutes is not None:
        check_positive("--minutes", args.minutes)
    from graphattn.reasoning.splits.splitting import link_splits
    from graphattn.reasoning.storage import ARCHIVE

    target = ARCHIVE.check_writable(args.output)
    rules = load_rules(args.rules)
    splits = link_splits(args.data, test=False, load=loader(args))
    from graphattn.reasoning import (
        limits,
        machine,
        train,  # After the checks: torch is slow to load.
    )

    spent = (time.monotonic() - started + _SECONDS_TO_SAVE) / 60
    model = train(
        splits,
        rules=rules,
        ontology=not args.no_ontology,
        seed=args.seed,
        minutes=args.minutes and max(args.minutes - spent, args.minutes / 4),
        steps=args.steps,
        mine=not args.no_mine,
        device=args.device,
        progress=True,
        **({} if args.min_truth is None else {"min_truth": args.min_truth}),
    )
    if not machine.is_leader():
        raise SystemExit(0)
    report = model.report
    if (report["stopped"], report["steps"]) == ("interrupted", 0) and any(target.glob("*")):
        print(f"Attention had not begun to learn, so {args.output} is unchanged.", file=sys.stderr)
        raise KeyboardInterrupt
    with limits.noting_interrupts(threading.Event()):  # What a first Ctrl-C asks for is under way.
        model.save(args.output)
    return Result(_summary(report, args.output), {**report, "output": args.output})


def _summary(report: dict[str, Any], output: str) -> str:
    parts = [f"attention over {report['depth']} hops", f"{report['mined_rules']:,} mined rules"]
    parts += [f"{report['own_rules']:,} of yours"] if report["own_rules"] else []
    parts += ["embeddings"] if report["embeddings"] else []
    return (
        f"{_ENDINGS[report['stopped']]} after {report['steps']:,} steps and "
        f"{report['seconds']:.0f} s.\n"
        f"Validation MRR {report['validation_mrr']:.3f} on {report['validation_queries']:,} "
        f"queries, from {', '.join(parts)}.\n"
        f"Wrote the best model to {output}."
    )


TRAIN = Command(
    name="train",
    summary="Fit the pretrained reasoner to one graph. Ctrl-C saves the best model so far.",
    example="graphattn train family.ttl --rules family.pl --minutes 2 -o model",
    add_arguments=_add_arguments,
    run=_run,
)
