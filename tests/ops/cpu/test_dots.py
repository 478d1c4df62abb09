import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from graphattn import InputError
from graphattn.ops.cpu import head_dots


@settings(max_examples=15)
@given(
    shape=st.sampled_from([(0, 2, 3), (7, 1, 1), (9, 3, 5), (700, 2, 131)]),
    count=st.integers(1, 2),
    second_order=st.booleans(),
)
def test_equals_torchs_products_in_values_and_gradients(shape, count, second_order):
    torch.manual_seed(0)
    nodes = torch.randn(shape[::-1]).double().permute(2, 1, 0).requires_grad_()
    vectors = [torch.randn(1, *shape[1:]).double().requires_grad_() for _ in range(count)]
    found = []
    for dots in head_dots(nodes, *vectors), [(nodes * t).sum(2, keepdim=True) for t in vectors]:
        loss = torch.cat(dots).sin().sum()
        grads = torch.autograd.grad(loss, [nodes, *vectors], create_graph=second_order)
        if second_order:
            grads = torch.autograd.grad(grads[0].square().sum(), [nodes, *vectors])
        found.append((*dots, *grads))
    assert_close(*found)


def test_vector_of_another_shape_is_refused():
    with pytest.raises(InputError, match=r"shape \[1, 2, 3\]"):
        head_dots(torch.ones(5, 2, 4), torch.ones(1, 2, 3))
