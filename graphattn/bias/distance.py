"""A score for how far apart two nodes are.

The learned table is Graphormer's spatial encoding (Ying et al. 2021), the linear penalty is ALiBi
(Press et al. 2022), and the buckets are T5's (Raffel et al. 2020).
"""

import math

import torch
from torch import Tensor

from graphattn.bias.table import TableBias
from graphattn.errors import InputError, check_choice, check_count
from graphattn.ops.arguments import as_ids
from graphattn.ops.constants import WithConstants
from graphattn.ops.eager import is_eager
from graphattn.ops.gather import gather
from graphattn.ops.values import checked_range
from graphattn.transforms.virtual_node import VIRTUAL

_STEEPEST = 6  # A head near this power gives two hops a sixtieth of the weight of one.


class DistanceBias(TableBias, WithConstants):
    """A score per head for ``edge_distance``: a hop count, 0 for itself and -1 for unreachable.

    - ``mode="learned"``: ``weight[d, h]``. The rows ``max_distance + 1`` and ``max_distance + 2``
      serve all farther pairs, and the unreachable ones. It starts as ``-power[h] * log(d)`` from
      one hop on, so that some heads begin with a node's neighbours, and others with all pairs.
    - ``mode="linear"``: ``-slope[h] * d``, with ALiBi's fixed slopes. Farther and unreachable pairs
      count as ``max_distance + 1`` and ``max_distance + 2`` hops. With ``max_distance=None`` the
      penalty has no end, and unreachable pairs are masked.
    - ``mode="bucket"``: ``weight[bucket(d), h]``. Half of the ``num_buckets`` (at most 32 by
      default) hold one distance each, and the rest widen logarithmically up to ``max_distance``.
      One more row serves unreachable pairs.

    A pair with the virtual node (-2) gets 0, which no other pair shares. The softmax sees only
    differences, so the learned rows set how much attention that node gets.

    >>> bias = DistanceBias(3, mode="linear")
    >>> bias.setup(heads=2)
    >>> bias(torch.tensor([1, 2])) * 256
    tensor([[-16.,  -1.],
            [-32.,  -2.]])
    """

    slopes: Tensor

    def __init__(
        self, max_distance: int | None, *, mode: str = "learned", num_buckets: int | None = None
    ) -> None:
        check_choice("mode", mode, ("learned", "linear", "bucket"))
        if max_distance is not None or mode != "linear":
            max_distance = check_count("max_distance", max_distance)
        if mode == "bucket":
            num_buckets = _checked_buckets(num_buckets, max_distance or 0)
        elif num_buckets is not None:
            raise InputError(f"num_buckets has no use with {mode=}. Pass mode='bucket'.")
        rows = {"learned": (max_distance or 0) + 3, "bucket": (num_buckets or 0) + 1, "linear": 0}
        super().__init__(rows[mode])
        self.max_distance, self.mode, self.num_buckets = max_distance, mode, num_buckets

    def setup(self, heads: int) -> None:
        super().setup(heads)
        if self.mode == "linear":
            self._register_constant("slopes", alibi_slopes(heads))

    @torch.no_grad()
    def reset_parameters(self) -> None:
        super().reset_parameters()
        for weight in self.parameters() if self.mode == "learned" else ():
            hops, heads = (torch.arange(n, device=weight.device) for n in weight.shape)
            powers = _STEEPEST * (heads + 0.5) / len(heads)
            weight.sub_(hops.clamp(min=1).log().outer(powers))

    def forward(self, edge_distance: Tensor) -> Tensor:
        self._require_setup()
        complaint = (
            "but a distance is a hop count from 0 up, -1 for unreachable or -2 for a virtual node."
        )
        distance = as_ids("edge_distance", edge_distance)
        is_readable = is_eager(distance, on_cpu=True) and distance.numel() > 0
        if self.mode == "learned" and is_readable and distance.min().item() >= 0:
            return gather(self.weight, distance.clamp(max=len(self.weight) - 2))
        distance = checked_range(distance, VIRTUAL, math.inf, "edge_distance", complaint)
        return self._score(distance).masked_fill((distance == VIRTUAL).unsqueeze(1), 0)

    def _score(self, distance: Tensor) -> Tensor:
        unreachable = distance < 0
        if self.max_distance is None:
            return self._penalty(distance).masked_fill(unreachable.unsqueeze(1), -torch.inf)
        if self.num_buckets is not None:
            bucket = log_bucket(distance, self.num_buckets, self.max_distance)
            return gather(self.weight, bucket.masked_fill(unreachable, self.num_buckets))
        hops = distance.clamp(max=self.max_distance + 1)
        hops = hops.masked_fill(unreachable, self.max_distance + 2)
        return self._penalty(hops) if self.mode == "linear" else gather(self.weight, hops)

    def _penalty(self, hops: Tensor) -> Tensor:
        return -self.slopes.to(hops.device) * hops.unsqueeze(1)

    def extra_repr(self) -> str:
        buckets = "" if self.num_buckets is None else f", num_buckets={self.num_buckets}"
        return f"max_distance={self.max_distance}, mode={self.mode!r}{buckets}"


def alibi_slopes(heads: int) -> Tensor:
    """``2 ** (-8 h / H)`` for ``h = 1 .. H``, where ``H`` is a power of two.

    Any other count takes those of the power below, then every other one of the power above.
    """
    below = 1 << (heads.bit_length() - 1)
    steps = [*range(2, 2 * below + 1, 2), *range(1, 2 * (heads - below), 2)]
    return torch.tensor([2 ** (-4 * step / below) for step in steps], device="cpu")


def log_bucket(distance: Tensor, num_buckets: int, max_distance: int) -> Tensor:
    """T5's bucket of each distance from 0 up."""
    exact = num_buckets // 2
    if max_distance <= exact:
        return distance.clamp(max=num_buckets - 1)
    share = (distance.clamp(min=exact) / exact).log() / math.log(max_distance / exact)
    wide = (exact + (share * (num_buckets - exact)).long()).clamp(max=num_buckets - 1)
    return torch.where(distance < exact, distance, wide)


def _checked_buckets(num_buckets: int | None, max_distance: int) -> int:
    if num_buckets is None:
        return min(32, max_distance + 1)
    return check_count("num_buckets", num_buckets, least=2)
