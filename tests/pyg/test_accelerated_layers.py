"""An accelerated layer against the PyG layer that it was."""

from copy import deepcopy

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn.utils import prune
from torch.testing import assert_close
from torch_geometric import EdgeIndex
from torch_geometric.nn import GATConv, GATv2Conv, Linear, TransformerConv
from torch_geometric.utils import to_torch_coo_tensor, to_torch_csr_tensor

from graphattn import InputError, accelerate
from graphattn.ops import last_path, memory
from tests.pyg.support import CHANNELS, HEADS, WIDTH, assert_same, graph, randn, shaken

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
GATS = [GATConv, GATv2Conv]
all_layers = pytest.mark.parametrize("cls", [*GATS, TransformerConv])
both_gats = pytest.mark.parametrize("cls", GATS)


def layer_pair(cls, in_channels=WIDTH, **options):
    eager = shaken(cls(in_channels, CHANNELS, HEADS, **options))
    return accelerate(deepcopy(eager)), eager


def check(fused, eager, *args, path="cpu", tensors=(), **kwargs):
    """Outputs, returned graphs, weights and gradients agree, with and without weights."""
    out, (edges, weights) = fused(*args, return_attention_weights=True, **kwargs)
    assert last_path().backend == path
    expected, (its_edges, its_weights) = eager(*args, return_attention_weights=True, **kwargs)
    assert type(edges) is type(its_edges)
    assert_close(*(e.as_tensor() if isinstance(e, EdgeIndex) else e for e in (edges, its_edges)))
    both, expected_both = (
        torch.cat([a.flatten(), b.flatten()]) for a, b in ((out, weights), (expected, its_weights))
    )
    assert_same(both, expected_both, fused, eager, tensors)
    assert_close(fused(*args, **kwargs), expected)


SHARED = [{}, dict(concat=False), dict(bias=False), dict(edge_dim=3), dict(flow="target_to_source")]
OF_GATS = [
    dict(add_self_loops=False),
    dict(add_self_loops=False, edge_dim=3),
    dict(residual=True),
    dict(residual=True, concat=False),
    dict(negative_slope=-0.7),
    dict(edge_dim=3, flow="target_to_source"),
    *(dict(edge_dim=3, fill_value=fill) for fill in ("add", "max", "min", "mul", 0.5, None)),
    dict(edge_dim=3, fill_value=torch.tensor([1.0, -2.0, 3.0])),
]
OPTIONS = [
    *((cls, options) for cls in GATS for options in SHARED + OF_GATS),
    (GATv2Conv, dict(share_weights=True)),
    *((TransformerConv, options) for options in SHARED),
    (TransformerConv, dict(beta=True)),
    (TransformerConv, dict(beta=True, concat=False)),
    (TransformerConv, dict(root_weight=False)),
]


@pytest.mark.parametrize(("cls", "options"), OPTIONS, ids=lambda o: getattr(o, "__name__", str(o)))
def test_every_option_keeps_outputs_weights_and_gradients(cls, options):
    data = graph()
    tensors = [data.x.requires_grad_()]
    if "edge_dim" in options:
        tensors.append(randn(data.num_edges, 3).requires_grad_())
    check(*layer_pair(cls, **options), data.x, data.edge_index, *tensors[1:], tensors=tensors)


@settings(max_examples=40)
@given(
    cls=st.sampled_from([*GATS, TransformerConv]),
    sizes=st.tuples(st.integers(1, 5), st.integers(1, 5)),
    num_edges=st.sampled_from([0, 2, 3, 12]),
    widths=st.sampled_from([WIDTH, (5, 3)]),
    extra=st.booleans(),
    seed=st.integers(0, 99),
)
def test_random_bipartite_graphs_agree(cls, sizes, num_edges, widths, extra, seed):
    torch.manual_seed(seed)
    options = {"beta" if cls is TransformerConv else "residual": extra}
    each = widths if isinstance(widths, tuple) else (widths, widths)
    x = tuple(randn(n, width).requires_grad_() for n, width in zip(sizes, each, strict=True))
    edge_index = torch.stack([torch.randint(n, (num_edges,)) for n in sizes])
    check(*layer_pair(cls, widths, **options), x, edge_index, tensors=x)


@pytest.mark.parametrize("loops", [False, True])
@pytest.mark.parametrize("size", [None, (7, 6), (7, 9)])
def test_gat_without_target_features(size, loops):
    data = graph()
    fused, eager = layer_pair(GATConv, (WIDTH, 3), add_self_loops=loops, residual=True)
    check(fused, eager, (data.x, None), data.edge_index, size=size)


@all_layers
def test_one_x_for_a_layer_built_for_two(cls):
    data = graph()
    check(*layer_pair(cls, (WIDTH, WIDTH)), data.x, data.edge_index)


