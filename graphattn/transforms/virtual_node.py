"""Graphormer's virtual node (Ying et al. 2021): one more node in each graph, joined to all."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch_geometric.data import Data

VIRTUAL = -2  # The edge_distance of a pair that has the virtual node at an end.
_IGNORED_LABEL = -100  # cross_entropy's ignore_index.


def add_virtual_nodes(data: Data, graph_start: np.ndarray, node_attrs: list[str]) -> Tensor:
    """Give each graph a last node, and return the pairs that join it to all, itself included."""
    sizes = torch.from_numpy(np.diff(graph_start))
    graph = torch.arange(len(sizes)).repeat_interleave(sizes + 1)
    virtual = (sizes + 1).cumsum(0) - 1
    is_virtual = torch.zeros(len(graph), dtype=torch.bool).index_fill_(0, virtual, True)
    real, device = (~is_virtual).nonzero().squeeze(1), data.edge_index.device

    for key in node_attrs:
        data[key] = _with_new_rows(data, key, real, len(graph))
    for key, value in data.items():
        if "index" in key and isinstance(value, Tensor) and len(sizes) > 1:  # As in PyG's batching.
            data[key] = real.to(value)[value]
    if data.batch is not None:
        data.batch = data.batch[torch.from_numpy(graph_start[:-1])][graph]
        if "ptr" in data:
            data.ptr = torch.searchsorted(data.batch, torch.arange(len(data.ptr)).to(data.batch))
    data.num_nodes, data.virtual_node_mask = len(graph), is_virtual.to(device)
    hub = virtual[graph[real]]
    return torch.stack([torch.cat([hub, real, virtual]), torch.cat([real, hub, virtual])])


def _with_new_rows(data: Data, key: str, real: Tensor, count: int) -> Any:
    """The virtual node has no place, id or label, and zeros for the rest."""
    value = data[key]
    if isinstance(value, (list, tuple)):
        known = dict(zip(real.tolist(), value, strict=True))
        return [known.get(node) for node in range(count)]
    rows, fill = torch.as_tensor(value), 0.0
    if key in ("pos", "elevation"):
        rows, fill = rows * 1.0, torch.nan
    elif key == "y" and rows.is_signed():
        fill = torch.nan if rows.is_floating_point() else _IGNORED_LABEL
    elif key == "n_id":
        fill = -1
    grown = rows.new_full((count, *rows.shape[1:]), fill).index_copy(0, real.to(rows.device), rows)
    return grown.numpy() if isinstance(value, np.ndarray) else grown
