import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn import GATConv
from torch_geometric.utils import add_self_loops, remove_self_loops

from graphattn import InputError, accelerate
from graphattn.ops.cpu import with_loops
from tests.ops.cases import random_edges


@settings(max_examples=30)
@given(
    nodes=st.integers(1, 9),
    edges=st.integers(0, 30),
    width=st.sampled_from([1, 5, 131]),
    dtype=st.sampled_from([torch.int32, torch.int64]),
)
def test_loops_and_their_features_are_pygs(nodes, edges, width, dtype):
    torch.manual_seed(nodes + edges)
    own, edge_attr = random_edges(nodes, nodes, edges), torch.randn(edges, width).double()
    edge_attr[own[0] == own[1]] = torch.nan
    edge_attr.requires_grad_()
    index, bias, features = with_loops(own.to(dtype), nodes, edge_attr, torch.float64)
    kept = bias[:, 0] == 0
    assert (bias[~kept] == -torch.inf).all()
    assert not features[~kept].any()

    found = []
    pygs = add_self_loops(*remove_self_loops(own, edge_attr), "mean", nodes)
    for graph, rows in (index[:, kept].long(), features[kept]), pygs:
        (slope,) = torch.autograd.grad(rows.sin().sum(), edge_attr, create_graph=True)
        found.append((graph, rows, slope, torch.autograd.grad(slope.square().sum(), edge_attr)))
    assert_close(*found)


@pytest.mark.parametrize("target", [-1, 9, 2**40])
def test_edge_to_no_node_is_named(target):
    conv, edge_index = accelerate(GATConv(5, 4, edge_dim=3)), random_edges(9, 9, 30)
    edge_index[1, 7] = target
    with pytest.raises(InputError, match=f"Edge 7 .* target {target}"):
        conv(torch.randn(9, 5), edge_index, torch.randn(30, 3))
