"""``graphattn evaluate``: how well a model ranks test triples."""

from argparse import ArgumentParser, Namespace

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import loader
from graphattn.cli.predictor import (
    DATA_HELP,
    add_reasoning_options,
    pretrained_model,
    trained_model,
)
from graphattn.errors import InputError
from graphattn.render import counts

_SHOWN = ("mrr", "hits@1", "hits@3", "hits@10", "mean_rank", "queries")


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a trained model, or DATA for the pretrained reasoner")
    add("data", nargs="*", default=[], metavar="DATA", help=DATA_HELP)
    add_reasoning_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.reasoning.splits.splitting import link_splits

    model = trained_model(args.model, args)
    if model is None:
        splits = link_splits([args.model, *args.data], load=loader(args))
        model = pretrained_model(splits, args)
    elif args.data:
        splits = link_splits(args.data, seed=model._model.split_seed, load=loader(args))
    else:
        raise InputError(f"Name the data too, as in: graphattn evaluate {args.model} DATA")
    from graphattn.reasoning import evaluate

    metrics = evaluate(model, splits, by_relation=True, progress=True)
    return Result([counts({name: metrics[name] for name in _SHOWN})], metrics)


EVALUATE = Command(
    name="evaluate",
    summary="Rank a data set's test triples: filtered MRR and Hits@k, in both directions.",
    example="graphattn evaluate model family.ttl",
    add_arguments=_add_arguments,
    run=_run,
)
