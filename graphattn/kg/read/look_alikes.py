"""A warning for names that were probably meant as one. They are text, and stay apart."""

from collections import ChainMap
from collections.abc import Sequence
from itertools import chain
from typing import Any

from graphattn.kg.names import as_typed, normalized
from graphattn.kg.source import warn_about


def warn_of_look_alikes(files: Sequence[tuple[str, Any]], *, between: bool = False) -> None:
    """Among the ``entities``, and the ``relations``, of tables; or only ``between`` two of them."""
    # "Apple" and "apple" may well be two entities, but are hardly two relations.
    for kind, plain in (("entities", as_typed), ("relations", normalized)):
        file_of = ChainMap(*(dict.fromkeys(getattr(part, kind), file) for file, part in files))
        seen: dict[str, str] = {}
        for name in chain(*file_of.maps):
            other = seen.setdefault(plain(name), name)
            if other != name and not (between and file_of[other] == file_of[name]):
                where = " and ".join(dict.fromkeys([file_of[other], file_of[name]]))
                message = f"{other!a} and {name!a} look alike, but are two names. If they are one,"
                warn_about(where, f"{message} spell them the same.")
                break
