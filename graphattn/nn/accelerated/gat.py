"""``GATConv`` on the fused kernel: an additive score with one channel."""

from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import GATConv

from graphattn.nn.accelerated.additive import AdditiveLayer
from graphattn.nn.core.fusion import bare_weight
from graphattn.ops import dispatch
from graphattn.ops.eager import eager_on_old_torch, is_eager, is_plain_cpu

_FEW = 2**14  # Numbers below which two operations of torch are quicker than starting a kernel.


class AcceleratedGATConv(AdditiveLayer, GATConv):
    """What ``graphattn.accelerate`` makes of a ``GATConv``."""

    @eager_on_old_torch
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
        return_attention_weights: bool | None = None,
        **inputs: Any,
    ) -> Any:
        """``GATConv.forward``, which also takes the inputs of the biases."""
        given = x, edge_index, edge_attr, size, return_attention_weights
        return self._despite_autocast(self._forward, given, size, inputs, rounds=False)

    def _node_maps(self) -> tuple[Any, Any]:
        lin = self._modules.get("lin")
        return (self.lin_src, self.lin_dst) if lin is None else (lin, lin)

    def _score_nodes(self, source: Tensor, target: Tensor | None, num_targets: int) -> tuple:
        att_source, att_target, dots = self.att_src, self.att_dst, partial(head_dots, self.backend)
        if target is source:
            key, query = dots(source, att_source, att_target)
        elif target is None:
            (key,), query = dots(source, att_source), source.new_zeros(num_targets, self.heads, 1)
        else:
            (key,), (query,) = dots(source, att_source), dots(target, att_target)
        return query, key, att_source.new_ones(self.heads, 1)

    def _map_edges(self, edge_attr: Tensor) -> Tensor:
        weight, att = bare_weight(self._modules["lin_edge"]), self.att_edge
        if weight is None:
            return head_dots(self.backend, super()._map_edges(edge_attr), att)[0]
        # The map has a wide step on its way to one channel, and its matrix has none.
        matrix = (att.permute(1, 2, 0) * torch.unflatten(weight, 0, att.shape[1:])).sum(1)
        return F.linear(edge_attr, matrix).unsqueeze(2)


def head_dots(backend: str, nodes: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """``<nodes[n, h], vector[h]>`` as ``[N, H, 1]``, for each ``[1, H, C]`` vector.

    Few nodes are multiplied and summed, and more go to the CPU's kernel. Elsewhere one product with
    a block-diagonal matrix does it, which makes no temporary as large as ``nodes``.
    """
    if is_eager(nodes) and nodes.numel() < _FEW:
        return tuple([(nodes * vector).sum(-1, keepdim=True) for vector in vectors])
    if is_plain_cpu(nodes, *vectors) and (kernels := dispatch.cpu_kernels(backend)):
        return kernels.head_dots(nodes, *vectors)
    heads = nodes.size(1)
    diagonal = torch.eye(heads, dtype=vectors[0].dtype, device=nodes.device).unsqueeze(2)
    matrix = torch.cat([diagonal * vector for vector in vectors]).flatten(1)
    return F.linear(nodes.flatten(1), matrix).unsqueeze(2).split(heads, dim=1)
