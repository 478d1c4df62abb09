"""A knowledge graph with its triples split for link prediction."""

import os
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xxhash

from graphattn.datasets.location import PathLike, bundled
from graphattn.datasets.split_files import PARTS, file_for, required_file, split_files
from graphattn.errors import InputError, check_count, did_you_mean
from graphattn.kg import KnowledgeGraph
from graphattn.kg.iris import is_blank
from graphattn.kg.read.look_alikes import warn_of_look_alikes

BUNDLED = ("kinship", "nations", "umls")
MIN_TRIPLES = 20
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 10_000  # For validation, and as many again for the test.
_NO_TRIPLES = np.empty((0, 3), np.int64)

Loader = Callable[[Path], KnowledgeGraph]


@dataclass(frozen=True)
class Splits:
    """``graph`` has all that was read. The parts are ``[n, 3]`` arrays of its ids."""

    graph: KnowledgeGraph
    train: np.ndarray
    valid: np.ndarray
    test: np.ndarray


Data = PathLike | KnowledgeGraph | Splits


def link_splits(
    data: Data, *, seed: int = 0, test: bool = True, load: Loader = KnowledgeGraph.load
) -> Splits:
    """Train, validation and test triples from a graph, a file, a folder or a bundled set's name.

    >>> len(link_splits("nations").valid)
    199

    A single graph is split 8:1:1 by ``seed`` and its names, whatever the order of its rows. A
    folder has files called ``train``, ``valid`` and ``test``. Without a ``valid``, a part of
    ``train`` stands in for it. With ``test=False`` the test file is not opened.
    """
    seed = check_count("seed", seed, least=0)
    if isinstance(data, Splits):
        return data
    if not isinstance(data, KnowledgeGraph):
        path = _located(data)
        if path.is_dir():
            return _from_folder(path, seed, test, load)
        data = load(path)
        _point_to_folder(path)
    held_test, held_valid, rest = _split(data, data._triples, seed, parts=2)
    return Splits(data, rest, held_valid, held_test)


def given_graph(data: Data, *, load: Loader = KnowledgeGraph.load) -> KnowledgeGraph:
    """The graph that is there to reason over: all of a file, or a folder's ``train``."""
    if isinstance(data, Splits):
        return with_triples(data.graph, data.train)
    if isinstance(data, KnowledgeGraph):
        return data
    path = _located(data)
    return load(required_file(path, "train") if path.is_dir() else path)


def with_triples(kg: KnowledgeGraph, triples: np.ndarray) -> KnowledgeGraph:
    """The same names, ids and attributes, with other triples."""
    return _rebuilt(kg, kg.entities, kg.relations, triples, kg._attributes)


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


def _located(data: PathLike) -> Path:
    if not isinstance(data, str | os.PathLike):
        raise InputError(
            f"Expected a KnowledgeGraph, a path or a bundled set's name, but got a "
            f"{type(data).__name__}. Use KnowledgeGraph.from_triples or another from_* method."
        )
    name = os.fspath(data)
    path = Path(name)
    is_data = split_files(path)["train"] if path.is_dir() else path.exists()
    if name.casefold() in BUNDLED and not is_data:  # A model's folder may be named after its set.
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


def _from_folder(folder: Path, seed: int, test: bool, load: Loader) -> Splits:
    paths = {"train": required_file(folder, "train"), "valid": file_for(folder, "valid")}
    if test:
        paths["test"] = required_file(folder, "test")
    graphs = {part: load(path) for part, path in paths.items() if path}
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
    return _rebuilt(given, entities, relations, triples, attributes), parts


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


def _rebuilt(
    kg: KnowledgeGraph,
    entities: Sequence[str],
    relations: Sequence[str],
    triples: np.ndarray,
    attributes: np.ndarray,
) -> KnowledgeGraph:
    return KnowledgeGraph(
        entities,
        relations,
        triples,
        properties=kg.properties,
        literals=kg.literals,
        attributes=attributes,
        prefixes=kg.prefixes,
    )


def _split(kg: KnowledgeGraph, triples: np.ndarray, seed: int, parts: int) -> list[np.ndarray]:
    """``parts`` held-out sets, then the rest. Each relation keeps a triple in the rest, and so
    does each entity, as far as that leaves enough to hold out.

    Blank nodes are named by their place in a file, so their triples stay in the rest, unless they
    are most of the graph.
    """
    blank = _has_blank(kg, triples)
    blank &= int((~blank).sum()) >= max(MIN_TRIPLES, int(blank.sum()))
    kept, triples = triples[blank], triples[~blank]
    triples = triples[np.argsort(fingerprints(kg, triples, seed))]
    need = np.zeros(len(triples), int)
    need[_last_places(triples[:, ::2].ravel()) // 2] = 1
    need[_last_places(triples[:, 1])] = 2
    size = min(int(len(triples) * _HELD_OUT_SHARE), _MAX_HELD_OUT)
    if len(triples) < MIN_TRIPLES or np.count_nonzero(need < 2) < parts * size:
        raise InputError(
            f"The graph is too small to split: it has {len(triples):,} triples between entities. "
            f"That takes at least {MIN_TRIPLES}, with relations that recur. Add triples, or write "
            "rules and use `graphattn infer`."
        )
    order = np.argsort(need, kind="stable")
    *held, rest = (
        triples[np.sort(rows)] for rows in np.split(order, size * np.arange(1, parts + 1))
    )
    return [*held, np.concatenate([rest, kept])]


def _last_places(values: np.ndarray) -> np.ndarray:
    return len(values) - 1 - np.unique(values[::-1], return_index=True)[1]
