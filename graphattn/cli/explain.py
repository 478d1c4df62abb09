"""``graphattn explain``: the rules and paths behind a triple's score."""

from argparse import ArgumentParser, Namespace

from graphattn.cli.command import Command, Result
from graphattn.cli.predict import add_graph_arguments, add_model_arguments, load_model


def _add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("head", metavar="HEAD", help="an entity")
    add("relation", metavar="RELATION", help="a relation")
    add("tail", metavar="TAIL", help="an entity")
    add("--side", choices=("head", "tail"), default="tail", help="the answer's end (default tail)")
    add("--top", type=int, default=3, metavar="K", help="reasons of each kind (default 3)")
    add_graph_arguments(parser)


def _run(args: Namespace) -> Result:
    model = load_model(args)
    why = model.explain(args.head, args.relation, args.tail, side=args.side, top=args.top)
    return Result(str(why), why.to_dict())


EXPLAIN = Command(
    name="explain",
    summary="Show the rules and attended paths behind a triple's score, and test them.",
    example="graphattn explain model ann uncle bo",
    add_arguments=_add_arguments,
    run=_run,
)
