import pytest
import torch

from graphattn import InputError
from graphattn.bias import OffsetBias


def test_offsets_fall_in_t5s_buckets():
    # With 16 buckets a side, bucket 8 + m starts at 8 * 16 ** (m / 8), rounded up.
    starts = torch.tensor([*range(8), 8, 12, 16, 23, 32, 46, 64, 91])
    offset = torch.arange(-300, 301)
    bucket = (offset.abs().unsqueeze(1) >= starts).sum(1) - 1 + 16 * (offset > 0)
    bias = OffsetBias()
    bias.setup(heads=2)
    assert torch.equal(bias(offset), bias.weight[bucket])


def test_odd_number_of_buckets_is_refused():
    with pytest.raises(InputError, match="even number"):
        OffsetBias(num_buckets=7)
