"""The ``graphattn`` command: parse, call the library, print."""

import io
import json
import os
import sys
import warnings
from argparse import ArgumentParser, RawDescriptionHelpFormatter
from collections.abc import Sequence
from pkgutil import resolve_name

from graphattn import __version__
from graphattn.cli.arguments import COMMANDS
from graphattn.errors import InputError

__all__ = ["main"]


def _parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="graphattn",
        description="Graph attention with edge biases, rules and RDF.",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"graphattn {__version__}")
    subparsers = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        subparser = subparsers.add_parser(
            name,
            help=command.summary,
            description=command.summary,
            epilog=f"example:\n  graphattn {name} {command.example}",
            formatter_class=RawDescriptionHelpFormatter,
            allow_abbrev=False,  # Or a new flag could break a script that shortens an old one.
        )
        for flag in command.flags:
            flag(subparser)
        subparser.add_argument("--json", action="store_true", help="print the result as JSON")
    return parser


def _tell(command: str, message: str) -> None:
    print(f"graphattn {command}: {message}", file=sys.stderr)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status: 2 for a user's mistake."""
    args = _parser().parse_args(argv)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A name that the terminal cannot show is escaped.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: _tell(args.command, f"warning: {message}")
            result = resolve_name(f"{__name__}.{COMMANDS[args.command].function}")(args)
        print(json.dumps(result.data, indent=2) if args.json else result, flush=True)
    except BrokenPipeError:  # The reader, `head` for one, has all that it wants.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    except (InputError, OSError) as error:
        _tell(args.command, str(error))
        return 2
    except KeyboardInterrupt:
        return 130
    return 0
