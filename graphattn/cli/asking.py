"""The commands that ask a link predictor: predict, explain, complete, score, ask and audit."""

from __future__ import annotations

import sys
import warnings
from argparse import Namespace
from pathlib import Path

from graphattn import reasoning
from graphattn.cli import loading
from graphattn.cli.arguments import USUAL_TOP
from graphattn.datasets.graphs import given_graph
from graphattn.datasets.split_files import split_files
from graphattn.errors import InputError, check_count
from graphattn.kg.formats import TABLE_FORMATS, format_by_suffix
from graphattn.kg.reviews import is_review
from graphattn.kg.truths import check_probability
from graphattn.kg.write.save import output_format
from graphattn.reasoning.storage import ARCHIVE
from graphattn.render import Result
from graphattn.viz.page import check_writable, save_page, write_page

_MAX_EXPLAINED = 500


def predict(args: Namespace) -> Result:
    report = _report(args)
    return report.ranking(args.head, args.relation, args.tail, args.top, known=not args.new)


def explain(args: Namespace) -> Result:
    _check_outputs(args)
    model = _report(args).model
    why = model.explain(args.head, args.relation, args.tail, side=args.side, top=args.top)
    if args.html is not None:
        save_page(why, args.html)
        print(f"Wrote {args.html}", file=sys.stderr)
    return Result(str(why), why.to_dict())


def complete(args: Namespace) -> Result:
    top = _chosen_top(args)
    _check_outputs(args)
    report = _report(args)
    found = report.model.complete(
        top,
        relation=args.relation,
        min_probability=args.min_probability,
        entailed=bool(args.entailed),
        skip_relations=args.skip_relation,
    )
    result = Result([report.triples(found, args.output), report.outlook(found)])
    if not (args.why or args.html is not None):
        return result
    whys = list(map(report.reasons, found[:_MAX_EXPLAINED]))
    if len(whys) < len(found):
        print(f"Reasons are given for the first {len(whys)}.", file=sys.stderr)
    if args.html is not None:
        save_page(whys, args.html)
        print(f"Wrote {args.html}", file=sys.stderr)
    return Result([result, report.explanations(whys)]) if args.why else result


def score(args: Namespace) -> Result:
    _check_outputs(args, args.triples)
    rows, report = loading.load_rows(args.triples, args), _report(args)
    try:
        found, problems = report.scored(rows)
    except InputError as error:
        raise InputError(f"{args.triples}: {error}") from None
    for problem in problems.values():
        warnings.warn(f"{args.triples}: {problem} It is not scored.", stacklevel=1)
    unknown = [{"row": n + 1, "problem": text} for n, text in problems.items()]
    return Result([report.triples(found, args.output)], {"unknown": unknown})


def ask(args: Namespace) -> Result:
    top = _chosen_top(args)
    beam = None if args.beam is None else check_count("--beam", args.beam)
    _check_outputs(args, only_table=True)
    return _report(args).answers(args.query, top, args.min_probability, beam, args.output, args.why)


def audit(args: Namespace) -> Result:
    check_count("--top", args.top)
    _check_outputs(args, *args.shapes, only_table=True)
    # The format and the columns that were given are those of the graph.
    of_shapes = Namespace(**vars(args) | {"format": None, "columns": None, "name_properties": None})
    shapes = loading.load_graph(args.shapes, of_shapes) if args.shapes else None
    report = _report(args)
    try:
        rows = report.audited(args.top, shapes)
    except ImportError as error:
        raise InputError(str(error)) from None
    if args.html is not None:
        write_page(args.html, "viz/templates/findings.html", rows=rows)
        print(f"Wrote {args.html}", file=sys.stderr)
    return report.findings(rows, args.output)


def _chosen_top(args: Namespace) -> int | None:
    """Checks ``--top`` and ``--min-probability``. The second alone lists all that reach it."""
    top = None if args.min_probability else USUAL_TOP[args.command]
    top = top if args.top is None else check_count("--top", args.top)
    check_probability("--min-probability", args.min_probability)
    return top


def _check_outputs(args: Namespace, *more_inputs: str, only_table: bool = False) -> None:
    """Checks ``-o`` and ``--html``, where the command has them."""
    if (output := getattr(args, "output", None)) is not None:
        if only_table and format_by_suffix(output) not in TABLE_FORMATS:
            raise InputError(f"{output}: the results are a table. End the name in .tsv or .csv.")
        output_format(output)
        paths = map(Path, [*args.model, *args.graph, *args.add, *args.rules, *more_inputs])
        loading.check_output(output, [file for path in paths for file in _files_of(path)])
    if getattr(args, "html", None) is not None:
        check_writable(args.html)


def _files_of(path: Path) -> list[Path]:
    """A folder stands for the files of its model, and for those of its parts."""
    if not path.is_dir():
        return [path]
    own = [path / name for name in ARCHIVE.files]
    return [*own, *(file for files in split_files(path).values() for file in files)]


def _report(args: Namespace) -> reasoning.report.Report:
    """On the predictor that the flags describe."""
    (first, *others), load = args.model + args.graph, loading.loader(args)
    model = loading.trained_model(first, args)
    if model is None:
        model = loading.pretrained_model(given_graph([first, *others], load=load), args)
    elif others:
        kg = given_graph(others, load=load)
        model = model.add(kg) if is_review(kg, must_reject=bool(args.graph)) else model.on(kg)
    return reasoning.report.Report(model, (load([Path(path)]) for path in args.add))
