"""``HGTConv`` on the fused kernel: a source row for each (node, edge type), and one softmax."""

from itertools import accumulate
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import HeteroLinear, HGTConv

from graphattn.nn.accelerated.base import HeteroLayer, typed_edges
from graphattn.nn.core.derived import remembered
from graphattn.nn.core.fusion import has_global_hooks, has_hooks
from graphattn.ops import graph_attention
from graphattn.ops.contract import split_heads
from graphattn.ops.eager import eager_on_old_torch, refuse_onnx_tracer


class AcceleratedHGTConv(HeteroLayer, HGTConv):
    """What ``graphattn.accelerate`` makes of an ``HGTConv``."""

    @eager_on_old_torch
    def forward(self, x_dict: Any, edge_index_dict: Any) -> dict[str, Tensor | None]:
        """``HGTConv.forward``."""
        if self._defers_to_pyg(x_dict, edge_index_dict):
            return self._in_pyg(x_dict, edge_index_dict)
        edges = {kind: typed_edges(kind, graph, x_dict) for kind, graph in edge_index_dict.items()}
        keys, queries, values = {}, {}, {}
        for name, joint in self.kqv_lin(x_dict).items():
            by_head = split_heads(joint, 3 * self.heads)
            keys[name], queries[name], values[name] = by_head.split(self.heads, 1)
        query, counts = torch.cat(list(queries.values())), [q.size(0) for q in queries.values()]
        first_target = dict(zip(queries, accumulate([0, *counts]), strict=False))
        key, value, first_source = self._sources(keys, values, edges)

        sources = torch.cat([index[0] + first_source[kind] for kind, index in edges.items()])
        targets = torch.cat([index[1] + first_target[kind[-1]] for kind, index in edges.items()])
        joined = remembered(torch.stack([sources, targets]), next(iter(edges.values())), "joined")
        out = graph_attention(query, key, value, joined, backend=self.backend).flatten(1)

        parts = zip(queries, out.split(counts), strict=True)
        reached = {name: F.gelu(part) for name, part in parts if name in self.dst_node_types}
        mapped = self.out_lin(reached)
        return {name: self._with_skip(name, mapped[name], x_dict[name]) for name in reached}

    def _sources(self, keys: dict, values: dict, edges: dict) -> tuple[Tensor, Tensor, dict]:
        """Keys and values under each edge type's matrices, and the row where each type begins.

        A type's prior multiplies its scores, so it can multiply its keys instead.
        """
        priors = [self.p_rel["__".join(kind)].view(-1, 1, 1) for kind in edges]
        counts = [keys[kind[0]].size(0) for kind in edges]
        places = [self.edge_types_map[kind] for kind in edges]
        # With the types in another order than its metadata's, PyG gives rows other matrices.
        if places != sorted(places) or not self._has_plain_matrices():
            refuse_onnx_tracer("PyG's own code for HGTConv")
            key, value, first = self._construct_src_node_feat(keys, values, edges)
            scaled = (k * p[:, 0] for k, p in zip(key.split(counts), priors, strict=True))
            return torch.cat(list(scaled)).to(value.dtype), value, first

        def transformed(rows: dict, linear: Any, factors: list) -> Tensor:
            matrices = linear.weight.view(self.heads, -1, *linear.weight.shape[1:]).unbind(1)
            products = (
                rows[kind[0]].transpose(0, 1) @ (matrices[place] * factor)
                for kind, place, factor in zip(edges, places, factors, strict=True)
            )
            return torch.cat([product.transpose(0, 1) for product in products])

        key = transformed(keys, self.k_rel, priors)
        value = transformed(values, self.v_rel, [1] * len(edges))
        return key, value, dict(zip(edges, accumulate([0, *counts]), strict=False))

    def _has_plain_matrices(self) -> bool:
        return (
            type(self)._construct_src_node_feat is HGTConv._construct_src_node_feat
            and not has_global_hooks()
            and all(
                type(linear) is HeteroLinear and linear.bias is None and not has_hooks(linear)
                for linear in (self.k_rel, self.v_rel)
            )
        )

    def _with_skip(self, name: str, out: Tensor, x: Tensor) -> Tensor:
        if out.size(1) != x.size(1):
            return out
        gate = self.skip[name].sigmoid()
        return torch.addcmul((1 - gate) * x, gate, out)
