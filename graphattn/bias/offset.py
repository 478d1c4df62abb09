"""A score for how far ahead or behind a key lies: T5's two-sided buckets (Raffel et al. 2020)."""

from torch import Tensor

from graphattn.bias.distance import log_bucket
from graphattn.bias.table import TableBias
from graphattn.errors import InputError, check_count
from graphattn.ops.arguments import as_ids
from graphattn.ops.gather import gather


class OffsetBias(TableBias):
    """``weight[bucket(edge_offset), h]``, where the offset of the edge ``j -> i`` is ``j - i``.

    The first half of the buckets serves offsets up to 0 and the second those above, each laid out
    as in ``DistanceBias(mode="bucket")``. That one, which has no sides, is T5's decoder bias.

    >>> bias = OffsetBias()
    >>> bias.setup(heads=4)
    >>> bias.weight.shape
    torch.Size([32, 4])
    """

    def __init__(self, max_distance: int = 128, *, num_buckets: int = 32) -> None:
        super().__init__(rows=check_count("num_buckets", num_buckets, least=4))
        if num_buckets % 2:
            raise InputError(f"num_buckets is {num_buckets}, but two sides need an even number.")
        self.max_distance, self.num_buckets = check_count("max_distance", max_distance), self._rows

    def forward(self, edge_offset: Tensor) -> Tensor:
        self._require_setup()
        offset, half = as_ids("edge_offset", edge_offset), self.num_buckets // 2
        bucket = log_bucket(offset.abs(), half, self.max_distance)
        return gather(self.weight, bucket + half * (offset > 0))

    def extra_repr(self) -> str:
        return f"max_distance={self.max_distance}, num_buckets={self.num_buckets}"
