"""What a command is made of."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from dataclasses import dataclass

from graphattn.render import Result as Result


@dataclass(frozen=True)
class Command:
    """One subcommand. ``run`` does its own imports, so that ``--help`` answers at once."""

    name: str
    summary: str
    example: str
    add_arguments: Callable[[ArgumentParser], None]
    run: Callable[[Namespace], Result]
