import pytest
import torch

import graphattn
from graphattn import DistanceBias, EdgeBias, ElevationBias, InputError, RelationBias
from graphattn.testing import BiasError, check_bias


def bias_of(forward, **parameters):
    bias = type("Mine", (EdgeBias,), dict(forward=forward))()
    for name, value in parameters.items():
        setattr(bias, name, torch.nn.Parameter(torch.tensor(value)))
    return bias


POS = torch.randn(6, 2, generator=torch.Generator().manual_seed(0))
RING = torch.tensor([[0, 1, 2, 3, 4, 5], [1, 2, 3, 4, 5, 0]])


def distance(_, pos_i, pos_j):
    return (pos_i - pos_j).square().sum(-1).sqrt()


def in_degree(_, edge_index_i):
    return torch.bincount(edge_index_i)[edge_index_i].float()


@pytest.mark.parametrize(
    ("bias", "inputs"),
    [
        (RelationBias(3), dict(edge_type=torch.tensor([0, 2, -1, 1]))),
        (DistanceBias(None, mode="linear"), dict(edge_distance=torch.tensor([0, 2, -1]))),
        (ElevationBias(per_head=True), dict(elevation=1000 * POS[:, 0], heads=3)),
        (ElevationBias(), dict(elevation=(1000 * POS[:, 0], 1000 * POS[:2, 1]))),
        (bias_of(distance), dict(pos=POS, edge_index=RING)),
        (bias_of(in_degree), {}),
        (
            bias_of(lambda _, x_i, edge_attr: x_i[:, 0] * edge_attr),
            dict(x=POS, edge_attr=POS[:, 1]),
        ),
        (bias_of(lambda _, pos_i, gain: gain * pos_i[:, 0]), dict(gain=2.0, pos=POS)),
    ],
)
def test_sound_bias_passes_and_nothing_is_changed(bias, inputs):
    state, random_state = (
        {k: t.clone() for k, t in bias.state_dict().items()},
        torch.get_rng_state(),
    )
    with torch.no_grad():
        graphattn.testing.check_bias(bias, **inputs)
    torch.testing.assert_close(dict(bias.state_dict()), state)
    assert torch.equal(torch.get_rng_state(), random_state)
    assert bias.training
    bias.setup(heads=7)


@pytest.mark.parametrize(
    ("bias", "message"),
    [
        (bias_of(lambda _, pos_i: pos_i), r"shape \[50, 2\], but 50 edges and 4 heads"),
        (bias_of(lambda _, pos: pos[:, 0]), r"shape \[6\]"),
        (bias_of(lambda _, pos_i: pos_i[:, 0] > 0), "torch.bool"),
        (
            bias_of(lambda _, pos_i, pos_j: 1 / distance(_, pos_i, pos_j)),
            r"Mine\[0, 0\] is inf",
        ),
        (bias_of(lambda _, pos_i: pos_i[:, 0].log()), "is nan"),
        (bias_of(distance), "with respect to pos is not finite"),
        (bias_of(lambda s, pos_i: s.gain.sqrt() * pos_i[:, 0], gain=0.0), "respect to gain"),
        (bias_of(lambda _, pos_i: pos_i[:, 0].cumsum(0)), "depends on the order"),
        (bias_of(lambda s, pos_i: s.gain * torch.arange(len(pos_i)), gain=0.0), "on the order"),
        (bias_of(lambda _, pos, edge_index_i: pos.mul_(2)[edge_index_i, 0]), "writes to its input"),
        (bias_of(lambda _, pos_i, wind_i: pos_i[:, 0]), "needs 'wind'"),
        (bias_of(in_degree), "given 'pos', which none of its biases uses"),
    ],
)
def test_faulty_bias_is_told_what_is_wrong(bias, message):
    with pytest.raises(BiasError, match=message):
        check_bias(bias, pos=POS)


@pytest.mark.parametrize(
    ("bias", "inputs", "message"),
    [
        (ElevationBias, {}, "not an instance of EdgeBias"),
        (bias_of(distance), dict(pos=POS[:3], edge_index=RING), "there are 3 source nodes"),
        (bias_of(distance), dict(pos=POS, edge_index=RING[:, :1]), "at least two edges"),
        (bias_of(distance), dict(pos=POS[:0]), "has no rows"),
        (RelationBias(9), dict(edge_type=torch.arange(9), edge_index=RING), "there are 6 edges"),
    ],
)
def test_bad_arguments_are_named(bias, inputs, message):
    with pytest.raises(InputError, match=message):
        check_bias(bias, **inputs)
