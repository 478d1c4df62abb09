import pytest
import torch

from graphattn import ElevationBias, InputError

TARGET, SOURCE = torch.tensor([1000.0, 1500, 0, 700]), torch.tensor([1250.0, 1000, 8000, 700])


@pytest.mark.parametrize(
    ("penalize", "expected"),
    [
        ("higher_source", [-0.5, 0, -10, 0]),
        ("higher_target", [0, -1, 0, 0]),
        ("both", [-0.5, -1, -10, 0]),
    ],
)
def test_formula(penalize, expected):
    value = ElevationBias(2.0, penalize=penalize)(TARGET, SOURCE)
    assert value.flatten().tolist() == pytest.approx(expected)


def test_unsigned_integers_and_columns_are_read_as_numbers():
    low, high = torch.tensor([[10]], dtype=torch.uint8), torch.tensor([[200]], dtype=torch.uint8)
    assert ElevationBias(scale=100.0, penalize="both")(high, low).item() == pytest.approx(-1.9)


def test_alpha_stays_positive_and_alive():
    bias = ElevationBias(per_head=True)
    bias.setup(3)
    optimizer = torch.optim.SGD(bias.parameters(), lr=10)
    for _ in range(5):
        optimizer.zero_grad()
        (-bias(TARGET, SOURCE)[0, :2].sum()).backward()
        optimizer.step()
    assert 0 < bias.alpha[0] < 0.1
    assert bias.alpha[2] == 1
    assert bias.log_alpha.grad[0] > 0


@pytest.mark.parametrize("penalize", ["higher_source", "higher_target", "both"])
def test_unknown_elevation_adds_nothing_and_spoils_no_gradient(penalize):
    bias, nan = ElevationBias(penalize=penalize), torch.nan
    target = torch.tensor([nan, 900, nan, -900], requires_grad=True)
    value = bias(target, torch.tensor([900, nan, nan, nan]))
    value.sum().backward()
    assert value.flatten().tolist() == target.grad.tolist() == [0] * 4
    assert bias.log_alpha.grad == 0


@pytest.mark.parametrize("value", [torch.inf, -torch.inf])
def test_infinite_elevation_is_an_error(value):
    with pytest.raises(InputError, match=r"source of edge\[1\] is -?inf, but it must be finite"):
        ElevationBias()(TARGET[:2], torch.tensor([0, value]))


@pytest.mark.parametrize("options", [{"alpha": 0}, {"scale": -1}, {"floor": 1}, {"penalize": "up"}])
def test_bad_option_is_named(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} is"):
        ElevationBias(**options)
