"""``graphattn info``: what graph files hold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, load_graph

_SHOWN = 10


def _add_arguments(parser: ArgumentParser) -> None:
    about = "RDF, or TSV or CSV triples; or umls, kinship or nations"
    parser.add_argument("files", nargs="+", metavar="FILE", help=about)
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.cli.terminal import captions
    from graphattn.kg.summary import summarize

    kg = load_graph([file for name in args.files for file in _files(name)], args)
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
            shown = captions(kg, names, [names[i] for i, _ in counts[:_SHOWN]])
            rows = zip(counts, shown, strict=False)
            lines += ["", title, *(f"{count:>12,}  {name}" for (_, count), name in rows)]
        if len(counts) > _SHOWN:
            lines.append(f"{'':12}  and {len(counts) - _SHOWN:,} more")
    return Result("\n".join(lines), data)


def _files(name: str) -> list[str]:
    """A bundled set's name stands for all its parts, unless a file has that name."""
    from graphattn.datasets.graphs import BUNDLED
    from graphattn.datasets.location import bundled
    from graphattn.datasets.split_files import PARTS, required_file

    if name.casefold() not in BUNDLED or Path(name).is_file():
        return [name]
    return [str(required_file(bundled(name.casefold()), part)) for part in PARTS]


INFO = Command(
    name="info",
    summary="Count the entities, relations, triples and attributes in graph files.",
    example="graphattn info people.ttl more.tsv.gz --json",
    add_arguments=_add_arguments,
    run=_run,
)
