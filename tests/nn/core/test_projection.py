import pytest
import torch
from torch_geometric.nn import Linear

from graphattn.nn.core.projection import add_skip, project

ROWS = 5000  # Enough for the path that bypasses the modules.


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("second_order", [False, True])
def test_equals_the_modules_in_values_and_gradients(bias, second_order):
    x, other = (torch.randn(ROWS, 5, dtype=torch.float64, requires_grad=True) for _ in range(2))
    linears = [Linear(5, 8, bias=bias).double() for _ in range(4)]
    linears[1].weight.requires_grad = False
    maps = list(zip(linears, (x, other, x, x), strict=True))
    leaves = [x, other, *(p for each in linears for p in each.parameters() if p.requires_grad)]
    fast = project(maps)
    assert "SharedInput" in fast[0].grad_fn.name()

    found = []
    for (a, b, c, _), add in ((fast, add_skip), ([f(t) for f, t in maps], torch.add)):
        loss = add(a * b, c).sin().sum()
        options = {"create_graph": second_order, "materialize_grads": True}
        grads = torch.autograd.grad(loss, leaves, **options)
        if second_order:
            grads = torch.autograd.grad(grads[0].square().sum(), leaves, **options)
        found.append((a, b, c, *grads))
    torch.testing.assert_close(*found)


def test_hooked_lazy_and_foreign_modules_are_called():
    x, hooked = torch.randn(ROWS, 5), Linear(5, 16)
    hooked.register_forward_hook(lambda module, args, out: out * 0)
    assert not project([(hooked, x)])[0].any()
    for linear in (Linear(-1, 16), torch.nn.Sequential(Linear(5, 16), torch.nn.ReLU())):
        torch.testing.assert_close(project([(linear, x)])[0], linear(x))
