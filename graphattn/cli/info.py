"""``graphattn info``, and the arguments of every command that loads a graph."""

from __future__ import annotations

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from graphattn.cli.command import Command, Result

if TYPE_CHECKING:
    from graphattn.kg import KnowledgeGraph

_SHOWN = 10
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


def _context(text: str) -> tuple[str, str]:
    url, _, path = text.rpartition("=")
    if not (url and path):
        raise ArgumentTypeError(f"expected URL=FILE, but got {text!r}")
    return url, path


def _add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="RDF, or TSV or CSV triples")
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.kg.summary import summarize

    kg = load_graph(args.files, args)
    summary = summarize(kg)
    lines = [f"{name:<12}{count:>12,}" for name, count in summary.totals.items()]
    data: dict[str, object] = {**summary.totals, "prefixes": kg.prefixes}
    for title, key, names, counts in (
        ("triples by relation", "relation_counts", kg.relations, summary.by_relation),
        ("attributes by property", "property_counts", kg.properties, summary.by_property),
        ("instances by class", "class_counts", kg.entities, summary.by_class),
    ):
        data[key] = {names[i]: count for i, count in counts}
        if counts:
            lines += ["", title]
            lines += [f"{count:>12,}  {_printable(names.short(i))}" for i, count in counts[:_SHOWN]]
        if len(counts) > _SHOWN:
            lines.append(f"{'':12}  and {len(counts) - _SHOWN:,} more")
    return Result("\n".join(lines), data)


def _printable(name: str) -> str:
    """A file's control characters must not reach the terminal."""
    return name if name.isprintable() else repr(name)


INFO = Command(
    name="info",
    summary="Count the entities, relations, triples and attributes in graph files.",
    example="graphattn info people.ttl more.tsv.gz --json",
    add_arguments=_add_arguments,
    run=_run,
)
