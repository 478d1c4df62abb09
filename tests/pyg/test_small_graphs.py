from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv

from graphattn import InputError, accelerate
from graphattn.ops import last_path

pytestmark = [
    pytest.mark.unforced,
    pytest.mark.parametrize("cls", [GATConv, GATv2Conv, TransformerConv]),
]


def graph(edges, features=3):
    return torch.randn(9, 5), torch.randint(9, (2, edges)), torch.randn(edges, features)


@pytest.mark.parametrize(
    ("edges", "backend", "path"),
    [(30, "auto", "message"), (30, "cpu", "cpu"), (9000, "auto", "cpu")],
)
def test_small_graph_goes_to_pyg_unless_a_kernel_is_named(cls, edges, backend, path):
    eager, data = cls(5, 4, 2, edge_dim=3), graph(edges)
    out = accelerate(deepcopy(eager), backend=backend)(*data)
    assert last_path().backend == path
    assert_close(out, eager(*data))


def test_small_graph_still_gets_its_inputs_and_its_errors(cls):
    eager, (x, edge_index, edge_attr) = cls(5, 4, 2, edge_dim=3), graph(30)
    keep = (torch.rand(30) > 0.5) | (edge_index[0] == edge_index[1])
    conv = accelerate(deepcopy(eager))
    expected = eager(x, edge_index[:, keep], edge_attr[keep])
    assert_close(conv(x, edge_index, edge_attr, edge_keep=keep), expected)
    with pytest.raises(InputError, match="x has 4 channels"):
        conv(x[:, :4], edge_index, edge_attr)
    with pytest.raises(InputError, match="there are 30 edges"):
        conv(x, edge_index, edge_attr[:7])
    edge_index[0, 3] = 9
    with pytest.raises(InputError, match="source 9"):
        conv(x, edge_index, edge_attr)


def test_wide_edge_features_equal_pygs_and_stay_out_where_removed(cls):
    eager, (x, edge_index, edge_attr) = cls(5, 4, 2, edge_dim=48), graph(30, 48)
    keep = (torch.rand(30) > 0.3) | (edge_index[0] == edge_index[1])
    conv, found = accelerate(deepcopy(eager)), []
    edge_attr[~keep] = torch.nan
    leaves = x.requires_grad_(), edge_attr.requires_grad_()
    for layer, out in (
        (conv, conv(x, edge_index, edge_attr, edge_keep=keep)),
        (eager, eager(x, edge_index[:, keep], edge_attr[keep])),
    ):
        found.append((out, torch.autograd.grad(out.sin().sum(), [*leaves, *layer.parameters()])))
    assert_close(*found)
