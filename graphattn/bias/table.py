"""What the biases that look a number up in a learned table have in common."""

import torch
from torch import Tensor
from torch.nn import Parameter

from graphattn.bias.base import EdgeBias
from graphattn.errors import InputError


class TableBias(EdgeBias):
    """Owns ``weight``, of shape ``[rows, heads]``. With ``rows=0`` it learns nothing."""

    def __init__(self, rows: int) -> None:
        super().__init__()
        self._rows = rows

    def setup(self, heads: int) -> None:
        if self._rows:
            self.weight = Parameter(torch.empty(self._rows, heads))
            self.reset_parameters()

    def reset_parameters(self) -> None:
        for weight in self.parameters():
            torch.nn.init.normal_(weight, std=0.02)  # Small: at first, content decides.


def as_ids(name: str, ids: Tensor) -> Tensor:
    """An integer ``[E]`` or ``[E, 1]`` input, as int64 ``[E]``."""
    if not isinstance(ids, Tensor):
        raise InputError(f"{name} must be a tensor, not {type(ids).__name__}.")
    if ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool:
        raise InputError(f"{name} is {ids.dtype}, but it must hold integers. Pass {name}.long().")
    if ids.dim() == 0 or ids.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {list(ids.shape)}, but it must be [E]: one per edge.")
    return ids if ids.dim() == 1 and ids.dtype == torch.int64 else ids.flatten().long()
