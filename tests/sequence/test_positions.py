import math

import pytest
import torch
from torch.testing import assert_close

from graphattn import InputError
from graphattn.sequence import rope, sinusoidal


@pytest.mark.parametrize("channels", [6, 5])
def test_sinusoidal_equals_its_formula_at_any_position(channels):
    positions = [0, 3, 10**6]
    expected = [
        [(math.sin, math.cos)[c % 2](p / 10000 ** (c // 2 * 2 / channels)) for c in range(channels)]
        for p in positions
    ]
    assert_close(sinusoidal(torch.tensor(positions), channels), torch.tensor(expected))


def test_rope_turns_a_pair_by_its_position():
    turned = rope(torch.tensor([1.0, 0.0]).expand(3, 1, 2))
    assert_close(turned[:, 0], torch.tensor([[math.cos(p), math.sin(p)] for p in range(3)]))


def test_rope_scores_depend_on_the_offset_alone():
    q, k = torch.randn(2, 5, 2, 8)

    def scores(start):
        positions = torch.arange(5) + start
        return torch.einsum("ihc,jhc->hij", rope(q, positions), rope(k, positions))

    assert_close(scores(10**6), scores(0))


def test_rope_refuses_what_it_cannot_turn():
    with pytest.raises(InputError, match="even C"):
        rope(torch.zeros(4, 2, 3))
    with pytest.raises(InputError, match=r"not \[4\]"):
        rope(torch.zeros(4, 2, 2), torch.arange(1))
