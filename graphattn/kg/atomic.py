"""Writing that either succeeds or leaves the old file as it was."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from graphattn.errors import InputError


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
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
