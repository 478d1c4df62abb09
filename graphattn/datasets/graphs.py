"""A knowledge graph with its triples split for link prediction."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from graphattn.datasets.entailed import Ontology, Schema, is_weak, with_triples
from graphattn.datasets.location import PathLike, bundled
from graphattn.datasets.split_files import PARTS, file_for, required_file, split_files
from graphattn.errors import InputError, check_count, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.read.joining import warn_of_look_alikes

BUNDLED = ("kinship", "nations", "umls")
MIN_TRIPLES = 20
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 10_000  # For validation, and as many again for the test.
_NO_TRIPLES = np.empty((0, 3), np.int64)

Loader = Callable[[list[Path]], KnowledgeGraph]


@dataclass(frozen=True)
class Splits:
    """``graph`` has all that was read. The parts are ``[n, 3]`` arrays of its ids."""

    graph: KnowledgeGraph
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


Data = PathLike | Sequence[PathLike] | KnowledgeGraph | Splits


def link_splits(
    data: Data, *, seed: int = 0, test: bool = True, load: Loader = KnowledgeGraph.load
) -> Splits:
    """Train, validation and test triples from a graph, files, a folder or a bundled set's name.

    >>> len(link_splits("nations").valid)
    199

    A single graph is split 8:1:1 by ``seed`` and its names, whatever the order of its rows. A
    folder has files called ``train``, ``valid`` and ``test``. Without a ``valid``, a part of
    ``train`` stands in for it. Files beside a folder, such as its ontology, join ``train``. With
    ``test=False`` the test file is not opened.
    """
    seed = check_count("seed", seed, least=0)
    if isinstance(data, Splits):
        return data
    if not isinstance(data, KnowledgeGraph):
        folder, files = _sources(data)
        if folder:
            return _from_folder(folder, files, seed, test, load)
        data = load(files)
        _point_to_folder(files[0])
    held_test, held_valid, rest = _split(data, data._triples, seed, parts=2)
    return Splits(data, rest, held_valid, held_test)


def given_graph(data: Data, *, load: Loader = KnowledgeGraph.load) -> KnowledgeGraph:
    """The graph that is there to reason over: all of some files, or a folder's ``train``."""
    if isinstance(data, Splits):
        return with_triples(data.graph, data.train)
    if isinstance(data, KnowledgeGraph):
        return data
    folder, files = _sources(data)
    return load([required_file(folder, "train"), *files] if folder else files)


def training_part(data: Data, *, load: Loader = KnowledgeGraph.load) -> Splits:
    """``link_splits`` with ``test`` unopened. A graph that is too small to split is all train."""
    try:
        return link_splits(data, test=False, load=load)
    except _TooSmall:
        kg = given_graph(data, load=load)
        return Splits(kg, kg.triple_array, _NO_TRIPLES, _NO_TRIPLES)


def is_data(name: str) -> bool:
    """Whether this is a file, a folder with a ``train`` file, or a bundled set."""
    return name.casefold() in BUNDLED or _holds_triples(Path(name))


def _holds_triples(path: Path) -> bool:
    return bool(split_files(path)["train"]) if path.is_dir() else path.exists()


def files_of(data: Sequence[PathLike]) -> list[Path]:
    """All files that these sources name, also those of a folder's parts."""
    folder, files = _sources(data)
    return [*files, *chain.from_iterable(split_files(folder).values() if folder else ())]


def fingerprints(kg: KnowledgeGraph, triples: np.ndarray, seed: int = 0) -> np.ndarray:
    """A random 64-bit number for each triple that depends only on its names and the seed.

    Saved models rely on these numbers, and on the split that they decide.
    """
    entities, relations = (
        np.array(
            [xxhash.xxh3_64_intdigest(ascii((seed, name)).encode()) for name in names], np.uint64
        )
        for names in (kg.entities, kg.relations)
    )
    mixed = np.zeros(len(triples), np.uint64)
    for codes, ids in zip((entities, relations, entities), triples.T, strict=True):
        mixed = (mixed ^ codes[ids]) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(32)
    return mixed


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
            f"Expected a KnowledgeGraph, a path or a bundled set's name, but got a "
            f"{type(data).__name__}. Use KnowledgeGraph.from_triples or another from_* method."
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
                stacklevel=4,
            )


