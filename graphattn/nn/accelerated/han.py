"""``HANConv`` on the fused kernel: a GAT for each edge type, then PyG's attention over types."""

from typing import Any

import torch
from torch import Tensor
from torch_geometric.nn import HANConv
from torch_geometric.nn.conv.han_conv import group

from graphattn.nn.accelerated.base import HeteroLayer, typed_edges
from graphattn.nn.accelerated.gat import head_dots
from graphattn.ops import graph_attention
from graphattn.ops.contract import split_heads
from graphattn.ops.eager import eager_on_old_torch


class AcceleratedHANConv(HeteroLayer, HANConv):
    """What ``graphattn.accelerate`` makes of a ``HANConv``."""

    @eager_on_old_torch
    def forward(
        self, x_dict: Any, edge_index_dict: Any, return_semantic_attention_weights: bool = False
    ) -> Any:
        """``HANConv.forward``."""
        if self._defers_to_pyg(x_dict, edge_index_dict):
            return self._in_pyg(x_dict, edge_index_dict, return_semantic_attention_weights)
        nodes = {name: split_heads(self.proj[name](x), self.heads) for name, x in x_dict.items()}
        received: dict[str, list[Tensor]] = {name: [] for name in nodes}
        for kind, graph in edge_index_dict.items():
            index = typed_edges(kind, graph, x_dict)
            received[kind[-1]].append(self._attend(kind, nodes[kind[0]], nodes[kind[-1]], index))
        outs, weights = {}, {}
        for name, parts in received.items():
            outs[name], weights[name] = group(parts, self.q, self.k_lin)
        return (outs, weights) if return_semantic_attention_weights else outs

    def _attend(self, kind: tuple, source: Tensor, target: Tensor, index: Tensor) -> Tensor:
        att_source, att_target = self.lin_src["__".join(kind)], self.lin_dst["__".join(kind)]
        if source is target:
            key, query = head_dots(self.backend, source, att_source, att_target)
        else:
            (key,) = head_dots(self.backend, source, att_source)
            (query,) = head_dots(self.backend, target, att_target)
        out = graph_attention(
            query,
            key,
            source,
            index,
            dropout=self.dropout if self.training else 0,
            backend=self.backend,
            att=att_source.new_ones(self.heads, 1),
            negative_slope=self.negative_slope,
        )
        dtype = torch.promote_types(out.dtype, att_source.dtype)  # As PyG under autocast.
        return out.to(dtype).relu().flatten(1)
