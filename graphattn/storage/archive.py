"""A model on disk: settings, arrays and a graph, in three files that are replaced in one step.

A save writes the files into a draft folder, and takes effect when it renames that folder to
``.NAME.new``. Then it moves them out to their places. A reader prefers what is still in there, so
it finds the whole old model before the renaming and the whole new one after it, whenever the
process is killed. Other files in the model's folder are never touched.

The files are JSON and safetensors, so reading them never runs code.
"""

import hashlib
import json
import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy

from graphattn import __version__
from graphattn.errors import InputError
from graphattn.files.atomic import FilePath, draft_folder, new_file
from graphattn.kg import KnowledgeGraph
from graphattn.storage import graph, single_file

_SIGNATURE = {"written_by": f"graphattn {__version__}"}
_SIGNED = re.compile(rb'"written_by":\s*"graphattn |' + single_file.SIGNED)
_MISFITS = (LookupError, TypeError, ValueError, RuntimeError, safetensors.SafetensorError)

Model = TypeVar("Model")
Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class Contents:
    """What an archive holds.

    Attributes:
        settings: Plain values. Once read, they include the ``format_version`` that was saved.
        arrays: By any name that does not start with ``graph.``.
        names: Lists that are too long for the settings, which people read.
    """

    settings: dict[str, Any]
    arrays: Arrays
    kg: KnowledgeGraph
    names: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Archive:
    """Reads and writes one kind of model.

    Attributes:
        noun, command: What messages call this kind, and the command that makes one.
        version: The format that is written. Reading accepts earlier ones too.
        files: The names of the files for the settings, the arrays and the names.
        needs_own_folder: Whether a first save refuses a folder that holds anything else.
    """

    noun: str
    command: str
    version: int
    files: tuple[str, str, str]
    needs_own_folder: bool = False

    def exists(self, path: FilePath) -> bool:
        """Whether the folder holds such a model, whole or damaged."""
        return any(file.exists() for file in self._current(path)[:2])

    def check_writable(self, path: FilePath) -> Path:
        """The folder's real place, once it is sure that saving there destroys nothing else."""
        folder, noun = Path(path).resolve(), self.noun
        if folder.exists() and not folder.is_dir():
            raise InputError(f"{path} is a file, but a {noun} is a folder. Choose another name.")
        nearest = next(each for each in (folder, *folder.parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"Cannot write {path}: {nearest} is not a writable folder.")
        names = {each.name for each in folder.glob("*") if not each.match(".*.tmp")}
        in_the_way = names if self.needs_own_folder else names & set(self.files)
        # A damaged model is still signed, so that saving again can replace it.
        if in_the_way and not any(map(_is_signed, self._current(folder))):
            raise InputError(
                f"{path} is not empty, and holds no {noun}: it has {min(in_the_way)}. Name a new "
                f"folder: {Path(path, noun)}"
            )
        return folder

    def write(self, path: FilePath, contents: Contents) -> None:
        """Save into the folder ``path``, which is made if need be."""
        folder = self.check_writable(path)
        names, arrays = graph.encoded(contents.kg)
        arrays = {key: np.asarray(a, order="C") for key, a in (contents.arrays | arrays).items()}
        data = [
            safetensors.numpy.save(arrays, _SIGNATURE),
            json.dumps(contents.names | names).encode(),
        ]
        header = {"format_version": self.version, **_SIGNATURE}
        manifest = header | contents.settings | header  # The header comes first, and is current.
        manifest["sha256"] = self._digests(manifest, data)
        data.insert(0, json.dumps(manifest, indent=2).encode())

        folder.mkdir(parents=True, exist_ok=True)
        with draft_folder(folder / self.files[1]) as draft:
            for name, content in zip(self.files, data, strict=True):
                with new_file(draft / name, like=folder / name) as file:
                    file.write(content)
            self._move_into_place(folder)  # An earlier save may have been killed before it did so.
            os.rename(draft, self._incoming(folder))
        self._move_into_place(folder)

    def read(self, path: FilePath, decode: Callable[[Contents], Model]) -> Model:
        """The model that ``decode`` makes. If it fails on the contents, they count as damaged."""
        if not self.exists(path):
            problem = f"is not a {self.noun} folder" if Path(path).exists() else "does not exist"
            raise InputError(f"{path} {problem}. Make a {self.noun} with: {self.command}")
        manifest, tensors, _ = self._current(path)
        is_single = not manifest.exists() and single_file.is_one(tensors)
        settings, data = ({}, []) if is_single else self._verified(path)
        try:
            if is_single:
                settings, arrays, names = single_file.migrated(tensors)
            else:
                arrays, names = safetensors.numpy.load(data[0]), json.loads(data[1])
            if not all(np.isfinite(array).all() for array in arrays.values()):
                raise ValueError("a number is not finite")
            return decode(Contents(settings, arrays, graph.decoded(names, arrays), names))
        except _MISFITS as error:
            raise self._damaged(path, f"its files do not fit together ({error})") from None

    def _verified(self, path: FilePath) -> tuple[dict[str, Any], list[bytes]]:
        """The settings and the two other files, exactly as they were written."""
        files = self._current(path)
        for file in files:
            if not file.is_file():
                raise self._damaged(path, f"{file.name} is missing")
        try:
            manifest = json.loads(files[0].read_bytes())
        except (ValueError, RecursionError):
            raise self._damaged(path, f"{self.files[0]} is not JSON") from None
        version = manifest.get("format_version") if isinstance(manifest, dict) else None
        if type(version) is not int or version < 1:
            raise self._damaged(path, f"{self.files[0]} has no valid format_version")
        if version > self.version:
            raise InputError(
                f"The {self.noun} in {path} has format version {version}, which is newer than this "
                f"graphattn reads ({self.version}). Upgrade graphattn, or train again."
            )
        written, data = manifest.pop("sha256", None), [file.read_bytes() for file in files[1:]]
        for name, digest in self._digests(manifest, data).items():
            if not isinstance(written, dict) or written.get(name) != digest:
                raise self._damaged(path, f"{name} has changed since it was saved")
        return manifest, data

    def _digests(self, manifest: dict[str, Any], data: list[bytes]) -> dict[str, str]:
        settings = json.dumps(manifest, sort_keys=True).encode()
        contents = zip(self.files, [settings, *data], strict=True)
        return {name: hashlib.sha256(content).hexdigest() for name, content in contents}

    def _damaged(self, path: FilePath, problem: str) -> InputError:
        return InputError(
            f"The {self.noun} in {path} is damaged: {problem}. Copy it anew, or train again."
        )

    def _incoming(self, folder: FilePath) -> Path:
        return Path(folder, f".{self.noun}.new")

    def _current(self, folder: FilePath) -> list[Path]:
        """Where each file is now."""
        incoming = [self._incoming(folder) / name for name in self.files]
        return [file if file.exists() else Path(folder, file.name) for file in incoming]

    def _move_into_place(self, folder: Path) -> None:
        for name in self.files:
            with suppress(FileNotFoundError):
                os.replace(self._incoming(folder) / name, folder / name)
        with suppress(OSError):  # It is gone, or another save has just filled it.
            self._incoming(folder).rmdir()


def group(name: str, arrays: Arrays) -> Arrays:
    """The arrays called ``NAME.KEY``, by their key."""
    start = f"{name}."
    return {key.removeprefix(start): each for key, each in arrays.items() if key.startswith(start)}


def _is_signed(path: Path) -> bool:
    """Whether graphattn wrote this file."""
    with suppress(OSError), open(path, "rb") as file:
        return bool(_SIGNED.search(file.read(256)))
    return False
