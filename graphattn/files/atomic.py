"""Writing that either succeeds or leaves the old file as it was."""

import bz2
import glob
import gzip
import lzma
import os
import secrets
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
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


def check_file_name(path: Path) -> None:
    """Raise unless a file could have this name."""
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file to write.")
    if not (path.exists() or path.resolve().parent.is_dir()):
        raise InputError(f"Cannot write {path}: there is no folder {path.parent}. Make it first.")


@contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """A binary file beside ``path`` that takes its place if the block ends without an error.

    The old file's permissions are kept, and a symbolic link goes on pointing at the new content.
    A pipe or a device has no content to keep, and is written directly.
    """
    check_file_name(path := Path(path))
    if path.exists() and not path.is_file():
        with open(path, "wb") as file:
            yield file
        return

    target = path.resolve()
    try:
        with draft_folder(target) as draft:
            with new_file(draft / target.name, like=target) as file:
                yield file
            os.replace(draft / target.name, target)
    except OSError as error:
        if ".tmp" in str(error.filename):  # The user knows the file by its final name.
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise


@contextmanager
def new_file(path: Path, *, like: Path) -> Iterator[BinaryIO]:
    """A file that is on the disk when the block ends, with the permissions of ``like``, if any."""
    with open(path, "xb") as file:
        if like.exists():
            shutil.copymode(like, path)
        yield file
        file.flush()
        os.fsync(file.fileno())


@contextmanager
def draft_folder(target: Path) -> Iterator[Path]:
    """A new folder ``.NAME.xxxxxxxx.tmp`` beside ``target``, to prepare its next version in.

    It is removed when the block ends, and so are the drafts that killed saves have left.
    """
    stem = f".{target.name[:40]}."
    earlier = list(target.parent.glob(f"{glob.escape(stem)}{'[0-9a-f]' * 8}.tmp"))
    draft = target.with_name(f"{stem}{secrets.token_hex(4)}.tmp")
    draft.mkdir()
    try:
        with _locked(draft):
            yield draft
    finally:
        for each in (draft, *earlier):
            with suppress(OSError), _locked(each):
                shutil.rmtree(each) if each.is_dir() else each.unlink()


@contextmanager
def _locked(draft: Path) -> Iterator[None]:
    """Raises ``BlockingIOError`` if a save is still writing this draft. A kill lifts its lock."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            stack.callback(os.close, descriptor := os.open(draft, os.O_RDONLY | os.O_NONBLOCK))
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except OSError as error:  # Any other error says that the file system has no locks.
                if isinstance(error, BlockingIOError):
                    raise
        yield
