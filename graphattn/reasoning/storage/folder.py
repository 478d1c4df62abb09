"""A folder of files that is replaced in one step, and that notices damage."""

import ctypes
import glob
import hashlib
import json
import os
import re
import secrets
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphattn import __version__
from graphattn.errors import InputError

FORMAT_VERSION = 2
MANIFEST, TENSORS, NAMES = "model.json", "weights.safetensors", "names.json"
FILES = (TENSORS, NAMES)
SIGNATURE = {"written_by": f"graphattn {__version__}"}  # Near the start of MANIFEST and TENSORS.
_SIGNED = re.compile(rb'"written_by":\s*"graphattn ')
_AT_CWD, _EXCHANGE = -100, 2


def check_writable(path: str | os.PathLike[str]) -> Path:
    """The folder's real place, once it is sure that writing there would destroy nothing else."""
    target = Path(path).resolve()
    if target.exists() and not target.is_dir():
        raise InputError(f"{path} is a file, but a model is a folder. Choose another name.")
    if Path.cwd().is_relative_to(target):
        raise InputError(f"{path} holds the current folder. Name a new folder for the model.")
    if target.is_dir() and any(target.iterdir()) and not _holds_a_model(target):
        inside = Path(path, "model")
        raise InputError(f"{path} is not empty, and holds no model. Name a new folder: {inside}")
    if os.path.ismount(target):
        raise InputError(f"{path} is a mount point, which cannot be replaced. Name a folder in it.")
    nearest = next(parent for parent in target.parents if parent.exists())
    for needed in filter(Path.exists, (nearest, target)):
        if not (needed.is_dir() and os.access(needed, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {path}: {needed} is not a writable folder.")
    return target


def write(path: str | os.PathLike[str], settings: dict[str, Any], files: dict[str, bytes]) -> None:
    """Write beside ``path``, then swap. Files that the user has put in the old folder are kept."""
    target = check_writable(path)
    manifest = {"format_version": FORMAT_VERSION, **SIGNATURE, **settings}
    manifest["sha256"] = _digests(manifest, files)
    draft = target.with_name(f".{target.name[:60]}.{secrets.token_hex(4)}.tmp")
    _remove_stale_drafts(draft)
    if not target.exists() and _set_aside(target).is_dir():
        os.rename(_set_aside(target), target)
    try:
        if target.exists():
            _carry_other_files(target, draft)
        draft.mkdir(parents=True, exist_ok=True)
        for name, content in {**files, MANIFEST: json.dumps(manifest, indent=2).encode()}.items():
            with open(draft / name, "xb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
        _put_in_place(draft, target)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def exists(path: str | os.PathLike[str]) -> bool:
    """Whether there is a model, whole or damaged."""
    return any((_current(path) / name).exists() for name in (MANIFEST, TENSORS))


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The settings and the files, exactly as they were written."""
    folder = _current(path)
    if not exists(path):
        problem = "is not a model folder" if folder.exists() else "does not exist"
        raise InputError(f"{path} {problem}. Make a model with: graphattn train DATA -o FOLDER")
    manifest = _manifest(folder)
    for name in FILES:
        if not (folder / name).is_file():
            raise damaged(path, f"{name} is missing")
    files = {name: (folder / name).read_bytes() for name in FILES}
    written = manifest.pop("sha256", None)
    for name, digest in _digests(manifest, files).items():
        if not isinstance(written, dict) or written.get(name) != digest:
            raise damaged(path, f"{name} has changed since it was saved")
    return manifest, files


def damaged(path: str | os.PathLike[str], problem: str) -> InputError:
    return InputError(f"The model in {path} is damaged: {problem}. Copy it anew, or train again.")


def _current(path: str | os.PathLike[str]) -> Path:
    folder = Path(path)
    if not folder.exists() and _set_aside(folder.resolve()).is_dir():
        return _set_aside(folder.resolve())
    return folder


def _remove_stale_drafts(draft: Path) -> None:
    """Those of killed saves. Each is renamed first, so that a save that is still under way fails
    and does not put half a folder in place."""
    for stale in draft.parent.glob(f"{glob.escape(draft.name[:-12])}{'[0-9a-f]' * 8}.tmp"):
        if stale.is_dir():
            with suppress(OSError):
                os.rename(stale, draft)
                shutil.rmtree(draft)


def _manifest(folder: Path) -> dict[str, Any]:
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
    except FileNotFoundError:
        raise damaged(folder, f"{MANIFEST} is missing") from None
    except (ValueError, RecursionError):
        raise damaged(folder, f"{MANIFEST} is not JSON") from None
    version = manifest.get("format_version") if isinstance(manifest, dict) else None
    if type(version) is not int or version < 1:
        raise damaged(folder, f"{MANIFEST} has no valid format_version")
    if version > FORMAT_VERSION:
        raise InputError(
            f"The model in {folder} has format version {version}, which is newer than this "
            f"graphattn reads ({FORMAT_VERSION}). Upgrade graphattn, or train again."
        )
    return manifest


def _digests(manifest: dict[str, Any], files: dict[str, bytes]) -> dict[str, str]:
    contents = {MANIFEST: json.dumps(manifest, sort_keys=True).encode(), **files}
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def _holds_a_model(folder: Path) -> bool:
    """A damaged one counts too, so that training again can replace it."""
    for path in filter(Path.is_file, (folder / MANIFEST, folder / TENSORS)):
        with open(path, "rb") as file:
            if _SIGNED.search(file.read(256)):
                return True
    return False


def _carry_other_files(old: Path, new: Path) -> None:
    """As hard links where those work: they take no room, and a log that is open goes on growing."""

    def link(source: str, destination: str) -> None:
        try:
            os.link(source, destination)
        except OSError:
            shutil.copy2(source, destination)

    def own(folder: str, _: object) -> tuple[str, ...]:
        return (MANIFEST, *FILES) if Path(folder) == old else ()

    shutil.copytree(old, new, symlinks=True, ignore=own, copy_function=link)


def _put_in_place(draft: Path, target: Path) -> None:
    aside = _set_aside(target)
    if not target.exists():
        os.rename(draft, target)
    elif not _exchange(draft, target):
        shutil.rmtree(aside, ignore_errors=True)
        os.rename(target, aside)  # If the process dies here, `read` finds the old model aside.
        os.rename(draft, target)
    shutil.rmtree(aside, ignore_errors=True)


def _set_aside(target: Path) -> Path:
    return target.with_name(f".{target.name}.previous")


def _exchange(first: Path, second: Path) -> bool:
    """Swap two folders atomically, where the system and the file system can."""
    swap = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return swap is not None and swap(_AT_CWD, bytes(first), _AT_CWD, bytes(second), _EXCHANGE) == 0
