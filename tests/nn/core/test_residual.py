"""A block's kernel against its modules, called in float64."""

from copy import deepcopy

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.nn import GELU, Dropout, LayerNorm, ReLU, Sequential, Tanh
from torch.testing import assert_close
from torch_geometric.nn import Linear

from graphattn.nn.core.residual import add_and_norm
from graphattn.ops.cpu import linear

pytestmark = pytest.mark.skipif(linear._TILE is None, reason="this processor uses torch's products")
WIDTHS = st.sampled_from([3, 15, 16, 17, 64, 200, 256])


def block(channels, width, hidden, activation=GELU, p=0.0):
    after = Sequential(Linear(channels, width), Dropout(p))
    steps = LayerNorm(width), Linear(width, hidden), activation(), Linear(hidden, width, bias=False)
    modules = torch.nn.ModuleList([after, Sequential(*steps, Dropout(p)), LayerNorm(width)])
    for parameter in modules.parameters():
        parameter.data += torch.randn_like(parameter) / 8
    return modules


def results(modules, h, x, backend, used=(0, 1), second_order=False):
    dtype = modules[2].weight.dtype
    leaves = [t.to(dtype).requires_grad_() for t in (h.clone(), x.clone())]
    torch.manual_seed(0)
    outs = add_and_norm(*leaves, modules[:2], modules[2], backend)
    loss = sum((outs[n] + n).sin().sum() for n in used)
    leaves += [p for p in modules.parameters() if p.requires_grad]
    grads = torch.autograd.grad(loss, leaves, create_graph=second_order, materialize_grads=True)
    if second_order:
        grads = torch.autograd.grad(grads[1].square().sum(), leaves, materialize_grads=True)
    return [*outs, *grads]


def assert_agree(found, exact):
    for ours, theirs in zip(found, exact, strict=True):
        size = max(float(theirs.detach().abs().max()), 1)
        assert_close(ours, theirs, rtol=0, atol=1e-4 * size, check_dtype=False)


@settings(max_examples=25)
@given(
    rows=st.sampled_from([(1,), (7,), (3, 11), (253,), (1100,)]),
    widths=st.tuples(WIDTHS, WIDTHS, WIDTHS),
    used=st.sampled_from([(0,), (1,), (0, 1)]),
)
@example(rows=(1100,), widths=(64, 64, 256), used=(0, 1))
@example(rows=(1100,), widths=(256, 3, 3), used=(0, 1))
@example(rows=(9000,), widths=(17, 64, 200), used=(0, 1))
def test_any_shape(rows, widths, used):
    torch.manual_seed(0)
    modules, h, x = block(*widths), torch.randn(*rows, widths[1]), torch.randn(*rows, widths[0])
    found = results(modules, h, x, "cpu", used)
    assert "AddAndNorm" in found[0].grad_fn.name()
    assert_agree(found, results(deepcopy(modules).double(), h, x, "reference", used))
    with torch.no_grad():  # The inner values then have room for only a few blocks of rows.
        assert_close(add_and_norm(h, x, modules[:2], modules[2], "cpu"), found[:2], rtol=0, atol=0)


@pytest.mark.parametrize("second_order", [False, True])
@pytest.mark.parametrize("activation", [GELU, ReLU])
@pytest.mark.parametrize("p", [0.0, 0.3, 1.0])
def test_a_seed_drops_what_the_modules_would(p, activation, second_order):
    modules, (h, x) = block(20, 20, 40, activation, p), torch.randn(2, 20, 50).mT
    modules[1][1].weight.requires_grad = False
    found, exact = (results(modules, h, x, b, (0, 1), second_order) for b in ("cpu", "reference"))
    assert "AddAndNorm" in found[0].grad_fn.name()
    assert_agree(found, exact)


def test_gelu_and_its_slope_are_right_far_from_zero():
    steps = Sequential(Linear(1, 1), GELU(), Linear(1, 1))
    for parameter in steps.parameters():
        parameter.data.fill_(parameter.dim() - 1)
    x = torch.cat([torch.linspace(-15, 15, 999), torch.tensor([-1e30, 1e30, torch.nan])])
    x, exact = (x.to(dtype).unsqueeze(1).requires_grad_() for dtype in (torch.float, torch.double))
    out, expected = add_and_norm(0 * x.detach(), x, [steps], LayerNorm(1), "cpu")[0], GELU()(exact)
    assert "AddAndNorm" in out.grad_fn.name()
    close = dict(rtol=1e-6, atol=1e-6, check_dtype=False, equal_nan=True)
    assert_close(out, expected, **close)
    slopes = (
        torch.autograd.grad(y.sum(), leaf)[0][:999] for y, leaf in [(out, x), (expected, exact)]
    )
    assert_close(*slopes, **close)


@pytest.mark.parametrize(
    "change",
    [
        lambda m: m[1].__setitem__(2, Tanh()),
        lambda m: m[1].__setitem__(2, GELU("tanh")),
        lambda m: m[1].insert(0, ReLU()),
        lambda m: m[1].insert(3, Dropout(0.5)),
        lambda m: m[1].__setitem__(0, LayerNorm(8, eps=0.5)),
        lambda m: m[1].__setitem__(0, LayerNorm(8, elementwise_affine=False)),
        lambda m: m[1][1].register_forward_hook(lambda _, args, out: 2 * out),
        lambda m: m[1].register_forward_hook(lambda _, args, out: 2 * out),
        lambda m: setattr(m[2], "forward", torch.tanh),
        lambda m: m[1].append(GELU()),
        lambda m: m[0].__setitem__(0, Linear(8, 1)),
    ],
)
def test_a_changed_block_gives_what_its_modules_give(change):
    modules, h, x = block(8, 8, 16), torch.randn(30, 8), torch.randn(30, 8)
    change(modules)
    assert_agree(*(results(modules, h, x, backend) for backend in ("cpu", "reference")))


def test_same_bits_on_any_number_of_threads(monkeypatch):
    modules, h, found = block(64, 64, 256), torch.randn(1500, 64), []
    for threads in 1, 3:
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        found.append(results(modules, h, h, "cpu"))
    assert_close(*found, rtol=0, atol=0)
