"""Lets a checkpointed layer, when the backward pass runs it again, find the call it belongs to.

The second run starts inside a node of the autograd graph that the model's call made. So the call is
noted on those nodes, and lives as long as they do.
"""

from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves
from torch_geometric.data.data import BaseData


def may_run_again() -> bool:
    """Whether, within a call that has gradients, a checkpoint may lie around this point."""
    try:
        with torch.autograd.graph.disable_saved_tensors_hooks("Raised if there are any."):
            return not torch.is_grad_enabled()
    except RuntimeError:
        return True


def is_second_run() -> bool:
    return torch._C._current_autograd_node() is not None


def now() -> int:
    """A number that no later node of this thread falls below."""
    return 0 if torch.compiler.is_compiling() else torch.autograd._get_sequence_nr()


@torch.compiler.disable
def note(key: Hashable, call: Any, start: int, inputs: Any, outputs: Any) -> None:
    """Note ``call`` on the nodes from ``start`` up to ``outputs``.

    It holds ``inputs``, so it stays off their nodes: that cycle would never be freed.
    """
    start = max([start, *(node._sequence_nr() + 1 for node in _nodes(inputs))])
    waiting = _nodes(outputs)
    while waiting:
        node = waiting.pop()
        is_leaf = node is None or not node.next_functions
        if not is_leaf and node._sequence_nr() >= start and key not in node.metadata:
            node.metadata[key] = call
            waiting += [earlier for earlier, _ in node.next_functions]


def noted(key: Hashable) -> Any:
    """The call that made the node which is running, or ``None`` if none was noted."""
    node: Any = torch._C._current_autograd_node()
    return node.metadata.get(key)


def _nodes(values: Any) -> list[Any]:
    leaves = tree_leaves(
        [t.to_dict() if isinstance(t, BaseData) else t for t in tree_leaves(values)]
    )
    return [t.grad_fn for t in leaves if isinstance(t, Tensor) and t.grad_fn is not None]
