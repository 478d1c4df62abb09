"""What an ontology entails between its named classes: which lie above, and which exclude, which."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from torch_geometric.data import Data

from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.kg.schema import Schema
from graphattn.transforms import AddGraphDistance

MAX_PAIRS = 20_000_000  # Of a class and an ancestor. A single chain of 6,000 classes fits.
Side = tuple[int, ...]


class Taxonomy(NamedTuple):
    """Equivalent classes, and those of a cycle, are one node.

    Attributes:
        node: Each class's node. Nodes are numbered in the order of their first classes.
        above: A row for each node, with itself and its ancestors.
        parent: Each node's deepest parent, or -1. It stays the same when leaves are added.
        path: A row for each node, with itself and the ancestors that ``parent`` leads to.
        ends: A row for each node, with the fewest nodes whose paths hold all that is above it.
        sides: A row for each set of nodes that some node is disjoint from.
        rivals: A row for each node, with the sides that it is said to be disjoint from.
    """

    node: np.ndarray
    above: csr_array
    parent: np.ndarray
    path: csr_array
    ends: csr_array
    sides: csr_array
    rivals: csr_array


def taxonomy(kg: KnowledgeGraph, classes: Names) -> Taxonomy:
    """Paths may run through class expressions, which have no name and get no node."""
    schema, size = Schema(kg), len(kg.entities)
    upward = np.concatenate([schema.subclass_pairs, _pairs(_defined(schema))])
    count, part = connected_components(_matrix(upward, size, size), connection="strong")
    numbers: dict[int, int] = {}
    named = part[[kg.entities.index(name) for name in classes]].tolist()
    node = np.array([numbers.setdefault(each, len(numbers)) for each in named])
    num_nodes = len(numbers)
    for each in part[upward].ravel().tolist():
        numbers.setdefault(each, len(numbers))
    number = np.full(count, -1)
    number[list(numbers)] = np.arange(len(numbers))
    number = number[part]
    below = _matrix(number[upward][:, ::-1], len(numbers), len(numbers))

    splits: set[tuple[Side, Side]] = set()
    for group in _disjoint(schema):
        splits.update(_splits([_highest(each, below, num_nodes) for each in number[group]]))
    sides = {side: row for row, side in enumerate(sorted({side for _, side in splits}))}
    members = _pairs((row, each) for side, row in sides.items() for each in side)
    rivals = _pairs((each, sides[other]) for one, other in splits for each in one)
    above = _closure(below, num_nodes)
    parent = _deepest_parents(above)
    steps = np.stack([parent, np.arange(num_nodes)], axis=1)[parent >= 0]
    tree = _matrix(steps, num_nodes, num_nodes)
    return Taxonomy(
        node,
        above,
        parent,
        _closure(tree, num_nodes),
        above > above @ tree.T,
        _matrix(members, len(sides), num_nodes),
        _matrix(rivals, num_nodes, len(sides)),
    )


def _defined(schema: Schema) -> Iterator[tuple[int, int]]:
    """An intersection lies below its parts, and a union above them."""
    for word in ("owl:intersectionOf", "owl:unionOf", "owl:disjointUnionOf"):
        for whole, cell in schema.pairs(word).tolist():
            for part in schema.members(cell) or ():
                yield (whole, part) if word == "owl:intersectionOf" else (part, whole)


def _disjoint(schema: Schema) -> Iterator[list[int]]:
    """Groups of entities, of which any two are disjoint."""
    for word in ("owl:disjointWith", "owl:complementOf"):
        yield from schema.pairs(word).tolist()
    cells = schema.pairs("owl:disjointUnionOf")[:, 1].tolist()
    for axiom in schema.instances("owl:AllDisjointClasses"):
        cells += schema.of(axiom, "owl:members")
    yield from (list(dict.fromkeys(schema.members(cell) or ())) for cell in cells)


def _highest(start: int, below: csr_array, num_nodes: int) -> Side:
    """The node itself if it has a name, and otherwise the nearest named ones below it."""
    found, waiting = {int(start)}, [start]
    while waiting:
        if (each := waiting.pop()) >= num_nodes:
            new = set(below.indices[below.indptr[each] : below.indptr[each + 1]].tolist()) - found
            found |= new
            waiting += new
    return tuple(each for each in found if 0 <= each < num_nodes)


def _splits(group: list[Side]) -> Iterator[tuple[Side, Side]]:
    """Halves that exclude each other. They part every two of ``n`` members in ``n log n`` room."""
    if len(group) > 1:
        halves = group[: len(group) // 2], group[len(group) // 2 :]
        one, other = (tuple(sorted(each for side in half for each in side)) for half in halves)
        if one and other:
            yield from ((one, other), (other, one))
        for half in halves:
            yield from _splits(half)


def _deepest_parents(above: csr_array) -> np.ndarray:
    """The ancestor with the most ancestors of its own, and of several such the first."""
    (lower, upper), depth = above.nonzero(), np.diff(above.indptr)
    deepest = np.lexsort((upper, -depth[upper] * (lower != upper), lower))[above.indptr[:-1]]
    return np.where(depth > 1, upper[deepest], -1)


def _closure(below: csr_array, num_nodes: int) -> csr_array:
    edge_index = torch.from_numpy(np.stack(below.nonzero()).astype(np.int64))
    closing = AddGraphDistance(below.shape[0], max_pairs=MAX_PAIRS)
    try:
        pairs = closing(Data(edge_index=edge_index, num_nodes=below.shape[0])).edge_index.numpy()
    except InputError:
        raise InputError(
            f"The hierarchy has more than {MAX_PAIRS:,} pairs of a class and an ancestor. Use a "
            "part of the ontology, or leave out some of its levels."
        ) from None
    return _matrix(pairs[::-1, pairs.max(axis=0) < num_nodes].T, num_nodes, num_nodes)


def _pairs(pairs: Iterator[tuple[int, int]]) -> np.ndarray:
    return np.array(list(pairs), np.int64).reshape(-1, 2)


def _matrix(pairs: np.ndarray, *shape: int) -> csr_array:
    """True at these ``[n, 2]`` places. Each row's columns are sorted."""
    return csr_array((np.ones(len(pairs), bool), tuple(pairs.T.astype(np.int32))), shape)
