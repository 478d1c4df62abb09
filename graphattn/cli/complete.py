"""``graphattn complete`` and ``graphattn score``: triples with their probabilities."""

from __future__ import annotations

import math
import sys
import warnings
from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from typing import TYPE_CHECKING

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_triples_arguments, load_rows
from graphattn.cli.output import check_output
from graphattn.cli.predictor import add_model_arguments, chosen_top, input_files, load_predictor
from graphattn.errors import InputError
from graphattn.render import Table, fact

if TYPE_CHECKING:
    from graphattn.reasoning import LinkPredictor
    from graphattn.reasoning.predictor import Suggestion

_TOP, _MAX_EXPLAINED = 100, 500
_OUTPUT_HELP = "write a table (.tsv, .csv), or RDF in which no triple is stated as a fact"


def _add_complete_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_model_arguments(parser, nargs="+")
    add("--top", type=int, metavar="K", help=f"triples (default {_TOP}, or all that reach P)")
    add("--relation", metavar="R", help="only of this relation")
    add("--min-probability", type=float, default=0.0, metavar="P", help="none that is less likely")
    add(
        "--skip-relation",
        action="append",
        default=[],
        metavar="R",
        help="none of this relation; may be repeated",
    )
    add(
        "--entailed",
        action=BooleanOptionalAction,
        help="also list what ontology and rules make certain",
    )
    add("--why", action="store_true", help="print the reasons for each")
    add("-o", "--output", metavar="OUT", help=_OUTPUT_HELP)
    add(
        "--html",
        metavar="OUT",
        help="also write a page to review the suggestions, with their reasons",
    )


def _complete(args: Namespace) -> Result:
    from graphattn.viz.page import check_writable, save_page

    top = chosen_top(args, _TOP)
    _check_output(args)
    if args.html is not None:
        check_writable(args.html)
    model = load_predictor(args)
    found = model.complete(
        top,
        relation=args.relation,
        min_probability=args.min_probability,
        entailed=bool(args.entailed),
        skip_relations=args.skip_relation,
    )
    result = Result([_listed(model, found, args.output), _outlook(model, found)])
    if not (args.why or args.html is not None):
        return result
    whys = list(map(model._reasons, found[:_MAX_EXPLAINED]))
    if len(whys) < len(found):
        print(f"Reasons are given for the first {len(whys)}.", file=sys.stderr)
    if args.html is not None:
        save_page(whys, args.html)
        print(f"Wrote {args.html}", file=sys.stderr)
    if not args.why:
        return result
    shown = [why._shown for why in whys]
    reasons = [Result(str(each)) for each in shown]
    return Result([result, *reasons], {"explanations": [each.data for each in shown]})


def _add_score_arguments(parser: ArgumentParser) -> None:
    add_model_arguments(parser)
    add_triples_arguments(parser)
    parser.add_argument("-o", "--output", metavar="OUT", help=_OUTPUT_HELP)


def _score(args: Namespace) -> Result:
    _check_output(args, args.triples)
    rows, model = load_rows(args.triples, args), load_predictor(args)
    try:
        found, problems = model._scored(rows)
    except InputError as error:
        raise InputError(f"{args.triples}: {error}") from None
    for problem in problems.values():
        warnings.warn(f"{args.triples}: {problem} It is not scored.", stacklevel=1)
    result = _listed(model, found, args.output)
    result.data["unknown"] = [{"row": n + 1, "problem": text} for n, text in problems.items()]
    return result


def _outlook(model: LinkPredictor, found: list[Suggestion]) -> str:
    from graphattn.reasoning.explanation.result import outlook

    if not found and model._view.is_schema_relation.all():
        return "The graph is all ontology. To complete one of its relations, pass --relation."
    return outlook([each.probability for each in found])


def _check_output(args: Namespace, *more_inputs: str) -> None:
    from graphattn.kg.write.save import output_format

    if args.output is not None:
        output_format(args.output)
        check_output(args.output, [*input_files(args), *more_inputs])


def _listed(model: LinkPredictor, found: list[Suggestion], output: str | None) -> Result:
    from graphattn.cli.terminal import captions
    from graphattn.kg.write.save import save_probable

    facts = [
        each._asdict() | {"probability": None} if math.isnan(each.probability) else each._asdict()
        for each in found
    ]
    data = {"facts": facts, "output": output}
    if output is not None:  # A row with no probability would be read back as certain.
        found = [each for each in found if not math.isnan(each.probability)]
        save_probable(found, output, model.graph.prefixes)
        return Result(f"Wrote {output}. Triples with their probabilities: {len(found):,}.", data)
    if not found:
        return Result([], data)
    kg, names = model.graph, (model.graph.entities, model._model.relations, model.graph.entities)
    columns = [captions(kg, names[n], [each[n] for each in found]) for n in range(3)]  # type: ignore[misc]
    shown = ["unknown" if math.isnan(p) else f"{p:.3f}" for *_, p in found]
    rows = [(p, fact(*names)) for p, *names in zip(shown, *columns, strict=True)]
    return Result([Table({"probability": "{:>11}", "triple": "{}"}, rows, headed=True)], data)


COMPLETE = Command(
    name="complete",
    summary="List a graph's likeliest missing triples, with probabilities. It needs no training.",
    example="graphattn complete family.ttl --top 20 --html missing.html",
    add_arguments=_add_complete_arguments,
    run=_complete,
)

SCORE = Command(
    name="score",
    summary="Give the probability of each triple in a file.",
    example="graphattn score family.ttl claims.tsv -o scored.tsv",
    add_arguments=_add_score_arguments,
    run=_score,
)
