"""Biases given to accelerated layers.

The expected values come from PyG's own layer, with the bias added on its way into the softmax.
"""

import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from threading import Barrier

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GAT, GATConv, GATv2Conv, HeteroConv, TransformerConv
from torch_geometric.utils import add_self_loops, remove_self_loops, softmax, to_torch_csr_tensor

from graphattn import EdgeBias, ElevationBias, InputError, RelationBias, accelerate
from graphattn.ops import last_path
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    assert_same,
    bias_by_hand,
    biases,
    graph,
    hetero_graph,
    inputs_of,
    randn,
    sampled_batch,
    shaken,
)

all_layers = pytest.mark.parametrize("cls", [GATConv, GATv2Conv, TransformerConv])


def biased(cls, **options):
    return shaken(accelerate(cls(WIDTH, CHANNELS, HEADS, **options), biases=biases()))


def biased_gat(**options):
    return shaken(accelerate(GAT(WIDTH, WIDTH, 2, heads=HEADS, **options), biases=biases()))


@pytest.fixture
def pyg_with_bias(monkeypatch):
    def run(cls, conv, bias, *args):
        with monkeypatch.context() as patch:
            patch.setattr(
                sys.modules[cls.__module__], "softmax", lambda s, *rest: softmax(s + bias, *rest)
            )
            return cls.forward(conv, *args, return_attention_weights=True)

    return run


def with_pygs_loops(edge_index, rows, fill):
    return add_self_loops(*remove_self_loops(edge_index, rows), fill_value=fill, num_nodes=7)


@all_layers
@pytest.mark.parametrize("path", ["cpu", "message"])
@pytest.mark.parametrize("flow", ["source_to_target", "target_to_source"])
def test_biases_join_the_score_and_follow_the_loops(cls, path, flow, pyg_with_bias):
    data, conv = graph(), biased(cls, edge_dim=3, flow=flow)
    args = data.x, data.edge_index, randn(data.num_edges, 3)
    edge_bias, edge_keep = randn(data.num_edges, HEADS), torch.arange(data.num_edges) != 2
    if path == "message":
        conv.register_message_forward_hook(lambda *_: None)
    out, (edge_index, weights) = conv(
        *args,
        return_attention_weights=True,
        edge_bias=edge_bias,
        edge_keep=edge_keep,
        **inputs_of(data),
    )
    assert last_path().backend == path

    rows = [data.edge_type[edge_keep], data.edge_distance[edge_keep], edge_bias[edge_keep]]
    args = data.x, data.edge_index[:, edge_keep], args[2][edge_keep]
    removed = 2 if cls is TransformerConv else 1  # A GAT drops the loop before it.
    others = torch.arange(len(weights)) != removed
    assert not weights[removed].any()
    edge_index, weights = edge_index[:, others], weights[others]
    if cls is not TransformerConv:
        fills = zip(rows, (-1, 0, 0), strict=True)
        rows = [with_pygs_loops(args[1], *each)[1] for each in fills]
    ends = edge_index if flow == "source_to_target" else edge_index.flip(0)
    bias = bias_by_hand(conv, ends, *rows[:2], data.elevation) + rows[2]
    expected, (its_edges, its_weights) = pyg_with_bias(cls, conv, bias, *args)
    assert_same(out, expected, conv)
    assert_close((edge_index, weights), (its_edges, its_weights))


@pytest.mark.filterwarnings("ignore:Sparse")
@all_layers
def test_edge_inputs_of_a_sparse_graph_are_in_stored_order(cls):
    data, conv = graph(), biased(cls)
    edge_index = data.edge_index.flip(0).unique(dim=1).flip(0)
    inputs = {name: t[: edge_index.size(1)] for name, t in inputs_of(data).items()}
    adj_t = to_torch_csr_tensor(edge_index.flip(0), size=7)
    assert_same(conv(data.x, adj_t, **inputs), conv(data.x, edge_index, **inputs), conv)


def test_own_bias_sees_edge_attr_with_the_loops_filled_in(pyg_with_bias):
    class Length(EdgeBias):
        def forward(self, edge_attr, x_j):
            return x_j[:, 0] - edge_attr

    data, length = graph(), randn(24)
    conv = shaken(accelerate(GATConv(WIDTH, CHANNELS, HEADS), biases=[Length()]))
    edge_index, filled = with_pygs_loops(data.edge_index, length, "mean")
    bias = (data.x[edge_index[0], 0] - filled).unsqueeze(1)
    expected, _ = pyg_with_bias(GATConv, conv, bias, data.x, data.edge_index)
    assert_same(conv(data.x, data.edge_index, length), expected, conv)


