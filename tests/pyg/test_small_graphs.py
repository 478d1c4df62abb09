"""The calls that PyG's own code takes on a small graph: RGAT's, and GAT's with weights."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, RGATConv

from graphattn import InputError, accelerate
from graphattn.ops import last_path

pytestmark = [pytest.mark.unforced, pytest.mark.parametrize("cls", [GATConv, GATv2Conv, RGATConv])]


def case(cls, edges):
    """A layer, ``x``, ``edge_index``, and the options of a call."""
    options = {"edge_type": torch.zeros(edges).long()} if cls is RGATConv else {}
    graph = torch.randn(9, 5), torch.randint(9, (2, edges))
    return cls(5, 4, 2), *graph, options | {"return_attention_weights": True}


@pytest.mark.parametrize(
    ("edges", "backend", "path"),
    [(30, "auto", "message"), (30, "cpu", "cpu"), (9000, "auto", "cpu")],
)
def test_small_graph_goes_to_pyg_unless_a_kernel_is_named(cls, edges, backend, path):
    eager, *graph, options = case(cls, edges)
    out = accelerate(deepcopy(eager), backend=backend)(*graph, **options)
    assert last_path().backend == path
    assert_close(out, eager(*graph, **options))


def test_small_graph_still_gets_its_inputs_and_its_errors(cls):
    eager, x, edge_index, options = case(cls, 30)
    conv, keep = accelerate(eager), (edge_index[1] != 3) | (edge_index[0] == 3)
    _, (seen, weights) = conv(x, edge_index, edge_keep=keep, **options)
    assert not weights[(seen[1] == 3) & (seen[0] != 3)].any()
    with pytest.raises(InputError, match="x has 4 channels"):
        conv(x[:, :4], edge_index, **options)
    edge_index[0, 3] = 9
    with pytest.raises(InputError, match="source 9"):
        conv(x, edge_index, **options)


def test_int32_edges_give_the_gradients_of_int64_ones(cls):
    """torch 2.13's ``gather``, behind PyG's sums, misreads an expanded int32 index."""
    eager, x, edge_index, options = case(cls, 30)
    found = []
    for conv, graph in (eager, edge_index), (accelerate(deepcopy(eager)), edge_index.int()):
        out, _ = conv(x.requires_grad_(), graph, **options)
        found.append(torch.autograd.grad(out.sin().sum(), x))
    assert last_path().backend == "cpu"
    assert_close(*found)
