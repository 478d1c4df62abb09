"""Loading the data of link prediction: files, or a folder with train, valid and test files."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np

from graphattn.datasets.location import PathLike, bundled
from graphattn.datasets.split_files import PARTS, file_for, required_file, split_files
from graphattn.errors import InputError, did_you_mean
from graphattn.files.frame import is_frame
from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.names import ids_among
from graphattn.kg.read.joining import warn_of_look_alikes

BUNDLED = ("kinship", "nations", "umls")
NO_TRIPLES = np.empty((0, 3), np.int64)

Loader = Callable[[list[Path]], KnowledgeGraph]


@dataclass(frozen=True)
class Splits:
    """``graph`` has all that was read. The parts are ``[n, 3]`` arrays of its ids."""

    graph: KnowledgeGraph
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


Data = PathLike | Sequence[PathLike] | KnowledgeGraph | Splits


def read_splits(
    data: PathLike | Sequence[PathLike] | KnowledgeGraph, *, test: bool, load: Loader
) -> Splits | KnowledgeGraph:
    """A folder's parts, or else the one graph, which has yet to be split."""
    if isinstance(data, KnowledgeGraph):
        return data
    if _has_frame(data):
        return KnowledgeGraph.load(data)
    folder, files = _sources(data)
    if folder:
        return _from_folder(folder, files, test, load)
    kg = load(files)
    _point_to_folder(files[0])
    return kg


def given_graph(data: Data, *, load: Loader = KnowledgeGraph.load) -> KnowledgeGraph:
    """The graph that is there to reason over: all of some files, or a folder's ``train``."""
    if isinstance(data, Splits):
        return data.graph.with_triples(data.train)
    if isinstance(data, KnowledgeGraph):
        return data
    if _has_frame(data):
        return KnowledgeGraph.load(data)
    folder, files = _sources(data)
    return load([required_file(folder, "train"), *files] if folder else files)


def _has_frame(data: object) -> bool:
    return any(map(is_frame, data if isinstance(data, list | tuple) else [data]))


def is_data(name: str) -> bool:
    """Whether this is a file, a folder with a ``train`` file, or a bundled set."""
    return name.casefold() in BUNDLED or _holds_triples(Path(name))


def _holds_triples(path: Path) -> bool:
    return bool(split_files(path)["train"]) if path.is_dir() else path.exists()


def files_of(data: Sequence[PathLike]) -> list[Path]:
    """All files that these sources name, also those of a folder's parts."""
    folder, files = _sources(data)
    return [*files, *chain.from_iterable(split_files(folder).values() if folder else ())]


def _sources(data: PathLike | Sequence[PathLike]) -> tuple[Path | None, list[Path]]:
    """The folder, if there is one, and the files."""
    paths = list(map(_located, data if isinstance(data, list | tuple) else [data]))
    folders = [path for path in paths if path.is_dir()]
    if len(folders) > 1 or not paths:
        raise InputError(f"There are {len(folders)} folders. Pass files, and at most one folder.")
    return next(iter(folders), None), [path for path in paths if not path.is_dir()]


def _located(data: object) -> Path:
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"Expected a KnowledgeGraph, a data frame, a path or a bundled set's name, but got "
            f"a {type(data).__name__}. Use KnowledgeGraph.from_triples or another from_* method."
        )
    name = os.fspath(data)
    path = Path(name)
    if name.casefold() in BUNDLED and not _holds_triples(path):  # A model may have its set's name.
        return bundled(name.casefold())
    if name and path.exists():
        return path
    raise InputError(
        f"{name!r} is not a file, a folder or one of the bundled sets ({', '.join(BUNDLED)})."
        + did_you_mean(name, BUNDLED)
    )


def _point_to_folder(path: Path) -> None:
    with suppress(OSError):  # The folder may not be readable.
        files = split_files(path.parent)
        if files["train"] and files["test"] and any(path in found for found in files.values()):
            warnings.warn(
                f"{path} is split 8:1:1, as any single file is. To use the train and test files "
                f"as they are, pass their folder: {path.parent}",
                stacklevel=5,
            )


def _from_folder(folder: Path, extra: list[Path], test: bool, load: Loader) -> Splits:
    paths = {"train": required_file(folder, "train"), "valid": file_for(folder, "valid")}
    if test:
        paths["test"] = required_file(folder, "test")
    graphs = {
        part: load([path, *extra * (part == "train")]) for part, path in paths.items() if path
    }
    warn_of_look_alikes([(str(paths[part]), kg) for part, kg in graphs.items()], between=True)
    graph, parts = _joined(graphs)
    return Splits(graph, *(parts.get(part, NO_TRIPLES) for part in PARTS))


def _joined(graphs: dict[str, KnowledgeGraph]) -> tuple[KnowledgeGraph, dict[str, np.ndarray]]:
    """The graph of ``train`` with the triples of the other parts, and each part's in its ids.
    A held-out triple is ranked as true, so a weak one counts from 0.5 up."""
    given = graphs["train"]
    held = {part: kg.likely() for part, kg in graphs.items() if part != "train"}
    named = (name for kg in held.values() for name in kg.entities if not is_blank(name))
    entities = list(dict.fromkeys([*given.entities, *named]))
    relations = list(dict.fromkeys(name for kg in graphs.values() for name in kg.relations))
    parts = {"train": given.triple_array}
    for part, kg in held.items():
        head, relation, tail = _named(kg, part).T
        entity, predicate = ids_among(kg.entities, entities), ids_among(kg.relations, relations)
        parts[part] = np.stack([entity[head], predicate[relation], entity[tail]], 1)
    triples = np.concatenate([*parts.values()])
    return given.with_triples(triples, entities=entities, relations=relations), parts


def _named(kg: KnowledgeGraph, part: str) -> np.ndarray:
    """The triples without blank nodes, which mean nothing outside their own file."""
    blank = has_blank(kg, kg.triple_array)
    if blank.any():
        warnings.warn(
            f"Left out {blank.sum():,} {part} triples with blank nodes, which cannot be matched "
            "across files. Give those nodes IRIs, or pass one file to have it split.",
            stacklevel=2,
        )
    return kg.triple_array[~blank]


def has_blank(kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
    return np.array([is_blank(name) for name in kg.entities], bool)[triples[:, ::2]].any(1)
