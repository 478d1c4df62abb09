import pytest
import torch
from torch_geometric.nn import Linear

from graphattn.nn.core.projection import project

ROWS = 5000  # Enough for the path that bypasses the modules.


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("frozen", [False, True])
@pytest.mark.parametrize("second_order", [False, True])
def test_equals_the_modules_in_values_and_gradients(dtype, bias, frozen, second_order):
    x = torch.randn(5, ROWS, dtype=dtype).t().requires_grad_()
    *linears, skip = (Linear(5, 16, bias=bias).to(dtype) for _ in range(4))
    linears[1].weight.requires_grad = not frozen
    leaves = [x, *(p for f in (*linears, skip) for p in f.parameters() if p.requires_grad)]
    fast = project(x, linears, 4, "auto", skip)
    assert "SharedInput" in fast[0].grad_fn.name()

    found = []
    for a, b, c, d in fast, [*(f(x).view(-1, 4, 4) for f in linears), skip(x)]:
        loss = ((a * b + (0 if frozen else c)).flatten(1) + d).sin().mean()
        options = {"create_graph": second_order, "materialize_grads": True}
        grads = torch.autograd.grad(loss, leaves, **options)
        if second_order:
            grads = torch.autograd.grad(grads[0].square().sum() * ROWS, leaves, **options)
        found.append((a, b, c, d, *grads))
    torch.testing.assert_close(*found)


def test_hooked_lazy_and_foreign_modules_are_called():
    x, hooked = torch.randn(ROWS, 5), Linear(5, 16)
    hooked.register_forward_hook(lambda module, args, out: out * 0)
    assert not project(x, [hooked], 16, "auto")[0].any()
    for linear in (Linear(-1, 16), torch.nn.Sequential(Linear(5, 16), torch.nn.ReLU())):
        torch.testing.assert_close(project(x, [linear], 16, "auto")[0][:, 0], linear(x))


def test_weight_with_other_strides_is_read_as_it_is():
    x, linear = torch.randn(ROWS, 5), Linear(5, 16)
    linear.weight.data = torch.randn(5, 16).t()
    torch.testing.assert_close(project(x, [linear], 16, "auto")[0][:, 0], linear(x))
