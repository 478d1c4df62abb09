"""One call of a layer, brought to the point where only the attention is left to do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.bias.inputs import Edges
from graphattn.nn.core.derived import remembered
from graphattn.nn.core.relations import Relations
from graphattn.nn.core.scores import Terms
from graphattn.ops import dispatch, dropout, graph_attention
from graphattn.ops.contract import repeat_heads, sum_dtype
from graphattn.ops.eager import is_plain_cpu
from graphattn.ops.reference import blank, is_finite, is_masked
from graphattn.ops.values import checked_edges
from graphattn.ops.weighted_sum import weighted_sum

CARRYING_OVERHEAD = 400_000  # Nanoseconds that the kernel's edge features add to any step.


def blank_features(edge_attr: Tensor, masked: Tensor | None) -> Tensor:
    """``edge_attr``, with no NaN at the edges that are masked in every head."""
    if masked is None or is_finite(edge_attr):
        return edge_attr
    return edge_attr.masked_fill(masked.all(1, keepdim=True), 0)


def dropped(weights: Tensor, p: float) -> Tensor:
    """The weights after the dropout that ``graph_attention`` would apply."""
    if p == 0:
        return weights
    seed = dropout.draw_seed(weights.device)
    return weights * dropout.factors(seed, weights.size(0), weights.size(1), p, weights.dtype)


def _narrowed(edge_attr: Any, matrix: Any, bias: Tensor | None) -> tuple[Tensor, Tensor]:
    """Features and their ``[H, 1, D]`` map with the same product, and at most ``2 H`` columns."""
    heads, _, features = matrix.shape
    if features <= 2 * heads:
        return edge_attr, matrix
    scores = F.linear(blank_features(edge_attr, is_masked(bias)), matrix.squeeze(1))
    return scores, torch.eye(heads, dtype=scores.dtype, device=scores.device).unsqueeze(1)


class Operation(NamedTuple):
    """The arguments of ``graphattn.ops.graph_attention``, and the layer's skip connection.

    With ``att`` the score is additive, and edge features join the keys alone. Without it, the
    score is a dot product, and they join the values too.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    edges: Edges
    terms: Terms
    skip: Tensor | None
    edge_attr: Tensor | None
    lin_edge: Callable[[Tensor], Tensor]  # From [rows, D] to [rows, key heads * channels].
    scale: float = 1.0
    att: Tensor | None = None
    negative_slope: float = 0.2
    added_loops: int = 0  # The last edges, which the caller did not give.
    relations: Relations | None = None
    samples: int = 1  # Each has its run of the heads, and a row of skip for each node.

    @property
    def bias(self) -> Tensor | None:
        return self.terms.total(sum_dtype(self.value.dtype))

    @property
    def checked_index(self) -> Tensor:
        """The edges, safe to index with."""
        return checked_edges(self.edges.index, *self.edges.sizes).long()

    def without_relations(self) -> "Operation":
        """The same operation, from sources that the relations have already transformed."""
        if self.relations is None:
            return self
        source, target = self.checked_index
        row, key, value = self.relations.applied(source, self.key, self.value)
        index = remembered(torch.stack([row, target]), self.edges.index, "by relation")
        edges = Edges(index, (key.size(0), self.edges.sizes[1]))
        return self._replace(key=key, value=value, edges=edges, relations=None)

    def without_features(self) -> "Operation":
        """The same operation, with a source for each edge that holds the edge's key and value."""
        op = self.without_relations()
        assert op.edge_attr is not None
        source, target = op.checked_index
        key, value = op.key.index_select(0, source), op.value.index_select(0, source)
        term = op.lin_edge(blank_features(op.edge_attr, is_masked(op.bias))).view_as(key)
        own = torch.arange(source.size(0), device=source.device)
        return op._replace(
            key=key.add_(term),
            value=value.add_(term) if op.att is None else value,
            edges=Edges(torch.stack([own, target]), (own.size(0), op.edges.sizes[1])),
            edge_attr=None,
        )

    def only(self, edges: Tensor) -> "Operation":
        """The operation, which has no relations, on the edges where the mask ``edges`` is true."""
        return self._replace(
            edges=Edges(self.edges.index[:, edges], self.edges.sizes),
            terms=Terms(self.terms.names, [term[edges] for term in self.terms.values], None),
            edge_attr=None if self.edge_attr is None else self.edge_attr[edges],
        )

    def run(self, backend: str, wants_weights: bool, p: float = 0.0) -> tuple[Tensor, Any]:
        """The summed messages and, if wanted, the weights before a dropout of ``p``."""
        if self.relations is not None and not self.relations.is_diagonal:
            return self.without_relations().run(backend, wants_weights, p)
        edge_attr = self.edge_attr
        may_choose = (
            edge_attr is not None
            and backend in ("auto", "cpu")
            and is_plain_cpu(edge_attr, self.key)
        )
        if may_choose and self._is_quicker_per_edge():
            return self.without_features().run(backend, wants_weights, p)
        edge_type, relation_key, relation_value = self.relations or (None, None, None)
        matrix = None if edge_attr is None else self._edge_matrix(edge_attr)
        if may_choose and self.att is not None and self.key.size(2) == 1:
            edge_attr, matrix = _narrowed(edge_attr, matrix, self.bias)
        result = graph_attention(
            self.query,
            self.key,
            self.value,
            self.edges.index,
            self.bias,
            scale=self.scale,
            dropout=p,
            return_weights=wants_weights,
            backend=backend,
            edge_attr=edge_attr,
            edge_key=matrix,
            edge_value=matrix if self.att is None else None,
            att=self.att,
            negative_slope=self.negative_slope,
            edge_type=edge_type,
            relation_key=relation_key,
            relation_value=relation_value,
        )
        return result if wants_weights else (result, None)

    def weights(self, backend: str) -> Tensor:
        """The weights alone. As in PyG, the output is then made from them, by ``summed``, so that
        they get its gradient."""
        return self._replace(value=self.value.detach()).run(backend, wants_weights=True)[1]

    def summed(self, weights: Tensor, backend: str) -> Tensor:
        """The sum of the messages under these weights, for an operation without relations."""
        index, targets = self.edges.index, self.edges.sizes[1]
        fused = dispatch.has_cpu_kernels(backend, weights)
        out = weighted_sum(weights, self.value, index, targets, fused)
        if self.edge_attr is None or self.att is not None:
            return out
        own = torch.arange(index.size(1), dtype=index.dtype, device=index.device)
        features = self.edge_attr.unsqueeze(1)
        features = weighted_sum(weights, features, torch.stack([own, index[1]]), targets, fused)
        matrix = repeat_heads(self._edge_matrix(self.edge_attr), weights.size(1), 0)
        return out + torch.einsum("nhd,hcd->nhc", features, matrix)

    def content(self, chosen: Tensor | slice = slice(None), masked: Tensor | None = None) -> Tensor:
        """The scores of the chosen edges before any bias, ``[chosen, H]``, in plain torch.

        They are 0 where ``masked``.
        """
        if self.relations is not None:
            return self.without_relations().content(chosen, masked)
        source, target = self.checked_index[:, chosen]
        query_i, key_j = self.query[target].to(sum_dtype(self.query.dtype)), self.key[source]
        if self.edge_attr is not None:
            features = blank_features(self.edge_attr[chosen], masked)
            key_j = key_j + self.lin_edge(features).view_as(key_j)
        query_i, key_j = blank(query_i, masked), blank(repeat_heads(key_j, query_i.size(1)), masked)
        if self.att is None:
            return self.scale * (query_i * key_j).sum(-1)
        return self.scale * (self.att * F.leaky_relu(query_i + key_j, self.negative_slope)).sum(-1)

    def _is_quicker_per_edge(self) -> bool:
        """Whether mapping each edge's features beats carrying them through the kernel."""
        assert self.edge_attr is not None
        (edges, features), (nodes, heads, channels) = self.edge_attr.shape, self.query.shape
        if self.att is not None:  # The kernel maps them itself, in each of its passes.
            return channels > 1 and features >= 32
        # Rough nanoseconds a head, for the products and for the passes over memory.
        per_node = features * (channels / 5 + 4) + 5 * channels
        carried = nodes * per_node + edges * features / 4 + CARRYING_OVERHEAD / heads
        return edges * channels * (features / 25 + 4) < carried

    def _edge_matrix(self, edge_attr: Tensor) -> Tensor:
        """``lin_edge`` as a ``[key heads, channels, D]`` matrix.

        It is read by a call, so that a pruned or normalised weight is brought up to date.
        """
        identity = torch.eye(edge_attr.size(1), dtype=edge_attr.dtype, device=edge_attr.device)
        return self.lin_edge(identity).t().unflatten(0, self.key.shape[1:])
