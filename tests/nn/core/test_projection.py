import pytest
import torch
from torch_geometric.nn import Linear

from graphattn.nn.core.projection import add_skip, project
from graphattn.ops.cpu import linear as kernels

ROWS = 5000  # Enough for the path that bypasses the modules.


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("second_order", [False, True])
def test_equals_the_modules_in_values_and_gradients(bias, second_order):
    x, other = (torch.randn(ROWS, 5, dtype=torch.float64, requires_grad=True) for _ in range(2))
    linears = [Linear(5, 8, bias=bias).double() for _ in range(4)]
    linears[1].weight.requires_grad = False
    maps = list(zip(linears, (x, other, x, x), strict=True))
    leaves = [x, other, *(p for each in linears for p in each.parameters() if p.requires_grad)]
    fast = project(maps, 4, "auto")
    assert "SharedInput" in fast[0].grad_fn.name()

    found = []
    for (a, b, c, _), add in (
        (fast, add_skip),
        ([f(t).view(-1, 2, 4) for f, t in maps], torch.add),
    ):
        loss = add((a * b).flatten(1), c.flatten(1)).sin().sum()
        options = {"create_graph": second_order, "materialize_grads": True}
        grads = torch.autograd.grad(loss, leaves, **options)
        if second_order:
            grads = torch.autograd.grad(grads[0].square().sum(), leaves, **options)
        found.append((a, b, c, *grads))
    torch.testing.assert_close(*found)


def test_hooked_lazy_and_foreign_modules_are_called():
    x, hooked = torch.randn(ROWS, 5), Linear(5, 16)
    hooked.register_forward_hook(lambda module, args, out: out * 0)
    assert not project([(hooked, x)], 16, "auto")[0].any()
    for linear in (Linear(-1, 16), torch.nn.Sequential(Linear(5, 16), torch.nn.ReLU())):
        torch.testing.assert_close(project([(linear, x)], 16, "auto")[0][:, 0], linear(x))


@pytest.mark.parametrize("vectors", ["AVX2", "AVX512"])
@pytest.mark.parametrize("rows", [1, 11, 193, 2503])
@pytest.mark.parametrize(("widths", "bias"), [((48, 16, 80), True), ((32, 256, 64), False)])
def test_kernel_equals_float64_products(vectors, rows, widths, bias, monkeypatch):
    monkeypatch.setattr(kernels, "_VECTORS", vectors)
    x = torch.randn(widths[0], rows).t().requires_grad_(rows != 11)
    linears = [Linear(widths[0], width, bias=bias) for width in widths[1:]]
    leaves = [t for t in (x, *(p for f in linears for p in f.parameters())) if t.requires_grad]
    fast = project([(f, x) for f in linears], 8, "auto")
    assert fast[0].grad_fn.kernels is kernels
    exact = [x.double() @ f.weight.double().t() + (f.bias if bias else 0) for f in linears]
    found = []
    for outs in [t.flatten(1) for t in fast], [t.float() for t in exact]:
        found.append((outs, torch.autograd.grad(torch.cat(outs, 1).sin().mean(0).sum(), leaves)))
    torch.testing.assert_close(*found)
