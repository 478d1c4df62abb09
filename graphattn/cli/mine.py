"""``graphattn mine``: write a graph's path rules."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, loader
from graphattn.cli.output import check_output
from graphattn.cli.predictor import DATA_HELP
from graphattn.errors import InputError

_OPTIONS = ("max_length", "min_support", "min_confidence", "top", "seed", "min_truth")


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("data", nargs="+", metavar="DATA", help=DATA_HELP)
    add("-o", "--output", metavar="RULES", help="write the rules here, and not to stdout")
    add("--max-length", type=int, metavar="N", help="steps in a rule's path: 1 to 3 (default 3)")
    add("--min-support", type=int, metavar="N", help="pairs that a rule gets right (default 2)")
    add("--min-confidence", type=float, metavar="C", help="share that it gets right (default 0.1)")
    add("--top", type=int, metavar="K", help="rules for each relation (default 20)")
    add("--seed", type=int, metavar="N", help="for the paths that are sampled (default 0)")
    add("--min-truth", type=float, metavar="P", help="count weak triples from P up (default 0.5)")
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.reasoning import mine
    from graphattn.reasoning.splits.splitting import training_part

    if args.output is not None:
        _check_output(args.output, args.data)
    splits = training_part(args.data, load=loader(args))
    options = {name: value for name in _OPTIONS if (value := getattr(args, name)) is not None}
    mined = mine(splits, progress=True, **options)
    text = str(mined)
    if args.output is not None:
        mined.save(args.output)
        text = f"Wrote {len(mined):,} rules to {args.output}."
    if not mined:
        text += "\n% No rule has enough support and confidence. Try --min-support 1."
    listed = [
        {"rule": str(each.rule), "weight": each.rule.weight, "confidence": each.confidence}
        | {"support": each.support, "pairs": each.pairs, "sampled": each.sampled}
        for each in mined
    ]
    return Result(text, {"rules": listed, "output": args.output})


def _check_output(output: str, data: list[str]) -> None:
    from graphattn.datasets.graphs import files_of
    from graphattn.kg.formats import format_by_suffix

    check_output(output, files_of(data))
    if format_by_suffix(output) and Path(output).suffix.lower() != ".txt":
        raise InputError(f"{output} is a name for a graph. Rules are Datalog: end it in .pl.")


MINE = Command(
    name="mine",
    summary="Find path rules in a graph, with their support and confidence.",
    example="graphattn mine family.ttl -o mined.pl",
    add_arguments=_add_arguments,
    run=_run,
)
