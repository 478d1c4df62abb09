"""The arguments of every command that loads a graph or rules."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from graphattn.errors import InputError

if TYPE_CHECKING:
    from graphattn.kg import KnowledgeGraph
    from graphattn.kg.read.options import Columns
    from graphattn.logic import Rules

Read = TypeVar("Read")
_LOADING_OPTIONS = (
    "name_properties",
    "encoding",
    "parser",
    "max_bytes",
    "max_depth",
    "max_expansion",
)


def add_loading_options(parser: ArgumentParser) -> None:
    """The flags that errors in loading advise. ``load_graph`` reads them."""
    group = parser.add_argument_group("loading")
    group.add_argument("--format", help="ttl, nt, tsv, ...; found from the content if not given")
    group.add_argument(
        "--columns",
        type=_columns,
        metavar="H,R,T",
        help="a table's head, relation and tail: names in its header, or numbers from 1. By role: "
        "head=Source,tail=Target,probability=p",
    )
    group.add_argument(
        "--name-property",
        action="append",
        dest="name_properties",
        metavar="P",
        help="a property that holds labels; may be repeated",
    )
    group.add_argument("--encoding", metavar="E", help="cp1252, ...; found if not given")
    group.add_argument("--parser", choices=("auto", "rdflib", "oxigraph"), help="for RDF/XML")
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

    return _read(partial(KnowledgeGraph.load, paths, format=args.format), args)


def _read(read: Callable[..., Read], args: Namespace, columns: Columns | None = None) -> Read:
    from graphattn.files.columns import NoSuchColumns

    given = {name: value for name in _LOADING_OPTIONS if (value := getattr(args, name)) is not None}
    read = partial(read, contexts=dict(args.context or ()), **given)
    try:
        return read(columns=columns or args.columns)
    except NoSuchColumns:
        if columns or "triples" not in args:
            raise
    return read()  # The names may be meant for the other of the two files that `score` reads.


def loader(args: Namespace) -> Callable[[list[Path]], KnowledgeGraph]:
    return lambda paths: load_graph(list(map(str, paths)), args)


def add_triples_arguments(parser: ArgumentParser) -> None:
    """For ``load_rows``."""
    add = parser.add_argument
    add("triples", metavar="TRIPLES", help="a table or an RDF file of triples")
    add("--triples-columns", type=_columns, metavar="H,R,T", help="--columns, for TRIPLES alone")


def load_rows(path: str, args: Namespace) -> list[tuple[str, str, str]]:
    """A file's triples in its own order, repeated ones too."""
    from graphattn.kg.read.load import triple_rows

    try:
        return _read(partial(triple_rows, path), args, args.triples_columns)
    except InputError as error:
        raise InputError(str(error).replace("--columns", "--triples-columns")) from None


def load_rules(paths: list[str]) -> Rules:
    from graphattn.logic import Rules

    rules = Rules()
    for path in paths:
        if not ((more := Rules.load(path)) or more._directives):
            raise InputError(f"{path} holds no rules: it is empty, or all comments.")
        rules += more
    return rules


def _columns(text: str) -> Columns:
    """``a,b,c``, or ``head=a,tail=b``. ``probability=`` says that no column holds one."""
    parts = [part.strip() for part in text.split(",")]
    if all("=" in part for part in parts):
        pairs = (part.partition("=") for part in parts)
        roles = {role.strip().lower(): column.strip() or None for role, _, column in pairs}
        if len(roles) == len(parts):
            return roles
    elif 2 <= len(parts) <= 4:
        return parts
    raise ArgumentTypeError(
        f"expected columns with commas between, as in 1,3,2 or head=A,tail=B, but got {text!r}"
    )


def _context(text: str) -> tuple[str, str]:
    url, _, path = text.rpartition("=")
    if not (url and path):
        raise ArgumentTypeError(f"expected URL=FILE, but got {text!r}")
    return url, path