def layer_by_layer(model, data):
    hidden = model.convs[0](data.x, data.edge_index, **inputs_of(data)).relu()
    return model.convs[1](hidden, data.edge_index, **inputs_of(data))


@pytest.mark.parametrize("copy", [lambda m: m, deepcopy, lambda m: pickle.loads(pickle.dumps(m))])
def test_pygs_gat_model_takes_the_inputs_of_its_biases(copy):
    data, model = graph(), copy(biased_gat())
    assert_same(
        model(data.x, data.edge_index, **inputs_of(data)), layer_by_layer(model, data), model
    )


@pytest.mark.parametrize("fails", [False, True])
def test_inputs_last_for_one_call(fails):
    data, model = graph(), biased_gat()
    if fails:
        with pytest.raises(InputError, match="channels"):
            model(data.x[:, :3], data.edge_index, **inputs_of(data))
    else:
        model(data.x, data.edge_index, **inputs_of(data))
    for call in (model.convs[0], model):
        with pytest.raises(InputError, match="RelationBias needs 'edge_type'"):
            call(data.x, data.edge_index)


def test_input_that_the_model_names_itself_reaches_the_biases():
    class Weight(EdgeBias):
        def forward(self, edge_weight):
            return edge_weight

    data, weight = graph(), randn(24)
    model = accelerate(GAT(WIDTH, WIDTH, 1, heads=HEADS).double(), biases=[Weight()])
    args = data.x, data.edge_index
    expected = model.convs[0](*args, edge_weight=weight)
    assert_close([model(*args, weight), model(*args, edge_weight=weight)], [expected] * 2)


class Thinned(torch.nn.Module):
    """It gives its second layer fewer edges, and ``edge_keep`` to that layer alone."""

    def __init__(self):
        super().__init__()
        self.convs = torch.nn.ModuleList(GATConv(WIDTH, CHANNELS, HEADS) for _ in range(2))

    def forward(self, x, edge_index, edge_type, edge_keep):
        x = self.convs[0](x, edge_index)
        return self.convs[1](x, edge_index[:, :9], edge_type=edge_type[:9], edge_keep=edge_keep[:9])


def test_what_the_model_hands_a_layer_comes_first():
    data, model = graph(), shaken(accelerate(Thinned(), biases=[RelationBias(3)]))
    edges, kinds, keep = data.edge_index, data.edge_type, torch.arange(24) % 2 == 0
    hidden = model.convs[0](data.x, edges, edge_type=kinds)
    expected = model.convs[1](hidden, edges[:, :9], edge_type=kinds[:9], edge_keep=keep[:9])
    assert_close(model(data.x, edges, kinds, keep), expected)


def test_inputs_outlast_a_call_of_another_model():
    data, other, model, teacher = graph(), graph(), biased_gat(), biased_gat()
    expected = layer_by_layer(model, data)

    def call_teacher(*_):
        teacher(other.x, other.edge_index, **inputs_of(other))

    model.convs[0].register_forward_hook(call_teacher)
    assert_close(model(data.x, data.edge_index, **inputs_of(data)), expected)


def test_interrupted_call_leaves_nothing_for_other_models_or_behind_the_next_one():
    data, model = graph(), biased_gat()

    def interrupt(*_):
        raise KeyboardInterrupt

    with model.convs[0].register_forward_hook(interrupt), pytest.raises(KeyboardInterrupt):
        model(data.x, data.edge_index, **inputs_of(data))
    with pytest.raises(InputError, match="RelationBias needs 'edge_type'"):
        biased_gat().convs[0](data.x, data.edge_index)
    model(data.x, data.edge_index, **inputs_of(data))
    with pytest.raises(InputError, match="RelationBias needs 'edge_type'"):
        model.convs[0](data.x, data.edge_index)


@pytest.mark.traced
def test_model_that_was_compiled_first_takes_the_inputs():
    data, model = graph(), GAT(WIDTH, WIDTH, 2, heads=HEADS).double()
    wrapped = accelerate(torch.compile(model, backend="eager"), biases=biases())
    with torch.compiler.set_stance("force_eager"):
        out = wrapped(data.x, data.edge_index, **inputs_of(data))
    assert_close(out, layer_by_layer(model, data))


def test_length_of_a_models_edge_input_is_checked_without_loops_too():
    data, model = graph(), biased_gat(add_self_loops=False)
    with pytest.raises(InputError, match=r"edge_type has shape \[1\], but there are 24 edges"):
        model(data.x, data.edge_index, **inputs_of(data) | dict(edge_type=data.edge_type[:1]))


