"""``graphattn info``: what graph files hold."""

from argparse import Namespace
from pathlib import Path

from graphattn.cli.loading import load_graph
from graphattn.datasets.graphs import BUNDLED
from graphattn.datasets.location import bundled
from graphattn.datasets.split_files import PARTS, required_file
from graphattn.kg.summary import summary
from graphattn.render import Result


def info(args: Namespace) -> Result:
    return summary(load_graph([file for name in args.files for file in _files(name)], args))


def _files(name: str) -> list[str]:
    """A bundled set's name stands for all its parts, unless a file has that name."""
    if name.casefold() not in BUNDLED or Path(name).is_file():
        return [name]
    return [str(required_file(bundled(name.casefold()), part)) for part in PARTS]
