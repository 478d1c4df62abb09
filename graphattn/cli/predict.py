"""``graphattn predict``, and the arguments of every command that asks a model."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, loader

if TYPE_CHECKING:
    from graphattn.reasoning import LinkPredictor


def add_model_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="a folder that `graphattn train` wrote")
    parser.add_argument("--device", help="cpu or cuda:N (default: a GPU if there is one)")


def add_graph_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--graph", metavar="FILE", help="reason over this graph, and not the one trained on"
    )
    add_loading_options(parser)


def load_model(args: Namespace) -> LinkPredictor:
    """The model of ``add_model_arguments``, on the graph of ``add_graph_arguments``."""
    from graphattn.datasets.graphs import given_graph
    from graphattn.reasoning import LinkPredictor

    model = LinkPredictor.load(args.model, device=args.device)
    if args.graph is None:
        return model
    return model.on(given_graph(args.graph, load=loader(args)))


def _add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("--head", metavar="H", help="rank the tails of (H, R, ?)")
    given.add_argument("--tail", metavar="T", help="rank the heads of (?, R, T)")
    parser.add_argument("--relation", required=True, metavar="R", help="the relation to ask about")
    parser.add_argument("--top", type=int, default=10, metavar="K", help="answers (default 10)")
    parser.add_argument("--new", action="store_true", help="leave out the known facts")
    add_graph_arguments(parser)


def _run(args: Namespace) -> Result:
    from graphattn.cli.terminal import captions

    model = load_model(args)
    entities = model.graph.entities
    head, tail = (n if n is None else entities[entities.index(n)] for n in (args.head, args.tail))
    relation = model._relation_name(args.relation)
    question: dict[str, Any] = {"head": head, "relation": relation, "tail": tail}
    answers = model.predict(**question, top=args.top, known=not args.new)
    shown, lines = captions(model.graph, entities, [answer.entity for answer in answers]), []
    for rank, (answer, name) in enumerate(zip(answers, shown, strict=True), 1):
        score = "known" if answer.known else f"{answer.score:.3f}"
        lines.append(f"{rank:>4}  {score}  {name}")
    if not answers:
        lines.append("The graph already states every possible answer.")
    elif answers[-1].known:
        lines.append("These are all known. Pass --new to see what is missing.")
    listed = [{"rank": rank, **asdict(answer)} for rank, answer in enumerate(answers, 1)]
    return Result("\n".join(["rank  score  answer", *lines]), {**question, "answers": listed})


PREDICT = Command(
    name="predict",
    summary="Rank the answers to (head, relation, ?) or (?, relation, tail).",
    example="graphattn predict model --head ann --relation uncle",
    add_arguments=_add_arguments,
    run=_run,
)
