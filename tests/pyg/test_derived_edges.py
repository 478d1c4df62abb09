"""An edge list made anew at each call keeps one identity where plans are filed by identity."""

import gc
import weakref
from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv

from graphattn import accelerate
from graphattn.nn.accelerated.additive import AdditiveLayer
from graphattn.nn.core import derived, operation
from tests.pyg.support import CHANNELS, HEADS, WIDTH, assert_same, graph, shaken, with_derived_edges

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")


@pytest.fixture
def kernel_edges(monkeypatch):
    """Treats the CPU as an accelerator, and lists the edges that each call gives the kernel."""
    seen, attend = [], operation.attend

    def spy(given, edge_index, *args, **kwargs):
        seen.append((edge_index, edge_index._version))
        return attend(given, edge_index, *args, **kwargs)

    monkeypatch.setattr(derived, "_is_filed_by_identity", lambda origin: True)
    monkeypatch.setattr(AdditiveLayer, "_loop_kernels", lambda *_: None)
    monkeypatch.setattr(operation, "attend", spy)
    return seen


def layer_pair(**options):
    eager = shaken(GATConv(WIDTH, CHANNELS, HEADS, **options))
    return accelerate(deepcopy(eager)), eager


@with_derived_edges
def test_repeated_call_gives_the_kernel_the_same_tensor(form, options, kernel_edges):
    data, (fused, eager) = graph(), layer_pair(**options)
    edges = form(data.edge_index)
    with torch.inference_mode():
        fused(data.x, edges)
    assert_same(fused(data.x, edges), eager(data.x, edges), fused, eager)
    (first, version), (second, same_version) = kernel_edges
    assert second is first
    assert same_version == version


@pytest.mark.parametrize("is_recorded", [True, False])
def test_edit_reaches_the_kernel(is_recorded, kernel_edges):
    data, (fused, eager) = graph(), layer_pair()
    fused(data.x, data.edge_index)
    (data.edge_index if is_recorded else data.edge_index.data)[0, :2] = torch.tensor([6, 2])
    assert_close(fused(data.x, data.edge_index), eager(data.x, data.edge_index))
    assert not torch.equal(kernel_edges[1][0], kernel_edges[0][0])  # A backward pass may need it.


def test_derived_edges_go_with_their_graph_and_do_not_pile_up(kernel_edges):
    data, (fused, _) = graph(7, 60), layer_pair()
    for count in range(2, 60):
        fused(data.x, data.edge_index[:, :count])
    alive = [weakref.ref(edges) for edges, _ in kernel_edges]
    kernel_edges.clear()
    assert sum(ref() is not None for ref in alive) == 16
    del data
    gc.collect()
    assert not any(ref() is not None for ref in alive)
