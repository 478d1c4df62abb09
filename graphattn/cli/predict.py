"""``graphattn predict``: the answers to one question."""

from argparse import ArgumentParser, Namespace
from dataclasses import asdict
from typing import Any

from graphattn.cli.command import Command, Result
from graphattn.cli.predictor import add_model_arguments, load_predictor
from graphattn.render import Table

_COLUMNS = {"rank": "{:>4}", "probability": "{:11.3f}", "score": "{}", "answer": "{}"}


def _add_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    given = parser.add_mutually_exclusive_group(required=True)
    given.add_argument("--head", metavar="H", help="rank the tails of (H, R, ?)")
    given.add_argument("--tail", metavar="T", help="rank the heads of (?, R, T)")
    parser.add_argument("--relation", required=True, metavar="R", help="the relation to ask about")
    parser.add_argument("--top", type=int, default=10, metavar="K", help="answers (default 10)")
    parser.add_argument("--new", action="store_true", help="leave out the known facts")


def _run(args: Namespace) -> Result:
    from graphattn.cli.terminal import captions

    model = load_predictor(args)
    entities = model.graph.entities
    head, tail = (n if n is None else entities[entities.index(n)] for n in (args.head, args.tail))
    relation = model._relation_name(args.relation)
    question: dict[str, Any] = {"head": head, "relation": relation, "tail": tail}
    answers = model.predict(**question, top=args.top, known=not args.new)
    shown = captions(model.graph, entities, [answer.entity for answer in answers])
    rows = [
        (rank, answer.probability, "known" if answer.known else f"{answer.score:.3f}", name)
        for rank, (answer, name) in enumerate(zip(answers, shown, strict=True), 1)
    ]
    note = "Every other answer is stated already, or would break a constraint."
    if answers:
        note = "These are all known. Pass --new to see what is missing." * answers[-1].known
    listed = [{"rank": rank, **asdict(answer)} for rank, answer in enumerate(answers, 1)]
    return Result([Table(_COLUMNS, rows, headed=True), note], {**question, "answers": listed})


PREDICT = Command(
    name="predict",
    summary="Rank the answers to (head, relation, ?) or (?, relation, tail).",
    example="graphattn predict family.ttl --head ann --relation uncle",
    add_arguments=_add_arguments,
    run=_run,
)
