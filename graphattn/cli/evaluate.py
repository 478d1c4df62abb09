"""``graphattn evaluate``: how well a model ranks test triples."""

from argparse import ArgumentParser, Namespace

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, loader
from graphattn.cli.predict import add_model_arguments
from graphattn.cli.train import DATA_HELP

_SHOWN = ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank")


def _add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("data", metavar="DATA", help=DATA_HELP)
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.datasets.graphs import link_splits
    from graphattn.reasoning import LinkPredictor, evaluate

    model = LinkPredictor.load(args.model, device=args.device)
    splits = link_splits(args.data, seed=model.report["seed"], load=loader(args))
    metrics = evaluate(model, splits, progress=True)
    lines = [f"{name:<10}{metrics[name]:>12,.4f}" for name in _SHOWN]
    return Result("\n".join([*lines, f"{'queries':<10}{metrics['queries']:>12,}"]), metrics)


EVALUATE = Command(
    name="evaluate",
    summary="Rank a data set's test triples: filtered MRR and Hits@k, in both directions.",
    example="graphattn evaluate model family.ttl",
    add_arguments=_add_arguments,
    run=_run,
)
