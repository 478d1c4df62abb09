"""Biases on sequences: tokens become nodes, and the pairs that a mask keeps become edges."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList, Edges
from graphattn.errors import InputError, did_you_mean
from graphattn.nn.core.scores import DIRECT_INPUTS, bias_terms
from graphattn.ops.contract import sum_dtype
from graphattn.sequence.grid import Grid

POSITIONAL = {"edge_distance", "edge_offset"}


def pair_bias(
    biases: BiasList,
    grid: Grid,
    edges: Tensor,
    query: Tensor,
    given: Mapping[str, Any],
    offered: Mapping[str, Any],
) -> Tensor | None:
    """What is added to the score of each edge: ``[E, H]`` or ``[E, 1]``.

    Token inputs are (source, target) pairs of ``[rows, n, ...]``, and ``edge_*`` are matrices.
    """
    rows, queries, keys = grid.shape
    wanted = set(biases.input_names())
    if unused := sorted(given.keys() - wanted - set(DIRECT_INPUTS)):
        hint = did_you_mean(unused[0], {*wanted, *DIRECT_INPUTS})
        raise InputError(f"No bias uses {unused[0]!r}.{hint} Add one that does, or leave it out.")
    own = {name: _as_nodes(value) for name, value in offered.items()}
    if wanted & POSITIONAL:
        source, target = edges
        offset = grid.positions_of(grid.keys).expand(rows, keys).flatten().index_select(0, source)
        origin = grid.positions_of(grid.queries).expand(rows, queries).flatten()
        own["edge_offset"] = offset.sub_(origin.index_select(0, target))
        if "edge_distance" in wanted:
            own["edge_distance"] = offset.abs()
    inputs = {
        name: _at_edges(name, value, grid, edges) if name.startswith("edge_") else _as_nodes(value)
        for name, value in given.items()
    }
    graph = Edges(edges, (rows * keys, rows * queries))
    return bias_terms(biases, graph, query.size(2), inputs, own, True).total(sum_dtype(query.dtype))


def to_matrix(values: Tensor, grid: Grid, edges: Tensor, fill: float) -> Tensor:
    """``[E, H]`` as ``[rows, H, query, key]``, with ``fill`` where there is no edge."""
    keys = grid.keys.size(0)
    place = edges[1].long() * keys + _remainder(edges[0], keys)
    matrix = values.new_full((values.size(1), grid.size), fill).index_copy_(1, place, values.t())
    return matrix.unflatten(1, grid.shape).transpose(0, 1)


def _remainder(nodes: Tensor, length: int) -> Tensor:
    """Each node's place in its sequence. ONNX's exporter takes a free length only in a tensor."""
    return nodes % nodes.new_full((), length)


def _as_nodes(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(None if side is None else side.flatten(0, 1) for side in value)
    return value.flatten(0, 1)


def _at_edges(name: str, matrix: Any, grid: Grid, edges: Tensor) -> Tensor:
    rows, queries, keys = grid.shape
    lengths = (queries, grid.num_keys)
    if isinstance(matrix, Tensor) and matrix.shape == lengths:
        matrix = matrix.unsqueeze(0)
    if not isinstance(matrix, Tensor) or matrix.shape[:3] not in ((1, *lengths), (rows, *lengths)):
        found = f"has shape {list(matrix.shape)}" if isinstance(matrix, Tensor) else "is no tensor"
        raise InputError(
            f"{name} {found}, but it needs an entry for each query and key: {list(lengths)} or "
            f"{[rows, *lengths]}. The latter may have further axes, such as one for the heads."
        )
    source, target = edges.long()
    row = target // queries if matrix.size(0) > 1 else torch.zeros_like(target)
    return matrix[row, _remainder(target, queries), grid.keys[_remainder(source, keys)]]
