import pytest
import torch
from torch.testing import assert_close

from graphattn import DistanceBias, InputError


def rows_used(bias, distances):
    bias.setup(1)
    bias.weight.data = torch.arange(len(bias.weight)).float().unsqueeze(1)
    return bias(torch.tensor(distances)).flatten().tolist()


def test_farther_and_unreachable_have_one_entry_each():
    assert rows_used(DistanceBias(2), [0, 1, 2, 3, 99, -1]) == [0, 1, 2, 3, 3, 4]


def test_buckets_widen_logarithmically():
    # 4 exact buckets; then 4 that double: 4-7, 8-15, 16-31, 32 and up.
    bias = DistanceBias(64, mode="bucket", num_buckets=8)
    distances = [0, 3, 4, 7, 9, 15, 17, 31, 33, 64, 999, -1]
    assert rows_used(bias, distances) == [0, 3, 4, 4, 5, 5, 6, 6, 7, 7, 7, 8]


@pytest.mark.parametrize("hops", [1, 2, 3])
def test_default_buckets_tell_a_few_hops_apart(hops):
    distances = list(range(hops + 1))
    assert rows_used(DistanceBias(hops, mode="bucket"), distances) == distances


@pytest.mark.parametrize(("limit", "hops"), [(3, [0, 2, 4, 5]), (None, [0, 2, 9, torch.inf])])
def test_linear_mode_is_alibi(limit, hops):
    bias = DistanceBias(limit, mode="linear")
    bias.setup(6)
    slopes = 2.0 ** -torch.tensor([2, 4, 6, 8, 1, 3])
    torch.testing.assert_close(
        bias(torch.tensor([0, 2, 9, -1])), -torch.tensor(hops)[:, None] * slopes
    )
    assert not bias.state_dict()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: DistanceBias(0), "max_distance is 0"),
        (lambda: DistanceBias(None), "max_distance is None"),
        (lambda: DistanceBias(3, mode="buckets"), "Did you mean 'bucket'"),
        (lambda: DistanceBias(3, num_buckets=4), "mode='bucket'"),
        (lambda: rows_used(DistanceBias(3), [1, -3]), r"edge_distance\[1\] is -3"),
        (lambda: rows_used(DistanceBias(3), [1.5]), "must hold integers"),
    ],
)
def test_mistake_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_learned_table_starts_as_a_decay_that_is_steeper_from_head_to_head():
    bias = DistanceBias(8)
    bias.setup(3)
    expected = -torch.tensor([1.0, 1, 2, 8, 9, 10]).log().outer(torch.tensor([1.0, 3, 5]))
    for _ in range(2):
        assert_close(bias(torch.tensor([0, 1, 2, 8, 50, -1])), expected, rtol=0, atol=0.1)
        torch.nn.init.zeros_(bias.weight)
        bias.reset_parameters()
