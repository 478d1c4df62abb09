"""``graphattn audit``: a graph's likeliest mistakes."""

import sys
from argparse import ArgumentParser, Namespace

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import load_graph
from graphattn.cli.output import check_table
from graphattn.cli.predictor import add_model_arguments, input_files, load_predictor
from graphattn.errors import InputError, check_count
from graphattn.render import Table, fact


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_model_arguments(parser, nargs="+")
    add("--top", type=int, default=100, metavar="K", help="the most findings (default 100)")
    add("--shapes", action="append", default=[], metavar="FILE", help="SHACL; may be repeated")
    add("-o", "--output", metavar="OUT", help="write the findings as a table (.tsv, .csv)")
    add("--html", metavar="PAGE", help="also write a page to review the findings")


def _run(args: Namespace) -> Result:
    from graphattn.cli.terminal import captions
    from graphattn.files.table import write_table
    from graphattn.reasoning import Finding
    from graphattn.viz.page import check_writable, write_page

    check_count("--top", args.top)
    if args.output is not None:
        check_table(args.output, [*input_files(args), *args.shapes])
    if args.html is not None:
        check_writable(args.html)
    # The format and the columns that were given are those of the graph.
    of_shapes = Namespace(**vars(args) | {"format": None, "columns": None, "name_properties": None})
    shapes = load_graph(args.shapes, of_shapes) if args.shapes else None
    model = load_predictor(args)
    try:
        audited = model._audited(args.top, shapes)
    except ImportError as error:
        raise InputError(str(error)) from None
    found, kg = [finding for finding, _ in audited], model.graph
    shown = []
    for _, (head, relation, tail) in audited:
        predicates = kg.relations if kg.relations.exact(relation) is not None else kg.properties
        head, value = captions(kg, kg.entities, [head, getattr(tail, "text", tail) or "?"])
        (name,) = captions(kg, predicates, [relation])
        shown.append(fact(head, name, value) if relation else head)
    data = {"findings": [each._asdict() for each in found], "output": args.output}
    if args.html is not None:
        write_page(
            args.html, "viz/templates/findings.html", rows=[*zip(audited, shown, strict=True)]
        )
        print(f"Wrote {args.html}", file=sys.stderr)
    if args.output is not None:
        write_table(args.output, [Finding._fields, *([*map(str, each)] for each in found)])
        return Result(f"Wrote {args.output}. Findings: {len(found):,}.", data)
    rows = []
    for each, text in zip(found, shown, strict=True):
        rows += [(f"{each.probability:.2f}", each.kind, text), ("", "", f"  {each.reason}")]
    table = Table(
        {"probability": "{:>11}", "kind     ": "{:<9}", "finding": "{}"}, rows, headed=True
    )
    return Result([table] if found else "Nothing looks wrong.", data)


AUDIT = Command(
    name="audit",
    summary="List a graph's likeliest mistakes, with reasons. It needs no training.",
    example="graphattn audit countries.ttl --top 20 --html mistakes.html",
    add_arguments=_add_arguments,
    run=_run,
)
