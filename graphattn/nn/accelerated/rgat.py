"""``RGATConv`` on the fused kernel.

PyG copies a relation's matrix for each edge. Here it is applied once for each (node, relation)
pair, and the scores, which are a few numbers an edge, enter the kernel as a bias.
"""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor
from torch_geometric.nn import RGATConv

from graphattn.bias.inputs import Edges
from graphattn.errors import InputError
from graphattn.nn.accelerated.base import AcceleratedLayer
from graphattn.nn.core.adjacency import is_sparse, read_edges
from graphattn.nn.core.derived import remembered
from graphattn.nn.core.features import check_fit, edge_features
from graphattn.nn.core.operation import dropped
from graphattn.nn.core.relations import find_pairs
from graphattn.nn.core.scores import Terms, bias_terms
from graphattn.ops import graph_attention
from graphattn.ops.arguments import checked_types
from graphattn.ops.attention import weighted_sum
from graphattn.ops.contract import repeat_heads, split_heads, sum_dtype
from graphattn.ops.eager import eager_on_old_torch
from graphattn.ops.gather import gather
from graphattn.ops.reference import sum_by_target
from graphattn.ops.values import checked_edges, checked_range

_MODS = ("additive", "scaled", "f-additive", "f-scaled")


class _Operation(NamedTuple):
    """Attention with given scores. ``score_breakdown`` reads it as it does an ``Operation``."""

    scores: Tensor  # [E, heads * dim]
    value: Tensor  # [pairs, heads, C]
    edges: Edges  # As the caller gave them.
    from_pairs: Tensor  # [2, E]: from rows of value to nodes
    groups: Edges | None  # To the groups that share a softmax, where those are not the nodes.
    terms: Terms
    added_loops: int = 0

    def content(self, chosen: Tensor) -> Tensor:
        return self.scores[chosen]

    def run(self, backend: str, wants_weights: bool, p: float = 0.0) -> tuple[Tensor, Any]:
        """The summed messages of each group and, if wanted, the weights."""
        index, (_, size) = self.groups or (self.from_pairs, self.edges.sizes)
        terms = self.terms._replace(values=[self.scores, *self.terms.values])
        value = self.value.detach()[:, :, :1] if wants_weights else self.value
        result = graph_attention(
            None,
            None,
            value,
            index,
            terms.total(sum_dtype(value.dtype)),
            dropout=p,
            return_weights=wants_weights,
            backend=backend,
            num_targets=size,
        )
        return result if wants_weights else (result, None)

    def summed(self, weights: Tensor, backend: str) -> Tensor:
        return weighted_sum(weights, self.value, self.from_pairs, self.edges.sizes[1], backend)


