"""``GATv2Conv`` on the fused kernel."""

from typing import Any

from torch import Tensor
from torch_geometric.nn import GATv2Conv

from graphattn.errors import InputError
from graphattn.nn.accelerated.additive import AdditiveLayer
from graphattn.ops.eager import eager_on_old_torch


class AcceleratedGATv2Conv(AdditiveLayer, GATv2Conv):
    """What ``graphattn.accelerate`` makes of a ``GATv2Conv``."""

    @eager_on_old_torch
    def forward(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        return_attention_weights: bool | None = None,
        **inputs: Any,
    ) -> Any:
        """``GATv2Conv.forward``, which also takes the inputs of the biases."""
        given = x, edge_index, edge_attr, return_attention_weights
        return self._despite_autocast(self._forward, given, None, inputs, rounds=False)

    def _node_maps(self) -> tuple[Any, Any]:
        return self._modules["lin_l"], self._modules["lin_r"]

    def _score_nodes(self, source: Tensor, target: Tensor | None, num_targets: int) -> tuple:
        if target is None:
            raise InputError("GATv2Conv needs the targets' features. Pass x=(source, target).")
        return target, source, self.att.squeeze(0)

    def _oddity(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        if edge_attr is not None and self.lin_edge is None:
            return "edge_attr is given without edge_dim"
        return super()._oddity(x, edge_index, edge_attr)
