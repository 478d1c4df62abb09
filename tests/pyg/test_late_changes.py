"""What changes between the forward and the backward pass: PyG's gradients, or a clear error."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv

from graphattn import InputError, accelerate

layers = pytest.mark.parametrize("cls", [GATConv, GATv2Conv, TransformerConv])


def assert_like_pyg(plain, step, tolerance=1e-4):
    """``step(conv, x, edge_index)`` returns the gradients to compare."""
    x, edge_index = torch.randn(1100, 16), torch.randint(1100, (2, 3000))
    both = plain, accelerate(deepcopy(plain))
    theirs, ours = (step(conv, x.clone(), edge_index.clone()) for conv in both)
    assert_close(ours, theirs, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-4), (torch.float16, 1e-2)])
@pytest.mark.parametrize("frozen", [False, True])
def test_layer_is_cast(dtype, tolerance, frozen):
    def step(conv, x, edge_index):
        conv.lin_key.requires_grad_(not frozen)
        loss = conv(x.requires_grad_(), edge_index).sin().sum()
        conv.to(dtype)
        return torch.autograd.grad(loss, x)

    assert_like_pyg(TransformerConv(16, 4, 4), step, tolerance)


@layers
def test_weights_are_updated_where_x_needs_no_gradient(cls):
    def step(conv, x, edge_index):
        loss = conv(x, edge_index).sin().mean()
        weights = [p for p in conv.parameters() if p.dim() == 2]
        with torch.no_grad():
            for weight in weights:
                weight.zero_()
        return torch.autograd.grad(loss, weights)

    assert_like_pyg(cls(16, 4, 4), step)


@layers
def test_frozen_layer_is_added_to_its_input_in_place(cls):
    def step(conv, x, edge_index):
        h = x.requires_grad_() * 2
        h += conv.requires_grad_(False)(h, edge_index)
        return torch.autograd.grad(h.sin().sum(), x)

    assert_like_pyg(cls(16, 4, 4), step)


@pytest.mark.parametrize("cls", [GATConv, GATv2Conv])
def test_edge_buffer_is_refilled(cls):
    def step(conv, x, edge_index):
        edge_attr = x[edge_index[0], :3].requires_grad_()
        loss = conv(x, edge_index, edge_attr).sin().sum()
        edge_index.zero_()
        return torch.autograd.grad(loss, edge_attr)

    assert_like_pyg(cls(16, 4, 4, edge_dim=3), step)


@pytest.mark.parametrize("name", ["x", "weight"])
def test_other_shape_never_reaches_a_kernel(name):
    conv, x = accelerate(TransformerConv(16, 4, 4)), torch.randn(5000, 16, requires_grad=True)
    loss = conv(x, torch.randint(9, (2, 30))).sum()
    (x if name == "x" else conv.lin_key.weight).data = torch.zeros(16, 2)
    with pytest.raises(InputError, match="changed its shape"):
        loss.backward()
