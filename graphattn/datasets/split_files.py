"""Which files of a folder are its train, valid and test triples."""

import re
from pathlib import Path
from typing import NamedTuple

from graphattn.errors import InputError
from graphattn.kg.formats import format_by_suffix

PARTS = ("train", "valid", "test")
_PART_OF = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["valid", "validation", "validate", "val", "dev"], "valid"),
    **dict.fromkeys(["test", "testing"], "test"),
}
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz)$", re.IGNORECASE)
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W\d_]+")
_FILLERS = {"set", "data", "triples", "split"}


class _Named(NamedTuple):
    path: Path
    part: str
    rest: tuple[str, ...]  # The name's other words.


def split_files(folder: Path) -> dict[str, list[Path]]:
    """For each part, the files that may hold it. None is opened.

    A name may say more than its part, as ``fb15k-train.txt`` does. The other parts must then say
    the same or nothing, so that ``test_negatives.txt`` is never the test of ``train.txt``.
    """
    named = [found for path in sorted(folder.iterdir()) if (found := _named(path))]
    trains = [each for each in named if each.part == "train"]
    trains = [each for each in trains if not each.rest] or trains
    rests = {(), *(each.rest for each in trains)}
    return {
        part: [each.path for each in named if each.part == part and each.rest in rests]
        for part in PARTS
    }


def file_for(folder: Path, part: str) -> Path | None:
    found = split_files(folder)[part]
    if len(found) > 1:
        names = " and ".join(path.name for path in found)
        raise InputError(f"{folder} has more than one {part} file: {names}. Keep one of them.")
    return found[0] if found else None


def required_file(folder: Path, part: str) -> Path:
    path = file_for(folder, part)
    if path is None:
        raise InputError(
            f"{folder} has no {part} file, such as {part}.tsv or {part}.ttl. Add one, or pass a "
            "single graph file to have it split."
        )
    return path


def _named(path: Path) -> _Named | None:
    """None for hidden files, editors' copies, and such others as ``train.log``."""
    bare = Path(_COMPRESSED.sub("", path.name))
    is_graph = format_by_suffix(path.name) is not None
    if not is_graph and bare.suffix and bare.suffix[1:].casefold() not in {*_PART_OF, *_FILLERS}:
        return None
    words = [word.casefold() for word in _WORD.findall(bare.stem if is_graph else bare.name)]
    parts = [_PART_OF[word] for word in words if word in _PART_OF]
    if len(parts) != 1 or path.name.startswith((".", "~")) or path.is_dir():
        return None
    rest = (word for word in words if word not in {*_PART_OF, *_FILLERS})
    return _Named(path, parts[0], tuple(word for word in rest if not format_by_suffix(f"_.{word}")))
