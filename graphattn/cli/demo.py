"""``graphattn demo``"""

import logging
import tempfile
from argparse import ArgumentParser, Namespace
from pathlib import Path

from graphattn.cli.command import Command, Result
from graphattn.errors import InputError, check_count

_PAGE = "graphattn-demo.html"


def _add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("--html", metavar="OUT", help=f"the page to write (default {_PAGE})")
    add("--seed", type=int, default=0, help="for the survey and the training (default 0)")
    add("--quick", action="store_true", help="a tenth of the work: an install check")


def _page_path(chosen: str | None) -> Path:
    """Where the user said; or else the current folder, or a temporary one if that is read-only."""
    from graphattn.viz.page import check_writable

    path = Path(_PAGE if chosen is None else chosen)
    try:
        check_writable(path)
    except (InputError, OSError):
        if chosen is not None:
            raise
        return Path(tempfile.mkdtemp(prefix="graphattn-")) / _PAGE
    return path.absolute()


def _run(args: Namespace) -> Result:
    seed, path = check_count("--seed", args.seed, least=0), _page_path(args.html)
    # With a read-only home, matplotlib takes a temporary folder, and would say so at length.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from graphattn.demo.report import run

    report = run(seed=seed, quick=args.quick)
    report.save_page(path)
    return Result([report.shown, f"The pictures are in {path}"], {"html": str(path)})


DEMO = Command(
    name="demo",
    summary="Learn a terrain, time the kernel against PyG, complete a graph, and write a page.",
    example="graphattn demo --html demo.html",
    add_arguments=_add_arguments,
    run=_run,
)
