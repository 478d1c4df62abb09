"""What a caller may choose about loading."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from graphattn.errors import InputError, check_choice, check_count
from graphattn.files.columns import Column
from graphattn.files.source import FileError, Source

Columns = Sequence[Column] | Mapping[str, Column | None]
_ROLES = ("head", "relation", "tail", "probability")
MAX_DEPTH = 256
MAX_EXPANSION = 10
# pyoxigraph's JSON-LD parser recurses in native code, and overflows the stack past 3,000 levels.
_DEEPEST = 1000
_OTHER_SIGNS = bytes(set(range(256)) - set(b"[({])}\n"))


@dataclass(frozen=True)
class Options:
    """See ``KnowledgeGraph.load``. Without ``as_facts``, a table's rows are triples to score."""

    parser: str = "auto"
    contexts: Mapping[str, str | os.PathLike[str]] = field(default_factory=dict)
    max_bytes: int | None = None
    max_depth: int = MAX_DEPTH
    max_expansion: float = MAX_EXPANSION
    columns: Columns | None = None
    encoding: str | None = None
    name_properties: Sequence[str] = ()
    as_facts: bool = True

    def __post_init__(self) -> None:
        check_choice("parser", self.parser, ("auto", "rdflib", "oxigraph"))
        if check_count("max_depth", self.max_depth) > _DEEPEST:
            raise InputError(f"max_depth is {self.max_depth}, but can be {_DEEPEST:,} at most.")
        if not (isinstance(self.max_expansion, Real) and self.max_expansion >= 0):
            raise InputError(f"max_expansion is {self.max_expansion!r}, but must be 0 or more.")
        if not isinstance(self.contexts, Mapping):
            raise InputError(f"contexts is {self.contexts!r}, but must map each URL to a file.")
        if self.max_bytes is not None:
            check_count("max_bytes", self.max_bytes)
        by_role(self.columns)


def by_role(columns: Columns | None) -> dict[str, Column | None]:
    """The heading or number for each role that is given. None says that no column has the role."""
    given: object = {} if columns is None else columns
    if isinstance(given, list | tuple) and len(given) in (2, 3, 4):
        given = dict(zip(("head", "tail") if len(given) == 2 else _ROLES, given, strict=False))
    if not isinstance(given, Mapping):
        raise InputError(
            f"columns is {columns!r}, but must list the head's, the relation's and the tail's, or "
            "map those roles to them: names from the header, or numbers from 1."
        )
    for role in given:
        check_choice("A role in columns", role, _ROLES)
    if columns is not None and None in (given.get("head"), given.get("tail")):
        raise InputError(f"columns is {columns!r}, but must give both the head and the tail.")
    return {role: given[role] for role in _ROLES if role in given}


def too_deep(source: Source, max_depth: int, line: int) -> FileError:
    return source.error(
        f"the nesting is deeper than the limit of {max_depth:,} levels. "
        "If you trust the file, raise max_depth (--max-depth).",
        line,
    )


def depth_after(
    source: Source, skeleton: str, max_depth: int, line: int = 1, depth: int = 0
) -> int:
    """How deep the brackets nest at the end of a text whose strings and comments are removed."""
    signs = np.frombuffer(skeleton.encode().translate(None, _OTHER_SIGNS), np.uint8)
    depths = depth + np.isin(signs, list(b"[({")).cumsum() - np.isin(signs, list(b"])}")).cumsum()
    for excess in np.flatnonzero(depths > max_depth)[:1]:
        raise too_deep(source, max_depth, line + int((signs[:excess] == ord("\n")).sum()))
    return int(depths[-1]) if len(depths) else depth
