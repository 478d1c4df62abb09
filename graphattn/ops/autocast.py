"""On the CPU, a narrow layer under autocast runs in float32 and rounds only its results.

Its kernels compute in float32 anyway. Rounding what passes between them and widening it again costs
more than half precision saves on a narrow matrix, and most processors only emulate those products.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.parameter import is_lazy
from torch.utils._pytree import tree_leaves, tree_map_only

from graphattn.ops.eager import autocasts, is_eager

_CPU, _HALVES = torch.device("cpu"), (torch.float16, torch.bfloat16)
_NARROW = 256  # A matrix is narrow if one of its sides is no longer.


def despite_autocast(
    layer: Module, step: Callable[..., Any], *args: Any, rounds: bool = True
) -> Any:
    """``step(*args)``, which runs ``layer``. If it ``rounds``, the results take autocast's type."""
    if not (autocasts(_CPU) and is_eager() and all(map(_is_narrow_float32, layer.parameters()))):
        return step(*args)
    if any(isinstance(t, Tensor) and t.dtype in _HALVES for t in tree_leaves(args)):
        args = tree_map_only(Tensor, lambda t: t.float() if t.dtype in _HALVES else t, args)
    with torch.autocast("cpu", enabled=False):
        results = step(*args)
    half = torch.get_autocast_dtype("cpu")
    return tree_map_only(Tensor, lambda t: t.to(half), results) if rounds else results


def _is_narrow_float32(weight: Tensor) -> bool:
    is_narrow = is_lazy(weight) or weight.dim() != 2 or min(weight.shape) <= _NARROW
    return is_narrow and weight.is_cpu and weight.dtype == torch.float32
