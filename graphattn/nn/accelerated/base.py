"""What turns one of PyG's layers into its accelerated subclass."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList, Edges, is_absent
from graphattn.errors import InputError
from graphattn.nn.accelerated import handover
from graphattn.nn.core.adjacency import read_edges
from graphattn.nn.core.fusion import departure, watcher
from graphattn.nn.core.layer import BiasedLayer, FusedLayer
from graphattn.ops import dispatch
from graphattn.ops.autocast import despite_autocast
from graphattn.ops.eager import is_eager
from graphattn.ops.values import checked_edges

# Where a fused call has many steps, starting them takes PyG's time for this many multiplications.
SMALL_COST = 400_000


class Accelerated(FusedLayer):
    """Comes before the PyG layer among the bases, and adds no parameters.

    A call that the kernel cannot take goes to PyG's own ``forward``.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._add_options()

    @classmethod
    def adopt(cls, layer: Any) -> None:
        """Make PyG's layer an instance of this class. Its parameters stay the same objects."""
        layer.__class__ = cls
        layer._add_options()

    @staticmethod
    def unfused_option(layer: Any) -> str | None:
        """An option of PyG's layer that keeps it from the kernel, if it has one."""
        return None

    def _add_options(self) -> None:
        self.backend = "auto"

    def _in_pyg(self, *arguments: Any) -> Any:
        """PyG's own ``forward``, which comes next among the bases."""
        return super().forward(*arguments)

    def _need_for_messages(self) -> str | None:
        return departure(self, type(self)) or watcher(self)


class AcceleratedLayer(Accelerated, BiasedLayer):
    """One that takes biases and their inputs. A call that has any never goes to PyG's code."""

    _handovers: tuple = ()  # One for each model that passes its inputs to this layer.

    def _add_options(self) -> None:
        super()._add_options()
        self.biases, self.strict = BiasList((), self.heads).train(self.training), True

    def reset_parameters(self) -> None:
        super().reset_parameters()
        if hasattr(self, "biases"):  # PyG's __init__ calls this before there are any.
            self.biases.reset_parameters()

    def _oddity(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        """What about these arguments only PyG's own code gives a meaning to, if anything."""
        for side in sides(x):
            if isinstance(side, Tensor) and side.dim() != 2:
                return "x is not a matrix"
        if isinstance(edge_attr, Tensor) and _is_broadcast(edge_attr, edge_index):
            return "edge_attr is broadcast or reshaped"
        return None

    def _defers_to_pyg(
        self, need: str | None, x: Any, edge_index: Any, edge_attr: Any, inputs: Mapping[str, Any]
    ) -> bool:
        """Whether PyG's ``forward`` takes this call. ``need`` is the layer's need for messages."""
        reason = need or self._oddity(x, edge_index, edge_attr)
        if reason is None or self.biases or not all(map(is_absent, inputs.values())):
            return False
        if handover.current(self) is not None:
            return False
        self._leave_kernel(reason)
        return True

    def _if_small(self, cost: int, inputs: Mapping[str, Any], *arguments: Any) -> Any:
        """The result of PyG's ``forward`` if that is quicker, at this ``cost`` for each edge."""
        edge_index = arguments[1]
        if (
            type(edge_index) is not Tensor
            or edge_index.dtype is not torch.int64  # With int32, PyG's gradients can be wrong.
            or not is_eager(edge_index, on_cpu=True)
            or edge_index.numel() // 2 * cost >= SMALL_COST
            or self.backend != "auto"
            or inputs
            or self.biases
            or (self._handovers and handover.current(self) is not None)
        ):
            return None
        try:
            result = self._in_pyg(*arguments)
        except Exception:  # The fused path names the mistake.
            return None
        dispatch.record("message", "on so small a graph PyG's own code is quicker")
        return result

    def _despite_autocast(self, step: Any, *args: Any, rounds: bool) -> Any:
        """Not with biases: what a model hands over to them could not be widened here."""
        has_biases = self._modules["biases"]._modules
        return step(*args) if has_biases else despite_autocast(self, step, *args, rounds=rounds)

    def _handed_over(self, graph: Any, edges: Edges, given: Mapping[str, Any]) -> Mapping[str, Any]:
        """The model's inputs for these edges, less those that this call was ``given``."""
        call = handover.current(self) if self._handovers else None
        return {} if call is None else call.offer(self, graph, edges, given)


class HeteroLayer(Accelerated):
    """One for dictionaries of node and edge types. It takes no biases, as their inputs belong to
    one list of edges."""

    def _defers_to_pyg(self, x_dict: Mapping[str, Any], edge_index_dict: Mapping) -> bool:
        reason = self._need_for_messages()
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


def sides(x: Any) -> tuple[Any, ...]:
    """``x`` as a (source, target) pair, unchecked."""
    return tuple(x) if isinstance(x, (tuple, list)) else (x, x)


def _is_broadcast(edge_attr: Tensor, edge_index: Any) -> bool:
    return edge_attr.dim() > 2 or (
        edge_attr.shape[:1] == (1,) and getattr(edge_index, "shape", None) != (2, 1)
    )