@all_layers
@pytest.mark.parametrize("in_channels", [-1, (-1, -1)])
def test_lazy_layer_draws_the_same_weights(cls, in_channels):
    data, states = graph(), []
    for change in (accelerate, lambda conv: conv):
        torch.manual_seed(1)
        options = {} if cls is TransformerConv else dict(residual=True)
        conv = change(cls(in_channels, CHANNELS, HEADS, edge_dim=-1, **options).double())
        out = conv(data.x, data.edge_index, randn(data.num_edges, 3))
        states.append({**conv.state_dict(), "out": out})
    assert_close(*states)


@all_layers
@pytest.mark.parametrize(
    "form",
    [
        lambda index: EdgeIndex(index, sparse_size=(7, 7)),
        lambda index: EdgeIndex(index, sparse_size=(7, 7)).sort_by("col")[0],
        lambda index: to_torch_coo_tensor(index.flip(0), size=7),
        lambda index: to_torch_csr_tensor(index.flip(0), size=7),
    ],
    ids=["EdgeIndex", "sorted", "coo", "csr"],
)
def test_every_form_of_graph(cls, form):
    data = graph()
    check(*layer_pair(cls), data.x, form(data.edge_index))


@both_gats
@pytest.mark.parametrize("loops", [False, True])
def test_repeated_sparse_entries_merge_only_where_pyg_merges_them(cls, loops):
    rows, columns = torch.tensor([0, 4, 6, 6]), torch.tensor([1, 2, 1, 0, 0, 2])
    adj_t = torch.sparse_csr_tensor(rows, columns, torch.ones(6), (3, 3), check_invariants=False)
    fused, eager = layer_pair(cls, add_self_loops=loops)
    x = randn(3, WIDTH)
    assert_same(fused(x, adj_t), eager(x, adj_t), fused, eager)


@all_layers
def test_sparse_values_serve_as_edge_features(cls):
    data = graph()
    adj_t = to_torch_coo_tensor(data.edge_index.flip(0), randn(data.num_edges, 3), size=7)
    options = {} if cls is TransformerConv else dict(add_self_loops=False)
    fused, eager = layer_pair(cls, edge_dim=3, **options)
    assert_same(fused(data.x, adj_t), eager(data.x, adj_t), fused, eager)
    assert last_path().backend == "cpu"


@both_gats
def test_edge_features_may_be_left_out_or_be_a_vector(cls):
    data = graph()
    fused, eager = layer_pair(cls, edge_dim=1)
    check(fused, eager, data.x, data.edge_index)
    check(fused, eager, data.x, data.edge_index, randn(data.num_edges))


@both_gats
def test_nan_features_of_a_replaced_loop_do_not_count(cls):
    data = graph()
    edge_attr = randn(data.num_edges, 3)
    edge_attr[0] = torch.nan
    check(*layer_pair(cls, edge_dim=3), data.x, data.edge_index, edge_attr)


def test_gat_ignores_edge_features_without_edge_dim():
    data = graph()
    check(*layer_pair(GATConv), data.x, data.edge_index, randn(data.num_edges, 3))


@all_layers
def test_return_attention_weights_false_means_what_it_did(cls):
    data = graph()
    fused, eager = layer_pair(cls)
    assert_close(
        *(c(data.x, data.edge_index, return_attention_weights=False) for c in (fused, eager))
    )


@both_gats
def test_gat_returns_the_weights_that_dropout_left(cls):
    data = graph(20, 400)
    fused, eager = layer_pair(cls, dropout=0.25, bias=False)
    out, ((j, i), weights) = fused(data.x, data.edge_index, return_attention_weights=True)
    _, (_, undropped) = eager.eval()(data.x, data.edge_index, return_attention_weights=True)
    assert 0.18 < (weights == 0).double().mean() < 0.32
    assert_close(weights, undropped * (weights != 0) / 0.75)
    values = (fused.lin if cls is GATConv else fused.lin_l)(data.x).view(-1, HEADS, CHANNELS)
    messages = (weights.unsqueeze(-1) * values[j]).flatten(1)
    assert_same(out, torch.zeros_like(out).index_add(0, i, messages), fused)


@all_layers
def test_graph_edited_in_place_gives_the_new_answer(cls):
    data = graph()
    fused, eager = layer_pair(cls)
    fused(data.x, data.edge_index)
    data.edge_index.numpy()[:, :2] = [[6, 3], [1, 3]]
    check(fused, eager, data.x, data.edge_index)


@all_layers
def test_pruned_edge_map_stays_fused(cls):
    data = graph()
    layers = layer_pair(cls, edge_dim=3)
    for conv in layers:
        prune.l1_unstructured(conv.lin_edge, "weight", 0.5)
    check(*layers, data.x, data.edge_index, randn(data.num_edges, 3))


