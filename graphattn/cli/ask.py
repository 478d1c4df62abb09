"""``graphattn ask``: the certain and the likely answers to a question of several steps."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from typing import TYPE_CHECKING

from graphattn.cli.command import Command, Result
from graphattn.cli.output import check_table
from graphattn.cli.predictor import add_model_arguments, chosen_top, input_files, load_predictor
from graphattn.errors import check_count
from graphattn.render import Tree

if TYPE_CHECKING:
    from graphattn.reasoning import LinkPredictor, Solution

_TOP, _MAX_EXPLAINED = 20, 100
_WEAK = re.compile(r"(  \[truth [^\[\]]*, )given\]$", re.MULTILINE)  # A leaf that is not certain.


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add_model_arguments(parser, nargs="+")
    add("--query", required=True, metavar="Q", help="a rule's body, or a SPARQL SELECT")
    add("--top", type=int, metavar="K", help=f"answers (default {_TOP}, or all that reach P)")
    add("--min-probability", type=float, default=0.0, metavar="P", help="none that is less likely")
    add("--beam", type=int, metavar="B", help="the entities from which each step predicts")
    add("--why", action="store_true", help="print proofs, and the predicted triples' reasons")
    add("-o", "--output", metavar="OUT", help="write the answers as a table (.tsv, .csv)")


def _run(args: Namespace) -> Result:
    from graphattn.files.table import write_table
    from graphattn.reasoning.questions.search import BEAM
    from graphattn.reasoning.questions.showing import data_of, rows_of, table_of

    top = chosen_top(args, _TOP)
    beam = BEAM if args.beam is None else check_count("--beam", args.beam)
    if args.output is not None:
        check_table(args.output, input_files(args))
    model = load_predictor(args)
    variables, found = model._asked(args.query, top, args.min_probability, beam)
    data = {"answers": list(map(data_of, found)), "output": args.output}
    if args.output is not None:
        write_table(args.output, rows_of(found, variables))
        listed = Result(f"Wrote {args.output}. Answers: {len(found):,}.", data)
    elif found:
        is_cut = len(found) == top and found[-1].probability == 1
        note = "These are all certain. Raise --top to see the predicted ones." if is_cut else ""
        listed = Result([table_of(found, model.graph), note], data)
    else:
        listed = Result("No answer is certain, and none is predicted with that probability.", data)
    return Result([listed, _reasons(model, found)]) if args.why else listed


def _reasons(model: LinkPredictor, found: list[Solution]) -> Result:
    """Each answer's proofs, and then the reasons for each predicted triple, once."""
    explained = found[:_MAX_EXPLAINED]
    proofs = [[_WEAK.sub(r"\1predicted]", str(p)) for p in each.proofs] for each in explained]
    triples = dict.fromkeys(triple for each in explained for triple in each.predicted)
    whys = [model._reasons(t)._shown for t in triples if t.relation in model._model.relations]
    parts = [
        Result([Tree(proof, margin=2) for proof in each], title=f"Answer {number}")
        for number, each in enumerate(proofs, 1)
    ]
    more = f"Reasons are given for the first {len(explained)}." * (len(explained) < len(found))
    data = {"proofs": proofs, "explanations": [why.data for why in whys]}
    return Result([*parts, *(Result(str(why)) for why in whys), more], data)


ASK = Command(
    name="ask",
    summary="Answer a question of several steps, with the answers that the graph is missing too.",
    example="graphattn ask drugs.ttl --query \"associates(_D, 'LRRK2'), treats(X, _D)\" --why",
    add_arguments=_add_arguments,
    run=_run,
)
