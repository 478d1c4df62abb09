"""The files that a command's flags name: reading its inputs, and checking its outputs."""

from __future__ import annotations

from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from graphattn import logic, reasoning
from graphattn.datasets.graphs import Data, Loader, is_data
from graphattn.errors import InputError
from graphattn.files.atomic import FilePath, check_file_name
from graphattn.files.columns import NoSuchColumns
from graphattn.kg import KnowledgeGraph
from graphattn.kg.read.load import triple_rows
from graphattn.kg.read.options import Columns
from graphattn.reasoning.storage import ARCHIVE

Read = TypeVar("Read")
_LIMITS = "max_bytes", "max_depth", "max_expansion"


def given(args: Namespace, *names: str) -> dict[str, Any]:
    """Those of these flags that have a value. For the others, the library's defaults hold."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def load_graph(paths: Sequence[FilePath], args: Namespace) -> KnowledgeGraph:
    return _read(partial(KnowledgeGraph.load, paths, format=args.format), args)


def loader(args: Namespace) -> Loader:
    return partial(load_graph, args=args)


def load_rows(path: str, args: Namespace) -> list[tuple[str, str, str]]:
    """A file's triples in its own order, repeated ones too."""
    try:
        return _read(partial(triple_rows, path), args, args.triples_columns)
    except InputError as error:
        raise InputError(str(error).replace("--columns", "--triples-columns")) from None


def _read(read: Callable[..., Read], args: Namespace, columns: Columns | None = None) -> Read:
    options = given(args, "name_properties", "encoding", "parser", *_LIMITS)
    read = partial(read, contexts=dict(args.context), **options)
    try:
        return read(columns=columns or args.columns)
    except NoSuchColumns:
        if columns or "triples" not in args:
            raise
    return read()  # The names may be meant for the other of the two files that `score` reads.


def load_rules(paths: list[str]) -> logic.Rules:
    rules = logic.Rules()
    for path in paths:
        if not ((more := logic.Rules.load(path)) or more._directives):
            raise InputError(f"{path} holds no rules: it is empty, or all comments.")
        rules += more
    return rules


def reasoning_options(args: Namespace) -> dict[str, Any]:
    """What ``train`` and ``LinkPredictor.pretrained`` both take."""
    rules, ontology = load_rules(args.rules), not args.no_ontology
    return dict(rules=rules, ontology=ontology, **given(args, "device", "min_truth"))


def trained_model(path: str, args: Namespace) -> reasoning.LinkPredictor | None:
    """None if ``path`` is a graph."""
    if not ARCHIVE.exists(path):
        if is_data(path):
            return None
        is_folder = Path(path).is_dir()
        problem = "holds neither a model nor a train file" if is_folder else "does not exist"
        raise InputError(f"{path} {problem}. Pass a graph file, or a folder that train wrote.")
    if args.rules or args.min_truth is not None:
        flag = "--rules" if args.rules else "--min-truth"
        raise InputError(f"{path} is a trained model, which has its own. Pass {flag} to train.")
    return reasoning.LinkPredictor.load(path, device=args.device, ontology=not args.no_ontology)


def pretrained_model(graph: Data, args: Namespace) -> reasoning.LinkPredictor:
    options = reasoning_options(args)  # The checks come first: torch is slow to load.
    return reasoning.LinkPredictor.pretrained(graph, **options)


def check_output(output: str, inputs: Iterable[FilePath]) -> None:
    """Before the work, so that a typo in the name neither wastes it nor costs an input."""
    check_file_name(path := Path(output))
    if path.is_file() and any(Path(each).exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path} is one of the inputs, and would be lost. Name another file.")
