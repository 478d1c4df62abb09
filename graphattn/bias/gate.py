"""A learned mask: soft while it trains, and then hardened into fewer edges."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import Linear

from graphattn.bias.base import EdgeBias
from graphattn.errors import InputError, check_count, check_share
from graphattn.ops.arguments import plain_edge_index
from graphattn.ops.gather import gather
from graphattn.ops.values import checked_edges

Features = Tensor | tuple[Tensor, Tensor]


class GateBias(EdgeBias):
    """``log gate``, where ``gate = sigmoid(<W_t x_i + c_t, W_s x_j + c_s> / sqrt(rank))``.

    So the gate multiplies an edge's weight before the weights are normalised. Add
    ``gate(x, edge_index).exp().mean()`` to the loss to close the edges that do not earn their
    place.

    >>> gate = GateBias(8).harden(0.5)
    >>> x, edge_index = torch.randn(4, 8), torch.tensor([[0, 1, 2], [3, 3, 0]])
    >>> fewer = edge_index[:, gate.keeps(x, edge_index)]

    Args:
        in_channels: The width of ``x``, or a (source, target) pair of widths.
        rank: The width in which the two ends are compared.
    """

    def __init__(self, in_channels: int | tuple[int, int], *, rank: int = 8) -> None:
        super().__init__()
        pair = in_channels if isinstance(in_channels, (tuple, list)) else (in_channels, in_channels)
        source, target = (check_count("in_channels", width) for width in pair)
        self.rank, self.threshold = check_count("rank", rank), 0.0
        self.lin_source, self.lin_target = Linear(source, rank), Linear(target, rank)

    def harden(self, threshold: float = 0.5) -> "GateBias":
        """From now on, mask the edges whose gate is below ``threshold``. 0 makes it soft again.

        Like dropout, the threshold is a setting: it is not in the ``state_dict``.
        """
        check_share("threshold", threshold)
        self.threshold = threshold
        return self

    @torch.no_grad()
    def keeps(self, x: Features, edge_index: Tensor) -> Tensor:
        """``[E]`` booleans: the edges that stay. Leaving the others out changes no output."""
        return self(x, edge_index) > -math.inf

    def forward(self, x: Features, edge_index: Tensor) -> Tensor:
        x_source, x_target = x if isinstance(x, (tuple, list)) else (x, x)
        source, target = (
            self._ends(self.lin_source, x_source),
            self._ends(self.lin_target, x_target),
        )
        j, i = checked_edges(plain_edge_index(edge_index), source.size(0), target.size(0)).long()
        log_gate = F.logsigmoid((gather(source, j) * gather(target, i)).sum(1) * self.rank**-0.5)
        if self.threshold == 0:
            return log_gate
        return log_gate.masked_fill(log_gate < math.log(self.threshold), -math.inf)

    def _ends(self, linear: Linear, x: Tensor) -> Tensor:
        if x.shape[1:] != (linear.in_features,):
            raise InputError(
                f"x has shape {list(x.shape)}, but GateBias was built for "
                f"[N, {linear.in_features}]. Give it the layer's in_channels, and flatten a batch "
                "of sequences with x.flatten(0, 1)."
            )
        return linear(x)

    def extra_repr(self) -> str:
        return f"rank={self.rank}, threshold={self.threshold}"
