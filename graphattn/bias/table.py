"""What the biases that look a number up in a learned table have in common."""

import torch
from torch.nn import Parameter

from graphattn.bias.base import EdgeBias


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
