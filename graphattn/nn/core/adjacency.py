"""Every way that PyG writes a graph, read as one list of edges."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor

from graphattn.bias.inputs import Edges
from graphattn.errors import InputError
from graphattn.nn.core.derived import remembered
from graphattn.ops.arguments import plain_edge_index


def read_edges(graph: Any, flow: str, sizes: tuple[int, int]) -> Edges:
    """The edges of an ``edge_index``, ``EdgeIndex`` or sparse ``adj_t``, in stored order."""
    if not is_sparse(graph):
        index = plain_edge_index(graph)
        if flow != "source_to_target":
            index = remembered(index.flip(0), index, "reversed")
        return Edges(index, sizes)
    if flow != "source_to_target":
        raise InputError(
            f"A sparse adj_t cannot be used with {flow=}. Pass its transpose, with the default "
            "flow."
        )
    shape = tuple(graph.sparse_sizes() if isinstance(graph, SparseTensor) else graph.shape[:2])
    if shape != (sizes[1], sizes[0]):
        raise InputError(
            f"adj_t has shape {list(shape)}, but there are {sizes[1]} target and {sizes[0]} source "
            "nodes. Its rows are the targets: pass the transpose of the adjacency matrix."
        )
    return Edges(sparse_edges(graph), sizes)


def sparse_edges(adj_t: Any) -> Tensor:
    """The sources and targets of a sparse matrix whose rows are the targets, in stored order."""
    target, source, stored = _stored_entries(adj_t)
    return remembered(torch.stack([source, target]), stored, "entries")


def stored_features(graph: Any) -> Tensor | None:
    """The vector in each entry of a sparse ``adj_t``, which PyG takes for ``edge_attr``."""
    if not is_sparse(graph):
        return None
    if isinstance(graph, SparseTensor):
        values = graph.storage.value()
        return None if values is None or values.dim() == 1 else values
    if graph.dim() == 2:
        return None
    if graph.layout == torch.sparse_coo and not graph.is_coalesced():
        raise InputError("adj_t holds edge features but is not coalesced. Pass adj_t.coalesce().")
    return graph.values()


def oriented(edge_index: Tensor, flow: str) -> Tensor:
    """Swap the rows where ``flow`` says that messages run against them."""
    return edge_index if flow == "source_to_target" else edge_index.flip(0)


def with_weights(graph: Any, weights: Tensor) -> Any:
    """The graph and its attention weights, as ``TransformerConv`` returns them."""
    if isinstance(graph, SparseTensor):
        return graph.set_value(weights, layout="coo")
    return graph, weights


def is_sparse(graph: Any) -> bool:
    """Whether ``graph`` is an ``adj_t``, of torch or of torch-sparse."""
    if isinstance(graph, Tensor):
        return graph.layout != torch.strided
    return isinstance(graph, SparseTensor)


def _stored_entries(matrix: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The row and the column of each stored entry, and whichever of them the matrix holds."""
    if isinstance(matrix, SparseTensor):
        row, column, _ = matrix.coo()
    elif matrix.layout == torch.sparse_coo and matrix.sparse_dim() == 2:
        row, column = matrix._indices()
    elif matrix.layout == torch.sparse_csr:
        column = matrix.col_indices()
        row = _expanded(matrix.crow_indices(), column.size(0))
    elif matrix.layout == torch.sparse_csc:
        row = matrix.row_indices()
        return row, _expanded(matrix.ccol_indices(), row.size(0)), row
    else:
        raise InputError(f"adj_t must be a COO, CSR or CSC matrix, but it is {matrix.layout}.")
    return row, column, column


def _expanded(pointers: Tensor, size: int) -> Tensor:
    return torch.repeat_interleave(pointers.diff(), output_size=size)
