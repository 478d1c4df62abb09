"""The arguments of every command that loads a graph or rules."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from graphattn.errors import InputError

if TYPE_CHECKING:
    from graphattn.kg import KnowledgeGraph
    from graphattn.logic import Rules

_LOADING_OPTIONS = ("format", "parser", "max_bytes", "max_depth", "max_expansion")


def add_loading_options(parser: ArgumentParser) -> None:
    """The flags that errors in loading advise. ``load_graph`` reads them."""
    group = parser.add_argument_group("loading")
    group.add_argument("--format", help="ttl, nt, tsv, ...; found from the content if not given")
    group.add_argument("--parser", choices=("auto", "rdflib", "oxigraph"), help="for RDF")
    group.add_argument(
        "--context",
        action="append",
        type=_context,
        metavar="URL=FILE",
        help="a local copy of a JSON-LD context; may be repeated",
    )
    group.add_argument("--max-bytes", type=int, metavar="N", help="limit on decompressed size")
    group.add_argument("--max-depth", type=int, metavar="N", help="limit on nesting")
    group.add_argument(
        "--max-expansion", type=float, metavar="X", help="limit on growth by XML entities"
    )


def load_graph(paths: list[str], args: Namespace) -> KnowledgeGraph:
    from graphattn.kg import KnowledgeGraph

    given = {name: value for name in _LOADING_OPTIONS if (value := getattr(args, name)) is not None}
    return KnowledgeGraph.load(paths, contexts=dict(args.context or ()), **given)


def loader(args: Namespace) -> Callable[[list[Path]], KnowledgeGraph]:
    return lambda paths: load_graph(list(map(str, paths)), args)


def load_rows(path: str, args: Namespace) -> list[tuple[str, str, str]]:
    """A file's triples in its own order, repeated ones too."""
    from graphattn.kg.read.load import read_files
    from graphattn.kg.read.options import MAX_DEPTH, MAX_EXPANSION, Options

    # Unlike the other parser, Oxigraph keeps the order.
    options = Options(
        "oxigraph", dict(args.context or ()), args.max_bytes, MAX_DEPTH, MAX_EXPANSION
    )
    (read,) = read_files([path], None, options)
    if len(read.attributes):
        raise InputError(
            f"{path} has literal values, as under {read.properties[0]!r}. Only links between "
            "entities can be scored: take those statements out."
        )
    entities, relations = read.entities, read.relations
    return [(entities[h], relations[r], entities[t]) for h, r, t in read.triples.tolist()]


def load_rules(paths: list[str]) -> Rules:
    from graphattn.logic import Rules

    rules = Rules()
    for path in paths:
        if not (more := Rules.load(path)):
            raise InputError(f"{path} holds no rules: it is empty, or all comments.")
        rules += more
    return rules


def _context(text: str) -> tuple[str, str]:
    url, _, path = text.rpartition("=")
    if not (url and path):
        raise ArgumentTypeError(f"expected URL=FILE, but got {text!r}")
    return url, path
