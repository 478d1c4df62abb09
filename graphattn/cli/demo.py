"""``graphattn demo``"""

import logging
import tempfile
from argparse import Namespace
from pathlib import Path

from graphattn.cli.arguments import DEMO_PAGE
from graphattn.errors import InputError, check_count
from graphattn.render import Result
from graphattn.viz.page import check_writable


def _page_path(chosen: str | None) -> Path:
    """Where the user said; or else the current folder, or a temporary one if that is read-only."""
    path = Path(DEMO_PAGE if chosen is None else chosen)
    try:
        check_writable(path)
    except (InputError, OSError):
        if chosen is not None:
            raise
        return Path(tempfile.mkdtemp(prefix="graphattn-")) / DEMO_PAGE
    return path.absolute()


def demo(args: Namespace) -> Result:
    seed, path = check_count("--seed", args.seed, least=0), _page_path(args.html)
    # With a read-only home, matplotlib takes a temporary folder, and would say so at length.
    logging.getLogger("matplotlib").setLevel(logging.ERROR)
    from graphattn.demo.report import run

    report = run(seed=seed, quick=args.quick)
    report.save_page(path)
    return Result([report.shown, f"The pictures are in {path}"], {"html": str(path)})
