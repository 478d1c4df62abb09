"""Every way that PyG writes a graph, read as one list of edges."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor

from graphattn.bias.inputs import Edges
from graphattn.errors import InputError
from graphattn.ops.arguments import plain_edge_index


def read_edges(graph: Any, flow: str, sizes: tuple[int, int]) -> Edges:
    """The edges of an ``edge_index``, ``EdgeIndex`` or sparse ``adj_t``, in stored order."""
    if not _is_sparse(graph):
        return Edges(oriented(plain_edge_index(graph), flow), sizes)
    if flow != "source_to_target":
        raise InputError(
            f"A sparse adj_t cannot be used with {flow=}. Pass its transpose, with the default flow."
        )
    shape = tuple(graph.sparse_sizes() if isinstance(graph, SparseTensor) else graph.shape[:2])
    if shape != (sizes[1], sizes[0]):
        raise InputError(
            f"adj_t has shape {list(shape)}, but there are {sizes[1]} target and {sizes[0]} source "
            "nodes. Its rows are the targets: pass the transpose of the adjacency matrix."
        )
    target, source = _stored_entries(graph)
    return Edges(torch.stack([source, target]), sizes)


def oriented(edge_index: Tensor, flow: str) -> Tensor:
    """Swap the rows where ``flow`` says that messages run against them."""
    return edge_index if flow == "source_to_target" else edge_index.flip(0)


def with_weights(graph: Any, weights: Tensor) -> Any:
    """The graph and its attention weights, as ``TransformerConv`` returns them."""
    if isinstance(graph, SparseTensor):
        return graph.set_value(weights, layout="coo")
    return graph, weights


def _is_sparse(graph: Any) -> bool:
    return (
        graph.layout != torch.strided
        if isinstance(graph, Tensor)
        else isinstance(graph, SparseTensor)
    )


def _stored_entries(matrix: Any) -> tuple[Tensor, Tensor]:
    """The row and the column of each stored entry."""
    if isinstance(matrix, SparseTensor):
        return matrix.coo()[:2]
    if matrix.layout == torch.sparse_coo and matrix.sparse_dim() == 2:
        return matrix._indices().unbind()
    if matrix.layout == torch.sparse_csr:
        return _expanded(matrix.crow_indices()), matrix.col_indices()
    if matrix.layout == torch.sparse_csc:
        return matrix.row_indices(), _expanded(matrix.ccol_indices())
    raise InputError(f"adj_t must be a COO, CSR or CSC matrix, but it is {matrix.layout}.")


def _expanded(pointers: Tensor) -> Tensor:
    return torch.repeat_interleave(pointers.diff())
