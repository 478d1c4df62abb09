"""``graphattn info``: what graph files hold."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from graphattn.cli.command import Command, Result
from graphattn.cli.loading import add_loading_options, load_graph


def _add_arguments(parser: ArgumentParser) -> None:
    about = "RDF, or TSV or CSV triples; or umls, kinship or nations"
    parser.add_argument("files", nargs="+", metavar="FILE", help=about)
    add_loading_options(parser)


def _run(args: Namespace) -> Result:
    from graphattn.kg.summary import summary

    return summary(load_graph([file for name in args.files for file in _files(name)], args))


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
