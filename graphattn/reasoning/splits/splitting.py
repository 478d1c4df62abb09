"""A knowledge graph with its triples split for link prediction."""

import numpy as np

from graphattn.datasets.graphs import (
    NO_TRIPLES,
    Data,
    Loader,
    Splits,
    given_graph,
    has_blank,
    read_splits,
)
from graphattn.errors import InputError, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg import rows as id_rows
from graphattn.kg.schema import Schema
from graphattn.reasoning.splits.closure import Closure
from graphattn.reasoning.splits.fingerprints import fingerprints

MIN_TRIPLES = 20
_HELD_OUT_SHARE, _MAX_HELD_OUT = 0.1, 10_000  # For validation, and as many again for the test.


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
    read = read_splits(data, test=test, load=load)
    if isinstance(read, KnowledgeGraph):
        held_test, held_valid, rest = _split(read, read.triple_array, seed, parts=2)
        return Splits(read, rest, held_valid, held_test)
    if test or len(read.valid):
        return read
    held_valid, rest = _split(read.graph, read.train, seed, parts=1)
    return Splits(read.graph, rest, held_valid, read.test)


def training_part(data: Data, *, load: Loader = KnowledgeGraph.load) -> Splits:
    """``link_splits`` with ``test`` unopened. A graph that is too small to split is all train."""
    try:
        return link_splits(data, test=False, load=load)
    except _TooSmall:
        kg = given_graph(data, load=load)
        return Splits(kg, kg.triple_array, NO_TRIPLES, NO_TRIPLES)


class _TooSmall(InputError):
    """There are too few triples to hold some out."""


def _split(kg: KnowledgeGraph, triples: np.ndarray, seed: int, parts: int) -> list[np.ndarray]:
    """``parts`` held-out sets, then the rest. Each relation keeps a triple in the rest, and so
    does each entity, as far as that leaves enough to hold out.

    Blank nodes are named by their place in a file, so their triples stay in the rest, unless they
    are most of the graph. So do axioms and weak facts, and each triple goes where its consequences
    go.
    """
    blank = has_blank(kg, triples)
    blank &= int((~blank).sum()) >= max(MIN_TRIPLES, int(blank.sum()))
    is_weak = kg.triple_truth_array[id_rows.find(triples, kg.triple_array)] < 1
    stays = blank | Schema(kg).is_axiom(triples) | is_weak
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
    rest, closure = np.concatenate([rest, kept]), Closure(kg)
    for part in range(parts if closure else 0):
        held[part], rest = closure.separated(held[part], np.concatenate([*held[part + 1 :], rest]))
        for later in range(part + 1, parts):
            is_held = closure.among(rest, held[later])
            held[later], rest = rest[is_held], rest[~is_held]
    return [*held, rest]


def _last_places(values: np.ndarray) -> np.ndarray:
    return len(values) - 1 - np.unique(values[::-1], return_index=True)[1]
