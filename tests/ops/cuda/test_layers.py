"""Whole layers on the Triton kernels: on the GPU if there is one, else interpreted."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv

from graphattn import GraphBiasAttention, RelationBias, accelerate
from graphattn.nn.core import derived
from graphattn.ops import last_path, sync
from graphattn.ops.sync import assume_static_graphs
from tests.laws.layers import GRAPH_LAYERS, over, random_graph
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    dense,
    gradients,
    graph,
    inputs_of,
    layer,
    with_derived_edges,
)

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
ON_TRITON = ("attention", "GATConv", "GATv2Conv", "TransformerConv")  # The interpreter is slow.


def assert_same_in_float32(out, model, expected, expected_model):
    found = {"out": out, **gradients(out, model)}
    wanted = {"out": expected, **gradients(expected, expected_model)}
    assert_close(found, wanted, atol=1e-4, rtol=1e-4, check_device=False, check_dtype=False)


@pytest.mark.parametrize("cls", [GATConv, GATv2Conv, TransformerConv])
def test_accelerated_layer_equals_pygs(cls, device):
    data, eager = graph(), cls(WIDTH, CHANNELS, HEADS, edge_dim=3)
    args = data.x.float(), data.edge_index, torch.randn(data.num_edges, 3)
    fused = accelerate(deepcopy(eager), backend="triton").to(device)
    assert_same_in_float32(fused(*(t.to(device) for t in args)), fused, eager(*args), eager)
    assert last_path().backend == "triton"


def test_layer_with_biases_equals_the_dense_formula(device):
    data, exact = graph(), layer(backend="triton")
    expected = dense(exact, data.x, data.edge_index, **inputs_of(data))
    conv = deepcopy(exact).to(device, torch.float32)
    data = data.apply(lambda t: t.to(device, torch.float32 if t.is_floating_point() else t.dtype))
    assert_same_in_float32(conv(data.x, data.edge_index, **inputs_of(data)), conv, expected, exact)


@over([layer for layer in GRAPH_LAYERS if layer.name in ON_TRITON])
def test_graph_that_is_refilled_unseen_gives_the_new_answer(layer, device, monkeypatch):
    """As a collective or a replayed CUDA graph refills it: no version counter moves."""
    old, new, exact = random_graph(0), random_graph(1), layer.built()
    expected, model = layer.run(exact, new), deepcopy(exact).to(device, torch.float32)
    for conv in model.modules():
        conv.backend = "triton"
    monkeypatch.setattr(sync, "_is_free_to_read", lambda _: False)
    monkeypatch.setattr(derived, "_is_filed_by_identity", lambda _: True)
    old = old.apply(lambda t: t.to(device, torch.float32 if t.is_floating_point() else t.dtype))
    layer.run(model, old)
    for name, value in new.items():
        old[name].data.copy_(value)
    out = layer.run(model, old)
    assert last_path().backend == "triton"
    assert_same_in_float32(out, model, expected, exact)


def without_a_sync(step):
    """The result of ``step`` when it is run for the second time."""
    step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        with assume_static_graphs():
            return step()
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.gpu
@with_derived_edges
def test_gat_makes_no_sync_although_it_makes_its_edges_anew(form, options):
    data, eager = graph(), GATConv(WIDTH, CHANNELS, HEADS, **options)
    fused = accelerate(deepcopy(eager)).cuda()
    x, edges = data.x.float().cuda(), form(data.edge_index).cuda()
    out = without_a_sync(lambda: fused(x, edges))
    assert_same_in_float32(out, fused, eager(data.x.float(), form(data.edge_index)), eager)


@pytest.mark.gpu
def test_relation_bias_makes_no_sync():
    data, conv = graph(), GraphBiasAttention(WIDTH, CHANNELS, HEADS, biases=[RelationBias(3)])
    expected = conv(data.x.float(), data.edge_index, edge_type=data.edge_type)
    fused, data = deepcopy(conv).cuda(), data.cuda()
    out = without_a_sync(lambda: fused(data.x.float(), data.edge_index, edge_type=data.edge_type))
    assert_same_in_float32(out, fused, expected, conv)
