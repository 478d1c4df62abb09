"""NaN in a node input marks it as unknown. A bias adds nothing on an edge with such an end."""

import torch
from torch import Tensor

from graphattn.ops.values import checked_range


def known_ends(name: str, target: Tensor, source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Both ``[E, D]`` ends with 0 for NaN, and ``[E, 1]`` booleans: where neither held any.

    Masking the result alone would not do: its gradient would be 0 times NaN.
    """
    known = ~(target.isnan() | source.isnan()).any(dim=1, keepdim=True)
    return _finite(name, "target", target), _finite(name, "source", source), known


def _finite(name: str, side: str, values: Tensor) -> Tensor:
    largest = torch.finfo(values.dtype).max
    values = values.masked_fill(values.isnan(), 0)
    complaint = f"but it must be finite. Where {name} is unknown, write NaN."
    name = f"The {name} at the {side} of edge"
    shown = values.squeeze(1) if values.size(1) == 1 else values  # ONNX squeezes no other size.
    return checked_range(shown, -largest, largest, name, complaint).view_as(values)
