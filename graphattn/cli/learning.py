"""The commands that read a data set's parts: mine, train and evaluate."""

import sys
import threading
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

from graphattn import reasoning
from graphattn.cli import loading
from graphattn.datasets.graphs import files_of
from graphattn.errors import InputError, check_positive
from graphattn.kg.formats import format_by_suffix
from graphattn.reasoning.limits import noting_interrupts
from graphattn.reasoning.splits.splitting import link_splits, training_part
from graphattn.reasoning.storage import ARCHIVE
from graphattn.render import Result, counts

_MINING = ("max_length", "min_support", "min_confidence", "top", "seed", "min_truth")
_METRICS = ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank", "queries")
_SECONDS_TO_SAVE = 1.5
_ENDINGS = {
    "converged": "Validation stopped improving",
    "time": "Time ran out",
    "steps": "The step limit was reached",
    "interrupted": "Interrupted",
}


def mine(args: Namespace) -> Result:
    if (output := args.output) is not None:
        loading.check_output(output, files_of(args.data))
        if format_by_suffix(output) and Path(output).suffix.lower() != ".txt":
            raise InputError(f"{output} is a name for a graph. Rules are Datalog: end it in .pl.")
    splits = training_part(args.data, load=loading.loader(args))
    mined = reasoning.mine(splits, progress=True, **loading.given(args, *_MINING))
    text = str(mined)
    if output is not None:
        mined.save(output)
        text = f"Wrote {len(mined):,} rules to {output}."
    if not mined:
        text += "\n% No rule has enough support and confidence. Try --min-support 1."
    listed = [
        {"rule": str(each.rule), "weight": each.rule.weight, "confidence": each.confidence}
        | {"support": each.support, "pairs": each.pairs, "sampled": each.sampled}
        for each in mined
    ]
    return Result(text, {"rules": listed, "output": output})


def train(args: Namespace) -> Result:
    started = time.monotonic()
    if args.minutes is not None:
        check_positive("--minutes", args.minutes)
    target, options = ARCHIVE.check_writable(args.output), loading.reasoning_options(args)
    splits = link_splits(args.data, test=False, load=loading.loader(args))
    from graphattn.reasoning import machine, train  # After the checks: torch is slow to load.

    spent = (time.monotonic() - started + _SECONDS_TO_SAVE) / 60
    minutes = args.minutes and max(args.minutes - spent, args.minutes / 4)
    options |= dict(seed=args.seed, minutes=minutes, steps=args.steps, mine=not args.no_mine)
    model = train(splits, progress=True, **options)
    if not machine.is_leader():
        raise SystemExit(0)
    report = model.report
    if (report["stopped"], report["steps"]) == ("interrupted", 0) and any(target.glob("*")):
        print(f"Attention had not begun to learn, so {args.output} is unchanged.", file=sys.stderr)
        raise KeyboardInterrupt
    with noting_interrupts(threading.Event()):  # What a first Ctrl-C asks for is under way.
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


def evaluate(args: Namespace) -> Result:
    model, load = loading.trained_model(args.model, args), loading.loader(args)
    if model is None:
        splits = link_splits([args.model, *args.data], load=load)
        model = loading.pretrained_model(splits, args)
    elif args.data:
        from graphattn.reasoning.evaluation import splits_for  # It loads torch.

        splits = splits_for(model, args.data, load)
    else:
        raise InputError(f"Name the data too, as in: graphattn evaluate {args.model} DATA")
    metrics = reasoning.evaluate(model, splits, by_relation=True, progress=True)
    return Result([counts({name: metrics[name] for name in _METRICS})], metrics)