@all_layers
@pytest.mark.parametrize(
    "watch",
    [
        lambda conv: conv.register_message_forward_hook(lambda _, inputs, out: 2 * out),
        lambda conv: conv.register_aggregate_forward_hook(lambda _, inputs, out: out + 1),
        lambda conv: conv.lin_edge.register_forward_hook(lambda _, inputs, out: out.tanh()),
        lambda conv: conv.lin_edge.register_forward_pre_hook(lambda _, inputs: inputs[0].exp()),
        lambda conv: torch.nn.modules.module.register_module_forward_hook(
            lambda module, _, out: out.tanh() if module is conv.lin_edge else out
        ),
    ],
    ids=["message", "aggregate", "lin_edge", "before lin_edge", "every module"],
)
def test_hook_acts_for_as_long_as_it_is_there(cls, watch):
    data = graph()
    args = data.x, data.edge_index, randn(data.num_edges, 3)
    layers = layer_pair(cls, edge_dim=3)
    with watch(layers[0]), watch(layers[1]):
        check(*layers, *args, path="message")
    check(*layers, *args)


@all_layers
def test_edge_map_with_an_additive_term_is_not_taken_for_a_matrix(cls):
    data, layers, affine = graph(), layer_pair(cls, edge_dim=3), shaken(Linear(3, HEADS * CHANNELS))
    for conv in layers:
        conv.lin_edge = deepcopy(affine)
    check(*layers, data.x, data.edge_index, randn(data.num_edges, 3), path="message")


@all_layers
def test_features_of_a_single_edge_are_fused(cls):
    check(*layer_pair(cls, edge_dim=3), randn(2, WIDTH), torch.tensor([[0], [1]]), randn(1, 3))


@all_layers
@pytest.mark.parametrize("num_nodes", [7, memory.LARGE // WIDTH], ids=["small", "pooled"])
@pytest.mark.parametrize("adds_last", [True, False])
def test_output_can_be_changed_in_place(cls, num_nodes, adds_last):
    data = graph(num_nodes, 60)
    fused, eager = layer_pair(
        cls, **{"root_weight" if cls is TransformerConv else "bias": adds_last}
    )

    def changed(conv):
        first, second = (conv(x, data.edge_index) for x in (data.x, -data.x))
        second += first.relu_()
        second[0] = 2
        return second

    assert_same(changed(fused), changed(eager), fused, eager)


def test_calls_that_only_pyg_gives_a_meaning_go_to_pyg():
    data = graph()
    x, edge_index = data.x, data.edge_index
    added_to_values = randn(data.num_edges, HEADS, CHANNELS)
    check(*layer_pair(TransformerConv), x, edge_index, added_to_values, path="message")
    check(*layer_pair(TransformerConv, edge_dim=3), x, edge_index, randn(1, 3), path="message")
    check(*layer_pair(TransformerConv), x.unsqueeze(0), edge_index, path="message")
    check(*layer_pair(GATConv, flow="target_to_source"), (x, x.flip(0)), edge_index, path="message")
    sized = EdgeIndex(edge_index, sparse_size=(7, 9))
    check(*layer_pair(GATConv), (x, None), sized, path="message")


@all_layers
@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: dict(edge_index=d.edge_index + 2), "there are 7 source nodes"),
        (lambda d: dict(edge_index=d.edge_index - 1), "source -1"),
        (lambda d: dict(x=d.x[:, :5]), "x has 5 channels"),
        (lambda d: dict(edge_attr=randn(5, 3)), r"\[5, 3\], but there are 24 edges"),
        (lambda d: dict(edge_attr=randn(24, 2)), "edge_attr has 2 channels"),
        (lambda d: dict(elevation=d.elevation), "none of its biases uses"),
    ],
)
def test_bad_input_is_named(cls, change, message):
    data = graph()
    arguments = dict(x=data.x, edge_index=data.edge_index, edge_attr=randn(24, 3)) | change(data)
    with pytest.raises(InputError, match=message):
        layer_pair(cls, edge_dim=3)[0](**arguments)


def test_size_that_contradicts_x_is_refused():
    data = graph()
    with pytest.raises(InputError, match=r"size is \(7, 5\)"):
        layer_pair(GATConv)[0](data.x, data.edge_index, size=(7, 5))


@pytest.mark.parametrize("count", [np.int64, torch.tensor])
def test_size_may_hold_other_integers(count):
    plain, given = GATConv(5, 3, 7), ((torch.randn(9, 5), None), torch.randint(4, (2, 30)))
    out = accelerate(deepcopy(plain))(*given, size=(count(9), count(4)))
    assert_close(out, plain(*given, size=(9, 4)))


@pytest.mark.parametrize("bias", [torch.ones(1), torch.ones(1, 8), torch.ones(8).double()])
def test_bias_is_broadcast_and_promoted_as_in_pyg(bias):
    plain, given = GATConv(5, 4, 2), (torch.randn(9, 5), torch.randint(9, (2, 30)))
    plain.bias.data = bias
    assert_close(accelerate(deepcopy(plain))(*given), plain(*given), rtol=1e-5, atol=1e-5)


@pytest.mark.filterwarnings("ignore:Initializing zero-element")
@pytest.mark.parametrize("cls", [GATConv, GATv2Conv])
def test_edge_features_may_have_no_columns(cls):
    plain = cls(5, 4, 2, edge_dim=-1)
    given = torch.randn(9, 5), torch.randint(9, (2, 30)), torch.ones(30, 0)
    expected = plain(*given)
    assert_close(accelerate(plain)(*given), expected)
