"""A layer maps edge features per edge, or the kernel carries them. Each way gives the same."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close
from torch_geometric.nn import GATConv, GATv2Conv, TransformerConv

from graphattn import GraphBiasAttention, InputError, RelationBias, accelerate
from graphattn.nn.core.operation import Operation
from graphattn.ops import last_path

layers = pytest.mark.parametrize("cls", [GATConv, GATv2Conv, TransformerConv])


@pytest.fixture(scope="module", params=[True, False], ids=["per edge", "carried"])
def _each_way(request):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Operation, "_is_quicker_per_edge", lambda *_: request.param)
        yield


def graph(edges, features=3):
    x, edge_attr = torch.randn(9, 5).double(), torch.randn(edges, features).double()
    return x.requires_grad_(), torch.randint(9, (2, edges)), edge_attr.requires_grad_()


def derivatives(out, leaves):
    first = torch.autograd.grad(out.sin().sum(), leaves, retain_graph=True, materialize_grads=True)
    (slope,) = torch.autograd.grad(out.sin().sum(), leaves[0], create_graph=True)
    return out, first, torch.autograd.grad(slope.square().sum(), leaves, materialize_grads=True)


@layers
@pytest.mark.usefixtures("_each_way")
@pytest.mark.parametrize("removes", [False, True])
@pytest.mark.parametrize(("edges", "features"), [(0, 3), (30, 48), (400, 3)])
def test_layer_equals_pygs_whatever_a_removed_edge_holds(cls, edges, features, removes):
    eager, (x, edge_index, edge_attr) = cls(5, 4, 2, edge_dim=features), graph(edges, features)
    keep = (torch.rand(edges) >= 0.3 * removes) | (edge_index[0] == edge_index[1])
    conv = accelerate(deepcopy(eager.double()))
    edge_attr.data[~keep] = torch.nan
    out = conv(x, edge_index, edge_attr, **({"edge_keep": keep} if removes else {}))
    assert last_path().backend == "cpu"
    assert_close(
        derivatives(out, [x, edge_attr, *conv.parameters()]),
        derivatives(
            eager(x, edge_index[:, keep], edge_attr[keep]), [x, edge_attr, *eager.parameters()]
        ),
    )


@pytest.mark.usefixtures("_each_way")
@settings(max_examples=12)
@given(
    kv_heads=st.sampled_from([1, 2]),
    num_relations=st.sampled_from([None, 3]),
    dropout=st.sampled_from([0.0, 0.4]),
    samples=st.booleans(),
    concat=st.booleans(),
)
def test_any_option_equals_the_reference(samples, **options):
    torch.manual_seed(0)
    conv = GraphBiasAttention(5, 4, 2, edge_dim=3, biases=[RelationBias(3)], **options).double()
    (x, edge_index, edge_attr), types, found = graph(30), torch.randint(3, (30,)), []
    for conv.backend in "auto", "reference":
        torch.manual_seed(1)
        out = conv(torch.stack([x, -x]) if samples else x, edge_index, edge_attr, edge_type=types)
        found.append(derivatives(out, [x, edge_attr, *conv.parameters()]))
    assert_close(*found)


@layers
def test_mistakes_are_named(cls):
    conv, (x, edge_index, edge_attr) = accelerate(cls(5, 4, 2, edge_dim=3).double()), graph(30)
    with pytest.raises(InputError, match="x has 4 channels"):
        conv(x[:, :4], edge_index, edge_attr)
    with pytest.raises(InputError, match="there are 30 edges"):
        conv(x, edge_index, edge_attr[:7])
    with pytest.raises(InputError, match="edge_attr has 2 channels"):
        conv(x, edge_index, edge_attr[:, :2])
    edge_index[0, 3] = 9
    with pytest.raises(InputError, match="source 9"):
        conv(x, edge_index, edge_attr)


def test_hook_on_gats_edge_map_sees_the_features_of_many_edges():
    conv, seen = accelerate(GATConv(5, 4, 2, edge_dim=3, add_self_loops=False).double()), []
    conv.lin_edge.register_forward_hook(lambda module, args, out: seen.extend(args))
    x, edge_index, edge_attr = graph(400)
    conv(x, edge_index, edge_attr, edge_bias=torch.zeros(400).double())
    assert_close(seen, [edge_attr])
