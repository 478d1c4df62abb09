"""Self-contained HTML pages. Their policy forbids every request, and every script but the one
that saves a review."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from graphattn import __version__
from graphattn.errors import InputError
from graphattn.files.atomic import replacing
from graphattn.reasoning.explanation.chains import chains
from graphattn.reasoning.explanation.result import BREAKS, LITERALS, Explanation, outlook
from graphattn.render import Tree, adds_to
from graphattn.viz import review

PathLike = str | os.PathLike[str]
_START = b"<!doctype html"


def save_page(explanation: Explanation | list[Explanation], path: PathLike) -> None:
    """Write one HTML file with a prediction or a list of them: paths drawn, rules and proofs.

    A list is a review page, which saves your verdicts as a table. It loads nothing from the
    network. A failure leaves an earlier file as it was.
    """
    for each in explanation if isinstance(explanation, list) else [explanation]:
        if not isinstance(each, Explanation):
            raise InputError(
                f"explanation is a {type(each).__name__}. Pass the result of "
                "model.explain(head, relation, tail)."
            )
    if isinstance(explanation, list):
        write_page(path, "viz/templates/suggestions.html", whys=explanation)
    else:
        write_page(path, "viz/templates/explain.html", why=explanation)


def write_page(path: PathLike, template: str, **values: Any) -> None:
    """``template`` is a file's path within the package."""
    _check_is_page(Path(path))
    text = _environment().get_template(template).render(**values)
    with replacing(path) as file:
        file.write(text.encode(errors="backslashreplace"))


class _Trial(Exception):
    """Ends a write before it changes anything."""


def check_writable(path: PathLike) -> None:
    """Raise now what writing the page would raise after the slow work."""
    path = Path(path)
    _check_is_page(path)
    if path.is_file() or path.is_dir() or not path.exists():  # A pipe can be opened only once.
        with suppress(_Trial), replacing(path):
            raise _Trial


def _check_is_page(path: Path) -> None:
    """A mistake in the arguments must not cost anyone their graph or model."""
    if path.is_file() and path.suffix.lower() not in (".html", ".htm"):
        with open(path, "rb") as file:
            if file.read(len(_START)).lower() not in (b"", _START):
                raise InputError(f"{path} exists and is no page. Choose a name that ends in .html.")


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("graphattn", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= dict(
        version=__version__,
        adds_to=adds_to,
        chains=chains,
        Tree=Tree,
        BREAKS=BREAKS,
        LITERALS=LITERALS,
        REVIEW=review,
        outlook=outlook,
    )
    return environment
