"""Writing that either succeeds or leaves the old file as it was."""

import bz2
import gzip
import lzma
import os
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, BinaryIO

from graphattn.errors import InputError

FilePath = str | os.PathLike[str]
_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    # Without a name and a time in its header, the same graph gives the same bytes.
    ".gz": lambda file: gzip.GzipFile("", "wb", 6, file, mtime=0),
    ".bz2": lambda file: bz2.BZ2File(file, "wb"),
    ".xz": lambda file: lzma.LZMAFile(file, "wb", preset=3),  # noqa: SIM115
}


def write_text(path: FilePath, pieces: Iterable[str]) -> None:
    """As UTF-8, with the compression that the suffix names."""
    compressed = _COMPRESSORS.get(Path(path).suffix.lower(), nullcontext)
    with replacing(path) as file, compressed(file) as out:
        try:
            for piece in pieces:
                out.write(piece.encode())
        except UnicodeEncodeError as error:
            bad = error.object[max(error.start - 20, 0) : error.end]
            message = f"{path}: {bad!r} is not valid Unicode, and cannot be saved."
            raise InputError(message) from None


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file beside ``path`` that takes its place if the block ends without an error.

    The old file's permissions are kept, and a symbolic link goes on pointing at the new content.
    A pipe or a device has no content to keep, and is written directly.
    """
    path = Path(path)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if path.exists() and not path.is_file():
        with open(path, "wb") as file:
            yield file
        return

    target = path.resolve()
    if not target.parent.is_dir():
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(4)}.tmp")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == str(draft):  # The user knows the file by its final name.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        draft.unlink(missing_ok=True)