def test_threads_keep_their_own_inputs():
    graphs, model, both_inside = [graph(), graph()], biased_gat(), Barrier(2)
    expected = [layer_by_layer(model, data) for data in graphs]

    def wait(*_):
        both_inside.wait()

    model.convs[0].register_forward_pre_hook(wait)
    with ThreadPoolExecutor(2) as pool:
        found = pool.map(lambda data: model(data.x, data.edge_index, **inputs_of(data)), graphs)
    assert_close(list(found), expected)


def test_inputs_are_trimmed_with_the_batch():
    (batch, hops), model = sampled_batch(), biased_gat()
    out = model(batch.x, batch.edge_index, **inputs_of(batch), **hops)
    assert len(out) == 5
    assert_same(out[:2], layer_by_layer(model, batch)[:2], model)
    with pytest.raises(InputError, match=r"elevation has shape \[20\]"):
        model(batch.x, batch.edge_index, **inputs_of(batch) | dict(elevation=randn(20)), **hops)


def test_hetero_conv_hands_inputs_to_accelerated_layers():
    data = hetero_graph()
    convs = {t: GATConv(WIDTH, CHANNELS, HEADS, add_self_loops=False) for t in data.edge_types}
    model = shaken(accelerate(HeteroConv(convs), biases=[ElevationBias()]))
    out = model(data.x_dict, data.edge_index_dict, elevation_dict=data.elevation_dict)
    town, peak, sees = data["town"], data["peak"], data.edge_types[2]
    z = town.elevation, peak.elevation
    assert_close(out["peak"], convs[sees]((town.x, peak.x), data[sees].edge_index, elevation=z))


def test_each_layer_gets_a_copy_that_fits_it():
    model = torch.nn.ModuleList([GATConv(4, 4, heads=2).double().eval(), GATConv(4, 4, heads=3)])
    keys, template = set(model.state_dict()), RelationBias(5)
    accelerate(accelerate(model, biases=[template]))
    first, second = (conv.biases[0] for conv in model)
    assert (first.weight.shape, first.weight.dtype, first.training) == (
        (5, 2),
        torch.float64,
        False,
    )
    assert (second.weight.shape, second.training) == ((5, 3), True)
    assert set(model.state_dict()) - keys == {"0.biases.0.weight", "1.biases.0.weight"}
    assert not list(template.parameters())


def test_bias_that_joins_later_is_set_up_for_the_layer():
    conv = accelerate(GATConv(4, 4, heads=3), biases=[ElevationBias()])
    conv.biases[0] = RelationBias(2)
    conv.biases.insert(0, RelationBias(1))
    conv.biases.append(RelationBias(5))
    assert [bias.weight.shape for bias in conv.biases] == [(1, 3), (2, 3), (5, 3)]


def test_single_layer_takes_the_bias_itself_and_resets_it():
    bias = ElevationBias(alpha=2.0)
    conv = shaken(accelerate(GATConv(4, 4), biases=[bias]))
    assert conv.biases[0] is bias
    conv.reset_parameters()
    assert bias.alpha.item() == pytest.approx(2.0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: biased(GATConv), "1: it has biases already"),
        (lambda: GATConv(4, 4, aggr="max"), "1: aggr='max'"),
    ],
)
def test_model_is_untouched_if_one_layer_cannot_take_the_biases(make, message):
    model = torch.nn.ModuleList([GATConv(4, 4), make()])
    with pytest.raises(InputError, match=message):
        accelerate(model, biases=[ElevationBias()])
    assert type(model[0]) is GATConv


def test_length_of_an_edge_input_is_checked_before_the_loops_are_added():
    data = graph()
    inputs = inputs_of(data) | dict(edge_type=data.edge_type[:20])
    with pytest.raises(InputError, match=r"edge_type has shape \[20\], but there are 24 edges"):
        biased(GATConv)(data.x, data.edge_index, **inputs)


def test_unused_input_is_ignored_when_not_strict():
    data, eager = graph(), shaken(GATConv(WIDTH, CHANNELS, HEADS))
    conv = accelerate(deepcopy(eager), strict=False)
    assert_close(conv(data.x, data.edge_index, **inputs_of(data)), eager(data.x, data.edge_index))


def test_hook_that_would_never_run_is_refused():
    data, conv = graph(), biased(GATConv)
    conv.register_edge_update_forward_hook(lambda *_: None)
    with pytest.raises(InputError, match="does not call edge_update"):
        conv(data.x, data.edge_index, **inputs_of(data))
