"""One call of a layer, brought to the point where only the attention is left to do."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.bias.inputs import Edges
from graphattn.nn.core.scores import Terms
from graphattn.ops import graph_attention
from graphattn.ops.contract import repeat_heads, sum_dtype
from graphattn.ops.values import checked_edges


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

    @property
    def bias(self) -> Tensor | None:
        return self.terms.total(sum_dtype(self.value.dtype))

    @property
    def checked_index(self) -> Tensor:
        """The edges, safe to index with."""
        return checked_edges(self.edges.index, *self.edges.sizes).long()

    def only(self, edges: Tensor) -> "Operation":
        """The operation on the edges where the mask ``edges`` is true."""
        return self._replace(
            edges=Edges(self.edges.index[:, edges], self.edges.sizes),
            terms=Terms(self.terms.names, [term[edges] for term in self.terms.values], None),
            edge_attr=None if self.edge_attr is None else self.edge_attr[edges],
        )

    def run(
        self, backend: str, wants_weights: bool, dropout: float = 0.0, seed: Tensor | None = None
    ) -> tuple[Tensor, Any]:
        """The summed messages and, if wanted, the weights before dropout."""
        matrix = None if self.edge_attr is None else self._edge_matrix(self.edge_attr)
        result = graph_attention(
            self.query,
            self.key,
            self.value,
            self.edges.index,
            self.bias,
            scale=self.scale,
            dropout=dropout,
            return_weights=wants_weights,
            backend=backend,
            edge_attr=self.edge_attr,
            edge_key=matrix,
            edge_value=matrix if self.att is None else None,
            att=self.att,
            negative_slope=self.negative_slope,
            seed=seed,
        )
        return result if wants_weights else (result, None)

    def content(self, chosen: Tensor | slice = slice(None)) -> Tensor:
        """The scores of the chosen edges before any bias, ``[chosen, H]``, in plain torch."""
        source, target = self.checked_index[:, chosen]
        query_i, key_j = self.query[target].to(sum_dtype(self.query.dtype)), self.key[source]
        if self.edge_attr is not None:
            key_j = key_j + self.lin_edge(self.edge_attr[chosen]).view_as(key_j)
        key_j = repeat_heads(key_j, query_i.size(1))
        if self.att is None:
            return self.scale * (query_i * key_j).sum(-1)
        return self.scale * (self.att * F.leaky_relu(query_i + key_j, self.negative_slope)).sum(-1)

    def _edge_matrix(self, edge_attr: Tensor) -> Tensor:
        """``lin_edge`` as a ``[key heads, channels, D]`` matrix.

        It is read by a call, so that a pruned or normalised weight is brought up to date.
        """
        identity = torch.eye(edge_attr.size(1), dtype=edge_attr.dtype, device=edge_attr.device)
        return self.lin_edge(identity).t().unflatten(0, self.key.shape[1:])
