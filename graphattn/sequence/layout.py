"""A mask made ready for one shape of batch: as a matrix or as edges, whichever is faster."""

from typing import NamedTuple

import torch
from torch import Tensor

from graphattn.ops.cache import PlanCache
from graphattn.sequence.algebra import Mask
from graphattn.sequence.grid import Grid, in_every_row

# The share of pairs below which the fused operation wins, from benchmarks/sequence.py.
SPARSE_BELOW = 0.3


class Layout(NamedTuple):
    """A batch axis of size 1 serves every sequence."""

    sparse: bool  # Whether the fused operation should run.
    matrix: Tensor | None  # [rows, query, key], where there are no edges
    edges: Tensor | None  # int32 [2, E], ordered by query and then by key
    fully_masked: Tensor | None  # [rows, query, 1]: the queries with no key, if there are any

    @property
    def nbytes(self) -> int:
        return sum(t.nbytes for t in self if isinstance(t, Tensor))


_layouts: PlanCache[Layout] = PlanCache(max_plans=32, max_bytes=2**28)


@torch.compiler.disable
def lay_out(mask: Mask, grid: Grid, path: str, edge_rows: int) -> Layout:
    """The dense path gets edges for ``edge_rows`` sequences, or a matrix if that is 0."""
    mask._fit(grid)
    if grid.growing:  # No later step has the same grid.
        return _build(mask, grid, path, edge_rows)
    key = (mask._name, mask._content, grid.shape, grid.keys.device, path, edge_rows)
    layout = _layouts.get(key)
    if layout is None:
        with torch.inference_mode(False):  # Training may use it next.
            layout = _build(mask, grid, path, edge_rows)
        _layouts.put(key, layout)
    return layout


def every_pair(mask: Mask, grid: Grid, sparse: bool, biased: bool) -> Layout:
    """For ONNX, where no shape may depend on the mask: its matrix, and all pairs as the edges."""
    (row, i, j), (_, queries, keys) = grid.axes(), grid.shape
    matrix, ends = mask._matrix(grid), (row * keys + j, row * queries + i)
    edges = torch.stack([end.expand(grid.shape).flatten() for end in ends])
    return Layout(sparse, matrix, edges if sparse or biased else None, ~matrix.any(2, keepdim=True))


def _build(mask: Mask, batch: Grid, path: str, edge_rows: int) -> Layout:
    grid = batch._replace(rows=mask._rows or 1)
    rows, queries, keys = grid.shape
    # One query's row of the matrix is no larger than its keys, and quicker to make than a search.
    search = None if queries == 1 or path == "dense" else mask._search(grid, mask._reach)
    if search is not None and (path == "sparse" or search.cost < SPARSE_BELOW * grid.size):
        sparse, pairs = True, search.pairs(grid)
        fully_masked = pairs[1].bincount(minlength=rows * queries).view(rows, queries, 1) == 0
    else:
        matrix = mask._matrix(grid)
        fully_masked = ~matrix.any(2, keepdim=True)
        is_thin = search is not None and int(matrix.count_nonzero()) < SPARSE_BELOW * grid.size
        sparse = path == "sparse" or is_thin
        if not sparse and not edge_rows:
            return Layout(False, matrix, None, fully_masked if fully_masked.any() else None)
        row, target, source = matrix.nonzero(as_tuple=True)
        pairs = torch.stack([row * keys + source, row * queries + target])
    edges = pairs.int()
    if mask._rows is None:
        edges = in_every_row(edges, batch if sparse else batch._replace(rows=edge_rows))
    return Layout(sparse, None, edges, fully_masked if fully_masked.any() else None)
