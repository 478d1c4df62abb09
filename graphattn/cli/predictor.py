"""The arguments of every command that asks a link predictor."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from graphattn.cli.loading import add_loading_options, load_rules, loader
from graphattn.errors import InputError, check_count

if TYPE_CHECKING:
    from graphattn.datasets.graphs import Data
    from graphattn.reasoning import LinkPredictor

DATA_HELP = "graph files, a folder with train, valid and test files, or umls, kinship or nations"
MODEL_HELP = "a folder that `graphattn train` wrote, or a graph for the pretrained reasoner"


def add_reasoning_options(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--rules", action="append", default=[], metavar="R", help="a rules file; may be repeated")
    add("--no-ontology", action="store_true", help="leave out the graph's RDFS and OWL axioms")
    add(
        "--min-truth",
        type=float,
        metavar="P",
        help="weak triples from P up are edges (default 0.5)",
    )
    add("--device", help="cpu or cuda:N (default: a GPU if there is one)")
    add_loading_options(parser)


def add_model_arguments(parser: ArgumentParser, nargs: int | str = 1) -> None:
    """For ``load_predictor``."""
    add = parser.add_argument
    add("model", nargs=nargs, metavar="MODEL", help=MODEL_HELP)
    add(
        "--graph",
        action="append",
        default=[],
        metavar="FILE",
        help="a trained model reasons over this and not its own graph, unless it is a review; "
        "a graph is joined with it; may be repeated",
    )
    add(
        "--add",
        action="append",
        default=[],
        metavar="FILE",
        help="a review, or more triples, for the graph or the model's own; may be repeated",
    )
    add_reasoning_options(parser)


def chosen_top(args: Namespace, default: int) -> int | None:
    """Checks ``--top`` and ``--min-probability``. The second alone lists all that reach it."""
    top = None if args.min_probability else default
    top = top if args.top is None else check_count("--top", args.top)
    if not 0 <= args.min_probability <= 1:
        raise InputError(f"--min-probability is {args.min_probability}, but must be from 0 to 1.")
    return top


def load_predictor(args: Namespace) -> LinkPredictor:
    from graphattn.datasets.graphs import given_graph

    first, *others = args.model + args.graph
    model = trained_model(first, args)
    if model is None:
        model = pretrained_model(given_graph([first, *others], load=loader(args)), args)
    elif others:
        kg = given_graph(others, load=loader(args))
        is_review = len(kg.confirmed_triples) == len(kg.triple_array)
        # After --graph, a table with no rejection is a graph whose probabilities happen to be 1.
        is_review &= not args.graph or len(kg.false_triples) > 0
        model = model.add(kg) if is_review else model.on(kg)
    model._shows_progress = True
    for path in args.add:
        model = model.add(loader(args)([Path(path)]))
    return model


def trained_model(path: str, args: Namespace) -> LinkPredictor | None:
    """None if ``path`` is a graph."""
    from graphattn.datasets.graphs import is_data
    from graphattn.reasoning.storage import ARCHIVE

    if not ARCHIVE.exists(path):
        if is_data(path):
            return None
        problem = (
            "holds neither a model nor a train file" if Path(path).is_dir() else "does not exist"
        )
        raise InputError(f"{path} {problem}. Pass a graph file, or a folder that train wrote.")
    if args.rules or args.min_truth is not None:
        flag = "--rules" if args.rules else "--min-truth"
        raise InputError(f"{path} is a trained model, which has its own. Pass {flag} to train.")
    from graphattn.reasoning import LinkPredictor

    return LinkPredictor.load(path, device=args.device, ontology=not args.no_ontology)


def pretrained_model(graph: Data, args: Namespace) -> LinkPredictor:
    rules = load_rules(args.rules)
    from graphattn.reasoning import LinkPredictor  # After the checks: torch is slow to load.

    given = {} if args.min_truth is None else {"min_truth": args.min_truth}
    return LinkPredictor.pretrained(
        graph, rules=rules, ontology=not args.no_ontology, device=args.device, **given
    )


def input_files(args: Namespace) -> list[Path]:
    """What ``load_predictor`` reads, and no output may replace."""
    paths = map(Path, [*args.model, *args.graph, *args.add, *args.rules])
    return [file for path in paths for file in (_graphs_in(path) if path.is_dir() else [path])]


def _graphs_in(path: Path) -> list[Path]:
    from graphattn.datasets.split_files import split_files
    from graphattn.reasoning.storage import ARCHIVE

    own = [path / name for name in ARCHIVE.files]
    return [*own, *(file for files in split_files(path).values() for file in files)]
