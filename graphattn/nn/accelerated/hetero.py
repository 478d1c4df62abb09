"""What the accelerated layers for dictionaries of node and edge types share."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

from graphattn.errors import InputError
from graphattn.nn.accelerated.base import Accelerated, need_for_torch_ops
from graphattn.nn.core.adjacency import read_edges
from graphattn.ops.values import checked_edges


class HeteroLayer(Accelerated):
    """It takes no biases: their inputs belong to one list of edges."""

    def _defers_to_pyg(self, x_dict: Mapping[str, Any], edge_index_dict: Mapping) -> bool:
        reason = need_for_torch_ops() or self._need_for_messages()
        if not all(isinstance(x, Tensor) and x.dim() == 2 for x in x_dict.values()):
            reason = reason or "x is not a matrix"
        if not edge_index_dict:
            reason = reason or "there is no type of edge"
        if reason is not None:
            self._leave_kernel(reason)
        return reason is not None

    @staticmethod
    def unfused_option(layer: Any) -> str | None:
        if layer.flow != "source_to_target":
            return "PyG pairs the two sides in its own way when the flow is reversed"
        return None


def typed_edges(kind: tuple[str, str, str], graph: Any, x_dict: Mapping[str, Tensor]) -> Tensor:
    """The checked edges of one type."""
    try:
        if missing := [end for end in (kind[0], kind[-1]) if end not in x_dict]:
            raise InputError(f"x_dict has no {missing[0]!r}. Give those nodes features.")
        sizes = x_dict[kind[0]].size(0), x_dict[kind[-1]].size(0)
        return checked_edges(read_edges(graph, "source_to_target", sizes).index, *sizes)
    except InputError as error:
        raise InputError(f"For the edges of type {kind}: {error}") from None
