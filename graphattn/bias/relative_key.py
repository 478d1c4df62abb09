"""A learned vector added to the key of each edge (Shaw et al. 2018).

``<q_i, k_j + a> = <q_i, k_j> + <q_i, a>``, so the vector's share of the score is a bias.
"""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Parameter

from graphattn.bias.base import EdgeBias
from graphattn.errors import InputError, check_count
from graphattn.ops.arguments import as_ids
from graphattn.ops.gather import gather
from graphattn.ops.values import checked_range

_USUAL_DEGREE = 8


class _KeyBias(EdgeBias):
    """Owns ``weight``, of shape ``[rows, channels]``, which all heads share."""

    def __init__(self, rows: int, channels: int) -> None:
        super().__init__()
        self.channels = check_count("channels", channels)
        self.weight = Parameter(torch.empty(rows, self.channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        torch.nn.init.normal_(self.weight, std=0.02)

    def _dots(self, query: Tensor, target: Tensor, vectors: Tensor, row: Tensor) -> Tensor:
        """``<query[target], vectors[row]> / sqrt(C)``, by way of the smaller intermediate."""
        if query.size(2) != self.channels:
            raise InputError(
                f"{type(self).__name__} has {self.channels} channels, but the layer's heads have "
                f"{query.size(2)}. Pass channels={query.size(2)}."
            )
        vectors = vectors * self.channels**-0.5
        # A compiler must not see the graph's sizes compared, or it would compile for each outcome.
        compiling = torch.compiler.is_compiling()
        nodes, edges = (1, _USUAL_DEGREE) if compiling else (query.size(0), target.size(0))
        if nodes * vectors.size(0) > edges * self.channels:
            return torch.einsum("ehc,ec->eh", gather(query, target), gather(vectors, row))
        table = torch.einsum("nhc,rc->nrh", query, vectors).flatten(0, 1)
        return table.index_select(0, target * vectors.size(0) + row)


class RelativeKeyBias(_KeyBias):
    """``<q[i,h], weight[clip(j - i) + max_offset]> / sqrt(C)``, from ``edge_offset = j - i``.

    ``channels`` is ``C``, the width of one head.

    >>> RelativeKeyBias(16, channels=8).weight.shape
    torch.Size([33, 8])
    """

    def __init__(self, max_offset: int, channels: int) -> None:
        super().__init__(2 * check_count("max_offset", max_offset) + 1, channels)
        self.max_offset = max_offset

    def forward(self, query: Tensor, edge_index_i: Tensor, edge_offset: Tensor) -> Tensor:
        offset = as_ids("edge_offset", edge_offset).clamp(-self.max_offset, self.max_offset)
        return self._dots(query, edge_index_i, self.weight, offset + self.max_offset)

    def extra_repr(self) -> str:
        return f"max_offset={self.max_offset}, channels={self.channels}"


class RelationKeyBias(_KeyBias):
    """``<q[i,h], weight[edge_type[e]]> / sqrt(C)``: each node chooses which relations to heed.

    ``channels`` is ``C``, the width of one head. The type ``-1`` adds 0, as in ``RelationBias``.

    >>> from graphattn import GraphBiasAttention
    >>> conv = GraphBiasAttention(8, 4, heads=2, biases=[RelationKeyBias(3, channels=4)])
    """

    def __init__(self, num_relations: int, channels: int) -> None:
        super().__init__(check_count("num_relations", num_relations), channels)
        self.num_relations = num_relations

    def forward(self, query: Tensor, edge_index_i: Tensor, edge_type: Tensor) -> Tensor:
        last = self.num_relations - 1
        complaint = f"but RelationKeyBias knows only -1 to {last}. Pass num_relations={{next}}."
        edge_type = checked_range(as_ids("edge_type", edge_type), -1, last, "edge_type", complaint)
        return self._dots(query, edge_index_i, F.pad(self.weight, (0, 0, 1, 0)), edge_type + 1)

    def extra_repr(self) -> str:
        return f"num_relations={self.num_relations}, channels={self.channels}"
