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
from graphattn.ops import arguments, dispatch, dropout
from graphattn.ops.attention import attend, weighted_sum
from graphattn.ops.contract import Settings, repeat_heads, sum_dtype
from graphattn.ops.eager import is_plain_cpu
from graphattn.ops.reference import blank, is_finite, is_masked
from graphattn.ops.values import checked_edges

CARRYING_OVERHEAD = 600_000  # Nanoseconds that the kernel's edge features add to any step.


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


class Operation(NamedTuple):
    """The arguments of ``graphattn.ops.graph_attention``, and the layer's skip connection.

    With ``att`` the score is additive, and edge features join the keys alone. Without it, the
    score is a dot product, and they join the values too. It has no properties, which torch 2.10
    cannot trace on a named tuple.
    """

    query: Tensor
    key: Tensor
    value: Tensor
    edges: Edges
    terms: Terms
    skip: Tensor | None
    edge_attr: Tensor | None
    lin_edge: Callable[[Tensor], Tensor]  # From [rows, D] to [rows, key heads, channels].
    scale: float = 1.0
    att: Tensor | None = None
    negative_slope: float = 0.2
    added_loops: int = 0  # The last edges, which the caller did not give.
    is_blank: bool = False  # Whether the features of the masked edges are known to be 0.
    relations: Relations | None = None
    samples: int = 1  # Each has its run of the heads, and a row of skip for each node.

    def bias(self) -> Tensor | None:
        return self.terms.total(sum_dtype(self.value.dtype))

    def checked_index(self) -> Tensor:
        """The edges, safe to index with."""
        return checked_edges(self.edges.index, *self.edges.sizes).long()

    def without_relations(self) -> "Operation":
        """The same operation, from sources that the relations have already transformed."""
        if self.relations is None:
            return self
        source, target = self.checked_index()
        row, key, value = self.relations.applied(source, self.key, self.value)
        index = remembered(torch.stack([row, target]), self.edges.index, "by relation")
        edges = Edges(index, (key.size(0), self.edges.sizes[1]))
        return self._replace(key=key, value=value, edges=edges, relations=None)

    def only(self, edges: Tensor) -> "Operation":
        """The operation, which has no relations, on the edges where the mask ``edges`` is true."""
        return self._replace(
            edges=Edges(self.edges.index[:, edges], self.edges.sizes),
            terms=Terms(self.terms.names, [term[edges] for term in self.terms.values], None),
            edge_attr=None if self.edge_attr is None else self.edge_attr[edges],
        )

    def run(
        self, backend: str, wants_weights: bool, p: float = 0.0, skip: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """The summed messages and, if wanted, the weights before a dropout of ``p``.

        With a ``skip`` to add, the heads are concatenated.
        """
        if self.relations is not None and self.relations.key.dim() == 4:
            return self.without_relations().run(backend, wants_weights, p, skip)
        query, key, value, (index, sizes), _, _, edge_attr, _, scale, att, slope, *_ = self
        bias, matrix, term = self.bias(), None, None
        is_plain = index.is_cpu and is_plain_cpu(query, key, value, bias, edge_attr, att)
        if edge_attr is not None:
            if is_plain and dispatch.cpu_kernels(backend) and self._is_quicker_per_edge(edge_attr):
                masked = None if self.is_blank else is_masked(bias)
                term, edge_attr = self.lin_edge(blank_features(edge_attr, masked)), None
                arguments.expect("lin_edge's result", term, E=None, H_kv=key.size(1), C=None)
            else:
                matrix = self._edge_matrix(edge_attr)
        of_values = matrix if att is None else None
        per_edge = None, None, term, term if att is None else None
        given = arguments.Tensors(
            value, query, key, bias, edge_attr, matrix, of_values, att, *per_edge
        )
        if not is_plain:  # Otherwise the layer has checked all that a user can get wrong.
            given, _, _ = arguments.checked(given, index, None)
        arguments.check_options(scale, slope, p)
        numbers = float(scale), float(slope), float(p)
        settings = Settings(sizes[1], query.size(1), *numbers, of_values is not None, wants_weights)
        return attend(given, index, settings, backend, self.relations, skip=skip)

    def weights(self, backend: str) -> Tensor:
        """The weights alone. As in PyG, the output is then made from them, by ``summed``, so that
        they get its gradient."""
        return self._replace(value=self.value.detach()).run(backend, wants_weights=True)[1]

    def summed(self, weights: Tensor, backend: str) -> Tensor:
        """The sum of the messages under these weights, for an operation without relations."""
        index, targets = self.edges.index, self.edges.sizes[1]
        out = weighted_sum(weights, self.value, index, targets, backend)
        if self.edge_attr is None or self.att is not None:
            return out
        own = torch.arange(index.size(1), dtype=index.dtype, device=index.device)
        features = self.edge_attr.unsqueeze(1)
        features = weighted_sum(weights, features, torch.stack([own, index[1]]), targets, backend)
        matrix = repeat_heads(self._edge_matrix(self.edge_attr), weights.size(1), 0)
        return out + torch.einsum("nhd,hcd->nhc", features, matrix)

    def content(self, chosen: Tensor | slice = slice(None), masked: Tensor | None = None) -> Tensor:
        """The scores of the chosen edges before any bias, ``[chosen, H]``, in plain torch.

        They are 0 where ``masked``.
        """
        if self.relations is not None:
            return self.without_relations().content(chosen, masked)
        source, target = self.checked_index()[:, chosen]
        query_i, key_j = self.query[target].to(sum_dtype(self.query.dtype)), self.key[source]
        if self.edge_attr is not None:
            features = blank_features(self.edge_attr[chosen], masked)
            key_j = key_j + self.lin_edge(features)
        query_i, key_j = blank(query_i, masked), blank(repeat_heads(key_j, query_i.size(1)), masked)
        if self.att is None:
            return self.scale * (query_i * key_j).sum(-1)
        return self.scale * (self.att * F.leaky_relu(query_i + key_j, self.negative_slope)).sum(-1)

    def _is_quicker_per_edge(self, edge_attr: Tensor) -> bool:
        """Whether mapping each edge's features beats carrying them through the kernel."""
        (edges, features), (nodes, heads, channels) = edge_attr.shape, self.query.shape
        # Rough nanoseconds a head, for the products and for the passes over memory.
        # Reading the matrix for the kernel maps one row for each feature.
        mapped = (edges - features) * channels * (features / 25 + 3)
        if self.att is None:
            carried = nodes * (features * (channels / 5 + 4) + 5 * channels) + edges * features / 4
        else:  # The kernel maps them itself, in each of its passes.
            carried = edges * features * (channels / 6 + 3)
        return mapped < carried + CARRYING_OVERHEAD / heads

    def _edge_matrix(self, edge_attr: Tensor) -> Tensor:
        """``lin_edge`` as a ``[key heads, channels, D]`` matrix.

        It is read by a call, so that a pruned or normalised weight is brought up to date.
        """
        identity = torch.eye(edge_attr.size(1), dtype=edge_attr.dtype, device=edge_attr.device)
        return self.lin_edge(identity).permute(1, 2, 0)
