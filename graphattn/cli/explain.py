"""``graphattn explain``: the rules and paths behind a triple's score."""

import sys
from argparse import ArgumentParser, Namespace

from graphattn.cli.command import Command, Result
from graphattn.cli.predictor import add_model_arguments, load_predictor


def _add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add = parser.add_argument
    add("head", metavar="HEAD", help="an entity")
    add("relation", metavar="RELATION", help="a relation")
    add("tail", metavar="TAIL", help="an entity")
    add("--side", choices=("head", "tail"), default="tail", help="the answer's end (default tail)")
    add("--top", type=int, default=3, metavar="K", help="reasons of each kind (default 3)")
    add("--html", metavar="OUT", help="also write a page with the reasons drawn")


def _run(args: Namespace) -> Result:
    from graphattn.viz.page import check_writable, save_page

    if args.html is not None:
        check_writable(args.html)
    model = load_predictor(args)
    why = model.explain(args.head, args.relation, args.tail, side=args.side, top=args.top)
    if args.html is not None:
        save_page(why, args.html)
        print(f"Wrote {args.html}", file=sys.stderr)
    return why._shown


EXPLAIN = Command(
    name="explain",
    summary="Show the rules and attended paths behind a triple's score, and test them.",
    example="graphattn explain family.ttl ann uncle bo --html why.html",
    add_arguments=_add_arguments,
    run=_run,
)
