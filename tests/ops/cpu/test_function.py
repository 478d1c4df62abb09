"""An eager call as a node of the autograd graph: what it holds, and what it refuses."""

import weakref

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import Linear

from graphattn import GraphBiasAttention, InputError
from graphattn.ops import graph_attention, memory
from tests.ops.cases import GRAPHS, arguments, random_edges


def test_retained_graph_gives_the_same_gradients_again():
    conv, x = GraphBiasAttention(8, 4, 2), torch.randn(9, 8, requires_grad=True)
    out = conv(x, random_edges(9, 9, 30)).sin().sum()
    first, second = (torch.autograd.grad(out, x, retain_graph=keep) for keep in (True, False))
    assert_close(first, second, rtol=0, atol=0)
    with pytest.raises(RuntimeError, match="a second time"):
        torch.autograd.grad(out, x)


def test_gradients_take_the_memory_of_spent_operands(monkeypatch):
    given = arguments(GRAPHS["random"]())
    leaves = {name: given[name].requires_grad_() for name in ("q", "k", "v", "bias")}
    copies = {name: t + 0 for name, t in leaves.items()}
    alive = {name: weakref.ref(t.untyped_storage()) for name, t in copies.items()}
    out, seen, empty = graph_attention(**given | copies), [], memory.empty
    del copies

    def noting(*shape, dtype):
        seen.append({name for name, storage in alive.items() if storage() is not None})
        return empty(*shape, dtype=dtype)

    monkeypatch.setattr(memory, "empty", noting)
    out.backward(torch.ones_like(out))
    assert seen == [{"q", "k", "v"}, {"q", "k", "v"}, {"q", "k"}, {"q"}]


@pytest.mark.parametrize("autocast", [False, True])
def test_one_tensor_as_edge_k_and_edge_v_has_one_gradient(autocast, monkeypatch):
    given, shapes, empty = arguments(GRAPHS["random"](), edge_k=2), [], memory.empty
    with torch.autocast("cpu", enabled=autocast):
        out = graph_attention(**given, edge_v=given["edge_k"].requires_grad_())

    def noting(*shape, dtype):
        shapes.append(shape)
        return empty(*shape, dtype=dtype)

    monkeypatch.setattr(memory, "empty", noting)
    out.backward(torch.ones_like(out))
    assert shapes.count((70, 2, 4)) == 1 + autocast  # A half type is widened first.


def test_output_is_no_view_and_can_be_changed_in_place():
    conv, x = GraphBiasAttention(8, 4, 2), torch.randn(9, 8, requires_grad=True)
    edge_index = random_edges(9, 9, 30)
    out = conv(x, edge_index)
    assert out._base is None
    expected = torch.autograd.grad(conv(x, edge_index).relu().sum(), x)
    assert_close(torch.autograd.grad(out.relu_().sum(), x), expected)


@pytest.mark.parametrize("name", ["lin_query", "lin_key", "lin_value", "lin_edge", "lin_skip"])
@pytest.mark.parametrize("width", [4, 6, 12])
def test_map_of_another_width_never_reaches_a_kernel(name, width):
    conv = GraphBiasAttention(8, 4, 2, edge_dim=8)
    setattr(conv, name, Linear(8, width, bias=False))
    with pytest.raises((InputError, RuntimeError), match=r"shape|size|multiply"):
        conv(torch.randn(9, 8), random_edges(9, 9, 30), torch.randn(30, 8))


def test_operand_that_shrinks_before_the_backward_pass_is_refused():
    given = arguments(GRAPHS["random"]())
    out = graph_attention(**given | {"k": given["k"].requires_grad_()})
    given["k"].data = torch.zeros(1, 2, 4)
    with pytest.raises(InputError, match="changed its shape"):
        out.sum().backward()