class AcceleratedRGATConv(AcceleratedLayer, RGATConv):
    """What ``graphattn.accelerate`` makes of an ``RGATConv``."""

    @eager_on_old_torch
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_type: Tensor | None = None,
        edge_attr: Tensor | None = None,
        size: tuple[int, int] | None = None,
        return_attention_weights: bool | None = None,
        **inputs: Any,
    ) -> Any:
        """``RGATConv.forward``, which also takes the inputs of the biases."""
        given = x, edge_index, edge_type, edge_attr, size, return_attention_weights
        cost = self.in_channels * self.heads * self.out_channels + 64
        if (result := self._if_small(cost, inputs, *given)) is not None:
            return result
        need = self._need_for_messages()
        if self._defers_to_pyg(need, x, edge_index, edge_attr, inputs):
            return self._in_pyg(*given)
        if reason := need or self._oddity(x, edge_index, edge_attr):
            raise InputError(
                f"Only PyG's code can run this call of an RGATConv, because {reason}, and that "
                "takes no biases, edge_bias or edge_keep. Leave those out."
            )
        op = self._prepare(x, edge_index, edge_attr, edge_type=edge_type, size=size, **inputs)
        wants_weights = isinstance(return_attention_weights, bool)  # In PyG, False asks too.
        p = self.dropout if self.training and self.mod not in _MODS else 0
        dtype = torch.promote_types(op.value.dtype, self.q.dtype)
        if not wants_weights and op.groups is None and self.mod not in _MODS:
            out, weights = op.run(self.backend, False, p)
        else:
            weights = op.run(self.backend, True)[1].to(dtype)
            out = self._modified_sum(op, dropped(weights, p))
        out = out.to(dtype)
        out = self.update(out if self.dim == 1 else out.view(-1, self.heads, self.dim, out.size(2)))
        return (out, (edge_index, weights)) if wants_weights else out

    def _prepare(self, x: Any, edge_index: Any, edge_attr: Any = None, **inputs: Any) -> Any:
        edge_type, size, nodes = inputs.pop("edge_type", None), inputs.pop("size", None), x.size(0)
        if size is not None and any(side not in (None, nodes) for side in size):
            raise InputError(f"size is {tuple(size)}, but x has {nodes} nodes. Leave size out.")
        check_fit("x", x, self.q.new_empty(0, self.in_channels), "in_channels")
        edges = read_edges(edge_index, self.flow, (nodes, nodes))
        offered = {"edge_type": edge_type, "edge_attr": edge_attr}
        offered |= {"x": x, **self._handed_over(edge_index, edges, {**inputs, **offered})}
        terms = bias_terms(self.biases, edges, self.heads, inputs, offered, self.strict)
        per_score = [t if t.size(1) == 1 else repeat_heads(t, self.q.size(1)) for t in terms.values]
        keep = terms.keep

        relation = checked_types(edge_type, edges.index, self.num_relations, keep)
        relation = relation if keep is None else relation.where(keep, 0)
        complaint = (
            "but RGATConv needs a relation for every edge. Give those edges one of their own."
        )
        relation = checked_range(relation, 0, self.num_relations, "edge_type", complaint)
        source, target = checked_edges(edges.index, nodes, nodes).long()
        sending = find_pairs(source, relation, nodes, self.num_relations)
        receiving = find_pairs(target, relation, nodes, self.num_relations)

        matrices = self._matrices()
        blocks = matrices.size(1)
        value = sending.transform(split_heads(x, blocks), matrices).flatten(1)
        to_query = (matrices @ self.q.unflatten(0, (blocks, -1))).flatten(1, 2).unsqueeze(1)
        query = receiving.transform(x.unsqueeze(1), to_query).squeeze(1)
        factors = [gather(query, receiving.row), gather(value @ self.k, sending.row)]
        if edge_attr is not None and self.lin_edge is not None:
            features = edge_features(edge_attr, edges, self.lin_edge)
            features = features if keep is None else features.where(keep.unsqueeze(1), 0)
            identity = torch.eye(features.size(1), dtype=features.dtype, device=features.device)
            factors.append(features @ (self.lin_edge(identity) @ self.e))

        def routed(ends: Tensor, name: str) -> Tensor:
            return remembered(torch.stack([sending.row, ends]), edges.index, name)

        groups = None
        if self.attention_mechanism == "within-relation":
            groups = Edges(routed(receiving.row, "to pairs"), (value.size(0), query.size(0)))
        return _Operation(
            self._scores(factors, keep),
            split_heads(value, self.heads),
            edges,
            routed(target, "by relation"),
            groups,
            terms._replace(values=per_score),
        )

    def _matrices(self) -> Tensor:
        """``[R, blocks, in / blocks, heads * C / blocks]``"""
        if self.num_bases is not None:
            return torch.einsum("rb,bcd->rcd", self.att, self.basis).unsqueeze(1)
        return self.weight.unsqueeze(1) if self.num_blocks is None else self.weight

    def _scores(self, parts: list[Tensor], keep: Tensor | None) -> Tensor:
        if keep is not None:
            parts = [part.where(keep.unsqueeze(1), 0) for part in parts]
        score, *others = (part.to(sum_dtype(part.dtype)) for part in parts)
        if self.attention_mode == "additive-self-attention":
            return F.leaky_relu(sum(others, score), self.negative_slope)
        for part in others:
            score = score * part
        return score

    def _modified_sum(self, op: _Operation, weights: Tensor) -> Tensor:
        """The sum of the messages, which ``mod`` makes depend on their number."""
        if self.mod == "f-additive":
            weights = weights + (weights > 0)
        out = op.summed(weights, self.backend)
        if self.mod not in ("additive", "scaled", "f-scaled"):
            return out
        keep = op.terms.keep
        counted = weights.new_ones(weights.size(0)) if keep is None else keep.to(weights.dtype)
        if self.mod == "additive":
            return out + self.w * op.summed(counted.unsqueeze(1).expand_as(weights), self.backend)
        degree = sum_by_target(counted, op.from_pairs[1], out.size(0)).unsqueeze(1)
        if self.mod == "scaled":
            degree = self.activation(degree @ self.l1 + self.b1) @ self.l2 + self.b2
        return out * degree.unsqueeze(1)

    def _oddity(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        if not isinstance(x, Tensor) or not x.is_floating_point() or x.layout != torch.strided:
            return "x is not one dense matrix of floats"
        if is_sparse(edge_index):
            return "the graph is a sparse adj_t"
        if edge_attr is not None and self.lin_edge is None and not self.biases:
            return "edge_attr is given without edge_dim"
        return super()._oddity(x, edge_index, edge_attr)
