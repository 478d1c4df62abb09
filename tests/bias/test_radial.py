import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from graphattn import InputError, RadialBias
from graphattn.testing import check_bias


def radial(cutoff, **options):
    bias = RadialBias(cutoff, **options)
    bias.setup(2)
    torch.nn.init.normal_(bias.weight)
    return bias.double()


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def on_earth(bias, here, there):
    return bias(doubles([here]), doubles([there]))


def test_formula():
    bias = radial(10, num_basis=3)
    gaussians = doubles([math.exp(-0.5), 1, math.exp(-0.5)])
    value = bias(torch.tensor([[0, 0], [0, 0], [0, 0]]), torch.tensor([[3, 4], [6, 8], [60, 0]]))
    assert_close(value[0], gaussians @ bias.weight / 2)
    assert not value[1:].any()
    assert_close(bias(doubles([7]), doubles([2])), value[:1])


@pytest.mark.parametrize(
    ("here", "there", "degrees"),
    [
        ((0, 179.5), (0, -179.5), 1),
        ((0, 359), (0, 2), 3),
        ((90, 0), (90, 120), 0),
        ((-89, 10), (-89, -170), 2),
        ((90, 77), (0, -5), 90),
        ((30, 20), (-30, -160), 180),
    ],
)
def test_great_circle_crosses_the_date_line_and_the_poles(here, there, degrees):
    bias = radial(30_000, metric="haversine")
    assert_close(on_earth(bias, here, there), bias.at(doubles([degrees * 111.19508])))


@given(*[st.tuples(st.floats(-90, 90), st.floats(-360, 360))] * 2)
def test_great_circle_equals_the_angle_between_unit_vectors(here, there):
    lat, lon = doubles([here, there]).deg2rad().t()
    a, b = torch.stack([lat.cos() * lon.cos(), lat.cos() * lon.sin(), lat.sin()], dim=1)
    km = 6371.0088 * torch.atan2(torch.linalg.cross(a, b).norm(), a @ b)
    bias = radial(30_000, metric="haversine")
    assert_close(on_earth(bias, here, there), bias.at(km[None]), atol=1e-6, rtol=0)


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_gradients_are_right_and_stay_finite_on_loops_poles_and_antipodes(metric):
    bias = radial(25_000 if metric == "haversine" else 200, metric=metric)
    ends = [(40 * torch.rand(5, 2).double()).requires_grad_() for _ in "ij"]
    assert torch.autograd.gradcheck(bias, ends)
    pos = torch.tensor([[90, 0], [-90, 5], [0, 180], [0, 0], [0, -180], [torch.nan, 3]])
    check_bias(bias.float(), pos=pos, edge_index=torch.ones(6, 6).nonzero().t())


@pytest.mark.parametrize("metric", ["euclidean", "haversine"])
def test_unknown_place_adds_nothing(metric):
    here, there = (
        doubles([[0, torch.nan], [0, 0], [0, 0]]),
        doubles([[0, 0], [torch.nan, 0], [0, 0]]),
    )
    assert radial(5, metric=metric)(here, there).any(dim=1).tolist() == [False, False, True]


def test_far_coordinates_keep_their_precision_beside_narrower_weights():
    bias = radial(2).float()
    assert_close(bias(doubles([1e9]), doubles([1e9 + 1])), bias.at(torch.ones(1)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: RadialBias(0), "cutoff is 0"),
        (lambda: RadialBias(1, num_basis=0), "num_basis is 0"),
        (lambda: RadialBias(1, metric="haversin"), "Did you mean 'haversine'"),
        (lambda: on_earth(radial(9, metric="haversine"), (-105, 40), (0, 0)), r"pos.flip\(1\)"),
        (lambda: on_earth(radial(9, metric="haversine"), (1, 2, 3), (0, 0, 0)), r"\[N, 2\]"),
        (lambda: on_earth(radial(9), (1, 2, 3), (0, 0)), "the same coordinates"),
        (lambda: on_earth(radial(9), (1, math.inf), (0, 0)), "must be finite"),
    ],
)
def test_mistake_is_named(make, message):
    with pytest.raises(InputError, match=message):
        make()
