"""A score for the distance between two places, in SchNet's radial basis (Schütt et al. 2017)."""

import torch
from torch import Tensor

from graphattn.bias.table import TableBias
from graphattn.bias.unknown import known_ends
from graphattn.errors import InputError, check_choice, check_count, check_positive
from graphattn.ops.contract import sum_dtype
from graphattn.ops.values import checked_range

_EARTH_RADIUS_KM = 6371.0088  # The mean radius.
_DEGREE = torch.pi / 180


class RadialBias(TableBias):
    """A learned smooth function, per head, of the distance ``d`` between ``pos_i`` and ``pos_j``::

        bias[e, h] = (1 + cos(pi * d / cutoff)) / 2 * sum over b of weight[b, h] * gaussian_b(d)

    The Gaussians are spaced evenly from 0 to ``cutoff``, one standard deviation apart. The bias
    fades to 0 at ``cutoff``, and is 0 beyond it and where an end's ``pos`` holds NaN.

    >>> from graphattn import GraphBiasAttention
    >>> conv = GraphBiasAttention(8, 4, heads=2, biases=[RadialBias(1500, metric="haversine")])
    >>> suva_and_apia = torch.tensor([[-18.1, 178.4], [-13.8, -171.8]])
    >>> conv(torch.randn(2, 8), torch.tensor([[0], [1]]), pos=suva_and_apia).shape
    torch.Size([2, 8])

    Args:
        cutoff: The distance from which all edges score alike. It removes no edge.
        num_basis: The number of Gaussians.
        metric: ``"euclidean"`` takes ``pos`` of ``[N, D]`` or ``[N]``. ``"haversine"`` takes
            latitude and longitude in degrees, and measures along the Earth's surface in km.
    """

    def __init__(self, cutoff: float, *, num_basis: int = 16, metric: str = "euclidean") -> None:
        super().__init__(rows=check_count("num_basis", num_basis))
        check_positive("cutoff", cutoff)
        check_choice("metric", metric, ("euclidean", "haversine"))
        self.cutoff, self.num_basis, self.metric = cutoff, self._rows, metric

    def forward(self, pos_i: Tensor, pos_j: Tensor) -> Tensor:
        self._require_setup()
        self._check_shapes(pos_i, pos_j)
        dtype = sum_dtype(torch.promote_types(torch.result_type(pos_i, pos_j), self.weight.dtype))
        rows = (
            pos.to(dtype) if pos.dim() == 2 else pos.to(dtype)[:, None] for pos in (pos_i, pos_j)
        )
        target, source, known = known_ends("pos", *rows)
        if self.metric == "haversine":
            distance = _great_circle_km(target, source)
        else:
            distance = _root((target - source).square().sum(dim=1))
        return torch.where(known, self.at(distance), 0)

    def at(self, distance: Tensor) -> Tensor:
        """The bias at each of these ``[E]`` distances, as ``[E, H]``."""
        self._require_setup()
        weight = self.weight.to(sum_dtype(self.weight.dtype))
        share = (distance / self.cutoff).clamp(max=1).to(weight.dtype).unsqueeze(1)
        centres = torch.arange(self.num_basis, device=share.device)
        # Clamped, since exp is slow where its result is subnormal.
        offsets = (share * max(self.num_basis - 1, 1) - centres).clamp(-9, 9)
        return (1 + torch.cos(torch.pi * share)) / 2 * (torch.exp(-offsets.square() / 2) @ weight)

    def _check_shapes(self, pos_i: Tensor, pos_j: Tensor) -> None:
        if pos_i.shape != pos_j.shape:
            raise InputError(
                f"pos has rows of shape {list(pos_j.shape[1:])} for the sources and "
                f"{list(pos_i.shape[1:])} for the targets. Give both the same coordinates."
            )
        on_earth = self.metric == "haversine"
        if pos_i.dim() not in (1, 2) or (on_earth and pos_i.shape[1:] != (2,)):
            wanted = "[N, 2]: latitude and longitude in degrees" if on_earth else "[N, D] or [N]"
            raise InputError(
                f"pos has rows of shape {list(pos_i.shape[1:])}, but it must be {wanted}."
            )

    def extra_repr(self) -> str:
        return f"cutoff={self.cutoff}, num_basis={self.num_basis}, metric={self.metric!r}"


def _great_circle_km(target: Tensor, source: Tensor) -> Tensor:
    complaint = "but it must lie between -90 and 90. If longitude comes first, pass pos.flip(1)."
    lat_i, lat_j = (
        checked_range(pos[:, 0], -90, 90, f"The latitude at the {side} of edge", complaint)
        for side, pos in (("target", target), ("source", source))
    )
    along, across = (lat_i - lat_j) * _DEGREE, (target[:, 1] - source[:, 1]) * _DEGREE
    shrink = (lat_i * _DEGREE).cos() * (lat_j * _DEGREE).cos()
    haversine = (along / 2).sin().square() + shrink * (across / 2).sin().square()
    return 2 * _EARTH_RADIUS_KM * torch.atan2(_root(haversine), _root(1 - haversine))


def _root(square: Tensor) -> Tensor:
    """The square root, with a gradient of 0 where it would be infinite: on a self loop."""
    is_positive = square > 0
    return torch.where(is_positive, torch.where(is_positive, square, 1).sqrt(), 0)
