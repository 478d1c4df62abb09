"""GAT's self loops in one pass. In torch, on a small graph, they take as long as the attention."""

import math
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import Value, constant, loop, only_if, where
from graphattn.ops.cpu.tables import element, tiles
from graphattn.ops.eager import EagerFunction


def with_loops(
    edge_index: Tensor, num_nodes: int, edge_attr: Tensor | None, dtype: torch.dtype
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The edges and then a loop for each node, a bias that masks the graph's own loops, and
    ``edge_attr``, where a new loop has the mean of its node's other incoming edges."""
    return _WithLoops.apply(edge_index.contiguous(), num_nodes, edge_attr, dtype)


class _WithLoops(EagerFunction):
    @staticmethod
    def forward(ctx: Any, edge_index: Tensor, nodes: int, edge_attr: Any, dtype: Any) -> tuple:
        edges, features = edge_index.shape[1], None
        t: dict[str, Any] = dict(own=edge_index, num_edges=edges, num_nodes=nodes)
        t["index"] = index = memory.empty(2, edges + nodes, dtype=edge_index.dtype)
        t["bias"] = bias = memory.empty(edges + nodes, 1, dtype=dtype)
        width = 0 if edge_attr is None else edge_attr.shape[1]
        if edge_attr is not None:
            t["edge_attr"] = memory.contiguous(edge_attr, dtype)
            t["features"] = features = memory.empty(edges + nodes, width, dtype=dtype)
            t["degree"] = degree = memory.empty(nodes, 1, dtype=dtype)
            ctx.save_for_backward(index, degree)
        _add_loops((edge_index.dtype, dtype, width), 1, 1, t)
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(bias)
        return index, bias, features

    @staticmethod
    def backward(ctx: Any, _index: Any, _bias: Any, grad: Tensor | None) -> tuple:
        if grad is None:
            return None, None, None, None
        index, degree = ctx.saved_tensors
        source, target = index[:, : index.size(1) - degree.size(0)]
        own, of_loops = grad.split([target.size(0), degree.size(0)])
        grad = own + (of_loops / degree).index_select(0, target)
        return None, None, grad.masked_fill((source == target).unsqueeze(1), 0), None


@kernel
def _add_loops(t: Any) -> None:
    """An edge whose target does not exist enters no mean. The plan will refuse it."""
    total, one, zero = t.num_edges + t.num_nodes, element(0), constant(0, t.bias.dtype)
    for node in loop(0, t.num_nodes):
        e = t.num_edges + node
        t.index[e] = t.index[total + e] = node
        for table, row in (t.bias, e), (t.features, e), (t.degree, node):
            if table:
                table[row].fill(0)
    for e in loop(0, t.num_edges):
        t.index[e], t.index[total + e] = source, target = t.own[e], t.own[t.num_edges + e]
        t.bias[e][one] = where(source.equals(target), -math.inf, zero)
        if t.features:
            for tile in tiles(t.features[e]):
                t.features[e][tile] = where(source.equals(target), 0, t.edge_attr[e][tile])
            for _ in only_if(where(source.equals(target), t.num_nodes, target) < t.num_nodes):
                t.degree[target][one] += 1
                for tile in tiles(t.features[e]):
                    t.features[t.num_edges + target][tile] += t.edge_attr[e][tile]
    for node in loop(0, t.num_nodes) if t.features else ():
        degree: Value = t.degree[node][one]
        t.degree[node][one] = degree = where(degree.equals(0), 1, degree)
        for tile in tiles(mean := t.features[t.num_edges + node]):
            mean[tile] /= degree
