"""Checks on what a tensor holds, which also work under ``torch.compile`` and ``torch.func``."""

from itertools import chain

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.cache import Attached
from graphattn.ops.eager import exports_to_onnx, is_eager
from graphattn.ops.sync import is_capturing, may_read

FEW = 512  # Python looks through fewer numbers in less time than torch takes to start.
# Under assume_static_graphs, a tensor on an accelerator is checked once per version.
_passed = Attached()


def checked_range(values: Tensor, low: float, high: float, name: str, complaint: str) -> Tensor:
    """``values``, once all are known to lie in ``[low, high]``. NaN lies in no range.

    Use the result, or a compiler may drop the check. The error reads
    ``{name}[position] is {value}, {complaint}``; ``{next}`` in it stands for the
    count that would hold every value.
    """
    if exports_to_onnx():
        return _failing_unless((values >= low) & (values <= high), values)
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return values + _range_op(values.detach(), low, high, name, complaint)
    _check_range(values, low, high, name, complaint)
    return values


def checked_edges(edge_index: Tensor, num_sources: int, num_targets: int) -> Tensor:
    """``edge_index``, once it is known to name only nodes that exist."""
    if exports_to_onnx():
        source, target = edge_index
        exist = (source.minimum(target) >= 0) & (source < num_sources) & (target < num_targets)
        return _failing_unless(exist, edge_index)
    if torch.compiler.is_compiling() or torch._C._are_functorch_transforms_active():
        return edge_index + _edges_op(edge_index, num_sources, num_targets)
    check_edges(edge_index, num_sources, num_targets)
    return edge_index


def check_edges(edge_index: Tensor, num_sources: int, num_targets: int) -> None:
    """Raise for the first edge that names a node which does not exist."""
    limits = ("edges", num_sources, num_targets)
    if _needs_no_check(edge_index, limits):
        return
    sides = (("source", num_sources), ("target", num_targets))
    for nodes, (side, size) in zip(edge_index, sides, strict=True):
        if position := _first_outside(nodes, 0, size - 1):
            span = f" (0 to {size - 1})" if size else ""
            raise InputError(
                f"Edge {position[0]} of edge_index has {side} {int(nodes[position])}, but there "
                f"are {size} {side} nodes{span}. Number the nodes from 0 and give each a row of "
                "features (or pass num_targets, where there is no q)."
            )
    _remember(edge_index, limits)


def may_reach(scores: Tensor, floor: float) -> bool:
    """False if all ``scores``, a vector or a matrix, are known to lie above ``floor``."""
    if not is_eager(scores, on_cpu=True):  # Reading them would stall a GPU, or break a trace.
        return True
    if scores.numel() >= FEW:
        return not scores.detach().min().item() > floor  # With a NaN, the minimum is unknown.
    return floor in (scores.tolist() if scores.dim() == 1 else chain(*scores.tolist()))


def _failing_unless(fine: Tensor, values: Tensor) -> Tensor:
    """``values``. ONNX has no assertion, but a runtime refuses to read past a table of one zero."""
    return values + values.new_zeros(1).index_select(0, (~fine).sum().view(1))


def _check_range(values: Tensor, low: float, high: float, name: str, complaint: str) -> None:
    if _needs_no_check(values, (low, high)):
        return
    if position := _first_outside(values.detach(), low, high):
        complaint = complaint.replace("{next}", str(max(values.max().item(), high) + 1))
        raise InputError(f"{name}{list(position)} is {values[position].item()}, {complaint}")
    _remember(values, (low, high))


def _first_outside(values: Tensor, low: float, high: float) -> tuple[int, ...] | None:
    least, most = torch.aminmax(values)
    if least.item() >= low and most.item() <= high:
        return None
    values = values.cpu().double()
    return tuple((~((values >= low) & (values <= high))).nonzero()[0].tolist())


def _needs_no_check(values: Tensor, limits: tuple) -> bool:
    if values.numel() == 0 or values.is_meta:
        return True
    if may_read(values):
        return False
    if is_capturing(values):
        return True  # Nothing can be read back here; the warm-up before the capture checked it.
    return not values.is_inference() and _passed.get(values) == (values._version, limits)


def _remember(values: Tensor, limits: tuple) -> None:
    if not values.is_cpu and not values.is_inference():
        _passed[values] = (values._version, limits)


# Each op returns a zero that its caller adds to the values, so that they cannot be used unchecked.
@torch.library.custom_op("graphattn::check_range", mutates_args=())
def _range_op(values: Tensor, low: float, high: float, name: str, complaint: str) -> Tensor:
    _check_range(values, low, high, name, complaint)
    return values.new_zeros(())


@torch.library.custom_op("graphattn::check_edges", mutates_args=())
def _edges_op(edge_index: Tensor, num_sources: int, num_targets: int) -> Tensor:
    check_edges(edge_index, num_sources, num_targets)
    return edge_index.new_zeros(())


for _op in (_range_op, _edges_op):
    _op.register_fake(lambda values, *_: values.new_zeros(()))
_range_op.register_vmap(lambda _info, _dims, *args: (_range_op(*args), None))
