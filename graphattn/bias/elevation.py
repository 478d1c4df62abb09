"""A penalty for the climb between two places. The formula is TopoFlow's."""

import math

import torch
from torch import Tensor
from torch.nn import Parameter

from graphattn.bias.base import EdgeBias
from graphattn.bias.unknown import known_ends
from graphattn.errors import InputError, check_choice, check_positive
from graphattn.ops.contract import sum_dtype


class ElevationBias(EdgeBias):
    """``clamp(-alpha * relu((z_j - z_i) / scale), floor, 0)``, from the node input ``elevation``.

    It is 0 on an edge where either elevation is NaN.

    Args:
        alpha: The starting strength. Its logarithm is learned, so it stays positive.
        scale: The difference, in the units of ``elevation``, that costs ``alpha``.
        floor: The largest penalty.
        penalize: ``"higher_source"`` as above; ``"higher_target"`` flips the difference;
            ``"both"`` takes its size.
        per_head: Learn one ``alpha`` for each head.

    >>> bias = ElevationBias(penalize="both")
    >>> bias(elevation_i=torch.tensor([1500.0]), elevation_j=torch.tensor([1000.0])).item()
    -0.5
    """

    def __init__(
        self,
        alpha: float = 1.0,
        scale: float = 1000.0,
        floor: float = -10.0,
        penalize: str = "higher_source",
        *,
        per_head: bool = False,
    ) -> None:
        super().__init__()
        check_positive("alpha", alpha)
        check_positive("scale", scale)
        check_choice("penalize", penalize, ("higher_source", "higher_target", "both"))
        if not floor < 0:
            raise InputError(f"floor is {floor}, but it bounds a penalty, so it must be below 0.")
        self.scale, self.floor, self.penalize, self.per_head = scale, floor, penalize, per_head
        self._initial_log_alpha = math.log(alpha)
        self.log_alpha = Parameter(torch.full((1,), self._initial_log_alpha))

    @property
    def alpha(self) -> Tensor:
        """The current strength: ``[1]``, or ``[H]`` with ``per_head``."""
        return self.log_alpha.exp()

    def setup(self, heads: int) -> None:
        if self.per_head:
            self.log_alpha = Parameter(self.log_alpha.detach().repeat(heads))

    def reset_parameters(self) -> None:
        torch.nn.init.constant_(self.log_alpha, self._initial_log_alpha)

    def forward(self, elevation_i: Tensor, elevation_j: Tensor) -> Tensor:
        columns = self._column(elevation_i), self._column(elevation_j)
        target, source, known = known_ends("elevation", *columns)
        drop = torch.where(known, source - target, 0) / self.scale
        if self.penalize == "both":
            drop = drop.abs()
        elif self.penalize == "higher_target":
            drop = -drop
        return (-self.alpha * drop.relu()).clamp(min=self.floor)

    def _column(self, z: Tensor) -> Tensor:
        """One end's elevations as floats of shape ``[E, 1]``."""
        if z.dim() == 0 or z.shape[1:] not in ((), (1,)):
            raise InputError(
                f"elevation has rows of shape {list(z.shape[1:])}, but it must hold one number "
                "per node: [N] or [N, 1]."
            )
        return z.reshape(-1, 1).to(sum_dtype(torch.promote_types(z.dtype, self.log_alpha.dtype)))

    def extra_repr(self) -> str:
        return (
            f"scale={self.scale}, floor={self.floor}, penalize={self.penalize!r}, "
            f"per_head={self.per_head}"
        )
