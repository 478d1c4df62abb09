"""``TransformerConv`` on the fused kernel."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor
from torch_geometric.nn import TransformerConv
from torch_geometric.typing import OptTensor

from graphattn.bias.inputs import Edges
from graphattn.nn.accelerated.base import AcceleratedLayer
from graphattn.nn.attention import GraphBiasAttention
from graphattn.nn.core.adjacency import oriented, stored_features, with_weights
from graphattn.nn.core.layer import DotProductLayer
from graphattn.nn.core.operation import Operation
from graphattn.nn.core.scores import Terms
from graphattn.ops.eager import eager_on_old_torch


class AcceleratedTransformerConv(AcceleratedLayer, DotProductLayer, TransformerConv):
    """What ``graphattn.accelerate`` makes of a ``TransformerConv``."""

    @eager_on_old_torch
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
        **inputs: Any,
    ) -> Any:
        """``TransformerConv.forward``, which also takes the inputs of the biases."""
        need = self._need_for_messages()
        if self._defers_to_pyg(need, x, edge_index, edge_attr, inputs):
            return self._in_pyg(x, edge_index, edge_attr, return_attention_weights)
        wants_weights = isinstance(return_attention_weights, bool)  # In PyG, False asks too.

        def step(x: Any, edge_attr: Any, inputs: dict[str, Any]) -> tuple[Tensor, Any]:
            op = self._prepare(x, edge_index, edge_attr, **inputs)
            return self._attend(op, wants_weights, need)

        out, weights = self._despite_autocast(step, x, edge_attr, inputs, rounds=True)
        return (out, with_weights(edge_index, weights)) if wants_weights else out

    def message(
        self,
        query_i: Tensor,
        key_j: Tensor,
        value_j: Tensor,
        edge_attr: OptTensor,
        index: Tensor,
        ptr: OptTensor,
        size_i: int,
    ) -> Tensor:
        """PyG's message or, when ``edge_attr`` comes paired with a bias, the biased one."""
        if not isinstance(edge_attr, tuple):
            return super().message(query_i, key_j, value_j, edge_attr, index, ptr, size_i)
        features, bias = edge_attr
        return GraphBiasAttention.message(
            self, query_i, key_j, value_j, features, bias, index, size_i
        )

    def _propagate(self, op: Operation) -> Tensor:
        # The propagate() that PyG made for TransformerConv takes no further argument.
        edge_index, paired = oriented(op.checked_index(), self.flow), (op.edge_attr, op.bias())
        return self.propagate(
            edge_index, query=op.query, key=op.key, value=op.value, edge_attr=paired
        )

    def _terms(
        self, graph: Any, edges: Edges, given: Mapping[str, Any], offered: Mapping[str, Any]
    ) -> Terms:
        handed = self._handed_over(graph, edges, {**given, "edge_attr": offered["edge_attr"]})
        return super()._terms(graph, edges, given, {**offered, **handed})

    def _oddity(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        has_features = edge_attr is not None or stored_features(edge_index) is not None
        if has_features and self._modules.get("lin_edge") is None:
            return "edge_attr is added to the values without edge_dim"
        return super()._oddity(x, edge_index, edge_attr)