def _from_folder(folder: Path, extra: list[Path], seed: int, test: bool, load: Loader) -> Splits:
    paths = {"train": required_file(folder, "train"), "valid": file_for(folder, "valid")}
    if test:
        paths["test"] = required_file(folder, "test")
    graphs = {
        part: load([path, *extra * (part == "train")]) for part, path in paths.items() if path
    }
    warn_of_look_alikes([(str(paths[part]), kg) for part, kg in graphs.items()], between=True)
    graph, parts = _joined(graphs)
    if "valid" not in parts and not test:
        parts["valid"], parts["train"] = _split(graph, parts["train"], seed, parts=1)
    return Splits(graph, *(parts.get(part, _NO_TRIPLES) for part in PARTS))


def _joined(graphs: dict[str, KnowledgeGraph]) -> tuple[KnowledgeGraph, dict[str, np.ndarray]]:
    """One graph with the attributes of ``train``, and each part's triples in its ids."""
    given = graphs["train"]
    named = {name for kg in graphs.values() for name in kg.entities if not is_blank(name)}
    entities = sorted(named.union(given.entities))
    relations = sorted(set().union(*(kg.relations for kg in graphs.values())))
    parts = {}
    for part, kg in graphs.items():
        head, relation, tail = (kg._triples if part == "train" else _named(kg, part)).T
        entity_id, relation_id = _places(kg.entities, entities), _places(kg.relations, relations)
        parts[part] = np.stack([entity_id[head], relation_id[relation], entity_id[tail]], 1)
    attributes = given._attributes.copy()
    attributes[:, 0] = _places(given.entities, entities)[attributes[:, 0]]
    triples = np.concatenate([*parts.values()])
    values: dict[str, Any] = dict(
        properties=given.properties,
        literals=given.literals,
        attributes=attributes,
        weak=given.weak,
    )
    return KnowledgeGraph(entities, relations, triples, prefixes=given.prefixes, **values), parts


def _named(kg: KnowledgeGraph, part: str) -> np.ndarray:
    """The triples without blank nodes, which mean nothing outside their own file."""
    blank = _has_blank(kg, kg._triples)
    if blank.any():
        warnings.warn(
            f"Left out {blank.sum():,} {part} triples with blank nodes, which cannot be matched "
            "across files. Give those nodes IRIs, or pass one file to have it split.",
            stacklevel=2,
        )
    return kg._triples[~blank]


def _has_blank(kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
    return np.array([is_blank(name) for name in kg.entities], bool)[triples[:, ::2]].any(1)


def _places(names: Sequence[str], among: list[str]) -> np.ndarray:
    place = {name: i for i, name in enumerate(among)}
    return np.array([place.get(name, -1) for name in names], np.int64)


class _TooSmall(InputError):
    """There are too few triples to hold some out."""


def _split(kg: KnowledgeGraph, triples: np.ndarray, seed: int, parts: int) -> list[np.ndarray]:
    """``parts`` held-out sets, then the rest. Each relation keeps a triple in the rest, and so
    does each entity, as far as that leaves enough to hold out.

    Blank nodes are named by their place in a file, so their triples stay in the rest, unless they
    are most of the graph. So do axioms and weak facts, and each triple goes where its consequences
    go.
    """
    blank = _has_blank(kg, triples)
    blank &= int((~blank).sum()) >= max(MIN_TRIPLES, int(blank.sum()))
    stays = blank | Schema(kg).is_axiom(triples) | is_weak(kg, triples)
    kept, triples = triples[stays], triples[~stays]
    triples = triples[np.argsort(fingerprints(kg, triples, seed))]
    need = np.zeros(len(triples), int)
    need[_last_places(triples[:, ::2].ravel()) // 2] = 1
    need[_last_places(triples[:, 1])] = 2
    size = min(int(len(triples) * _HELD_OUT_SHARE), _MAX_HELD_OUT)
    if len(triples) < MIN_TRIPLES or np.count_nonzero(need < 2) < parts * size:
        raise _TooSmall(
            f"The graph is too small to split: it has {len(triples):,} triples between entities. "
            f"That takes at least {MIN_TRIPLES}, with relations that recur. Add triples, or use "
            "`graphattn complete`, which needs no training."
        )
    order = np.argsort(need, kind="stable")
    *held, rest = (
        triples[np.sort(rows)] for rows in np.split(order, size * np.arange(1, parts + 1))
    )
    rest, ontology = np.concatenate([rest, kept]), Ontology(kg)
    for part in range(parts if ontology else 0):
        held[part], rest = ontology.separated(held[part], np.concatenate([*held[part + 1 :], rest]))
        for later in range(part + 1, parts):
            is_held = ontology.among(rest, held[later])
            held[later], rest = rest[is_held], rest[~is_held]
    return [*held, rest]


def _last_places(values: np.ndarray) -> np.ndarray:
    return len(values) - 1 - np.unique(values[::-1], return_index=True)[1]
