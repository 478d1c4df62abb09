"""Either ONNX exporter gives a layer's numbers on an input of another size, or it is refused.

The default exporter takes ten seconds a layer, so only ``make test-onnx`` tries them all.
"""

import io
import os
from contextlib import nullcontext
from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GAT, GATConv, GATv2Conv, HANConv, HGTConv, RGATConv, TransformerConv

from graphattn import (
    DistanceBias,
    GraphBiasAttention,
    GraphBiasTransformer,
    InputError,
    RelationBias,
    accelerate,
)
from graphattn.bias import GateBias, RandomWalkBias
from graphattn.nn import RoutingAttention
from graphattn.ops import graph_attention
from graphattn.sequence import DecoderBlock, KVCache, MultiHeadAttention, masks
from tests.laws.layers import GRAPH_LAYERS, SEQUENCE_LAYERS, SIZES, Layer, ours
from tests.pyg.support import HEADS, WIDTH, shaken

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = [pytest.mark.traced, pytest.mark.filterwarnings("ignore")]


class Called(torch.nn.Module):
    """``call(model, **inputs)``, with the inputs by position."""

    def __init__(self, model, call, names):
        super().__init__()
        self.model, self.call, self.names = model, call, names

    def forward(self, *values):
        return self.call(self.model, **dict(zip(self.names, values, strict=True)))


def exported(model, call, example, dynamo):
    """A function of inputs like ``example``, whose long axes are free, that runs in onnxruntime."""
    names, values = list(example), tuple(example.values())
    free = {
        n: [axis for axis, size in enumerate(t.shape) if size in FREE] for n, t in example.items()
    }
    module, file = Called(model, call, names).eval(), io.BytesIO()
    if dynamo:
        shapes = (tuple(dict.fromkeys(axes, torch.export.Dim.DYNAMIC) for axes in free.values()),)
        options = dict(input_names=names, dynamic_shapes=shapes, verbose=False)
        file.write(torch.onnx.export(module, values, **options).model_proto.SerializeToString())
    else:
        torch.onnx.export(module, values, file, input_names=names, dynamic_axes=free, dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(file.getvalue(), options)

    def run(inputs):
        feed = {each.name: inputs[each.name].numpy() for each in session.get_inputs()}
        return [torch.from_numpy(out) for out in session.run(None, feed)]

    return run


def assert_exports(model, call, example, others, dynamo):
    model = shaken(model).float().eval()
    run = exported(model, call, example, dynamo)
    for inputs in others:
        with torch.no_grad():
            expected = torch.utils._pytree.tree_leaves(call(model, **inputs))
        assert_close(run(inputs), expected, rtol=1e-4, atol=1e-4)


FREE = 5, 7, 11, 13, 24  # The sizes in an example that another input changes.


def graph_inputs(nodes, edges):
    """The last node has no edge, and the first a loop."""
    edge_index = torch.randint(nodes - 1, (2, edges))
    edge_index[:, :1] = 0
    return dict(
        x=torch.randn(nodes, WIDTH),
        edge_index=edge_index,
        edge_attr=torch.randn(edges, 3),
        edge_type=torch.randint(3, (edges,)),
        edge_distance=torch.randint(-2, 9, (edges,)),
        edge_weight=torch.rand(edges) + 0.1,
        edge_path=torch.randint(-1, 3, (edges, 2)),
        edge_walks=torch.rand(edges, 4),
        edge_keep=torch.rand(edges) < (1 if edges in FREE else 0.7),  # The example removes none.
        edge_bias=torch.randn(edges, HEADS)[:, :1].contiguous(),
        elevation=torch.randn(nodes) * 800,
        pos=torch.randn(nodes, 2),
        batch=torch.arange(nodes) // 4 * 9,
    )


NOT_TRACED = {"attention, samples", "mixed", "routing", "GATConv, max", "max"}


def refused(message):
    """The default exporter quotes our error in one of its own."""
    return pytest.raises((InputError, torch.onnx.OnnxExporterError), match=message)


def assert_graph_layer_exports(layer, dynamo, more=()):
    names = ["x", "edge_index", *layer.inputs, *more]
    example, *others = (
        {name: inputs[name] for name in names}
        for inputs in (graph_inputs(*sizes) for sizes in [(7, 24), (30, 200), (3, 1), (4, 0)])
    )
    with refused("Pass dynamo=True") if layer.name in NOT_TRACED and not dynamo else nullcontext():
        assert_exports(layer.make(), layer.call, example, others, dynamo)


def with_weights(conv, **inputs):
    return conv(**inputs, return_attention_weights=True)


def into_the_first_half(conv, x, edge_index):
    return conv((x, x[::2]), torch.stack([edge_index[0], edge_index[1] // 2]))


ROAD, RAIL = ("a", "road", "a"), ("a", "rail", "b")
METADATA = ["a", "b"], [ROAD, RAIL]


def by_type(conv, x, edge_index):
    return conv({"a": x, "b": -x}, {ROAD: edge_index, RAIL: edge_index.flip(0)})


def own_layer(maps, x, edge_index, edge_attr):
    q, k, v, e = (f(t).view(-1, 2, 4) for f, t in zip(maps, (x, x, x, edge_attr), strict=True))
    return graph_attention(q, k, v, edge_index, edge_k=e, edge_v=e)


def distances():
    modes = [DistanceBias(6, mode="bucket", num_buckets=4), DistanceBias(3)]
    own = [
        *modes,
        DistanceBias(None, mode="linear"),
        RandomWalkBias(4),
        GateBias(WIDTH).harden(0.3),
    ]
    return GraphBiasAttention(*SIZES, biases=own)


def maps():
    return torch.nn.ModuleList(torch.nn.Linear(n, WIDTH) for n in (WIDTH, WIDTH, WIDTH, 3))


OPTIONS = dict(concat=False, beta=True, kv_heads=1, temperature=2, flow="target_to_source")
MORE_LAYERS = [
    Layer("plain", lambda: GraphBiasAttention(*SIZES), ()),
    Layer("options", lambda: ours(**OPTIONS, dropout=0.5)),
    Layer("max", lambda: GraphBiasAttention(*SIZES, aggr="max"), ()),
    Layer("weights", ours, call=with_weights),
    Layer("distances", distances, ("edge_distance", "edge_walks")),
    Layer("bipartite", lambda: GraphBiasAttention(*SIZES), (), into_the_first_half),
    Layer(
        "routing",
        lambda: RoutingAttention(*SIZES),
        ("batch",),
        lambda m, x, batch, **_: m(x, batch),
    ),
    Layer("graph_attention", maps, ("edge_attr",), own_layer),
    Layer("bare GATConv", lambda: accelerate(GATConv(*SIZES)), (), with_weights),
    Layer("bare GATv2Conv", lambda: accelerate(GATv2Conv(*SIZES)), (), into_the_first_half),
    Layer("bare TransformerConv", lambda: accelerate(TransformerConv(*SIZES)), ()),
    Layer("bare RGATConv", lambda: accelerate(RGATConv(WIDTH, 4, 3, mod="scaled")), ("edge_type",)),
    Layer("HANConv", lambda: accelerate(HANConv(WIDTH, WIDTH, METADATA, HEADS)), (), by_type),
    Layer("HGTConv", lambda: accelerate(HGTConv(WIDTH, WIDTH, METADATA, HEADS)), (), by_type),
]
ALWAYS = {
    "tracer": {
        *("attention, space and paths", "attention, matrix relations", "attention, samples"),
        *("transformer, shared biases", "GAT", "GATConv, max", "RGATConv, within", "HGTConv"),
        *("plain", "options", "max", "distances", "routing", "decoder"),
    },
    "default": {"plain", "mixed heads"},
}


def by_both_exporters(layers):
    cases = [
        pytest.param(layer, exporter == "default", id=f"{layer.name}-{exporter}")
        for exporter, always in ALWAYS.items()
        for layer in layers
        if layer.name in always or os.environ.get("GRAPHATTN_EXPORT_ALL")
    ]
    return pytest.mark.parametrize(("layer", "dynamo"), cases)


@by_both_exporters(GRAPH_LAYERS + MORE_LAYERS)
def test_graph_layer(layer, dynamo):
    more = ("edge_keep", "edge_bias") if layer in GRAPH_LAYERS else ()
    assert_graph_layer_exports(layer, dynamo, more)


def test_exported_layer_fails_on_an_index_out_of_range():
    conv, inputs = GraphBiasAttention(*SIZES, biases=[RelationBias(3)]), graph_inputs(7, 24)
    inputs = {name: inputs[name] for name in ("x", "edge_index", "edge_type")}
    run = exported(conv, lambda conv, **inputs: conv(**inputs), inputs, False)
    run(inputs)
    for name in "edge_index", "edge_type":  # ONNX itself counts a negative index from the end.
        with pytest.raises(Exception, match="out of data bounds"):
            run(inputs | {name: inputs[name] - 2})


def test_inputs_are_not_matched_to_other_edges():
    class Reversed(GAT):
        def forward(self, x, edge_index):
            return super().forward(x, edge_index.flip(1))

    model, inputs = accelerate(Reversed(WIDTH, WIDTH, 1)), graph_inputs(7, 24)
    inputs = {name: inputs[name] for name in ("x", "edge_index", "edge_keep")}
    with refused("ONNX cannot match their edges"):
        exported(model, lambda model, **inputs: model(**inputs), inputs, False)


def sequence_inputs(rows, length):
    real = torch.arange(length) < torch.randint(1, length + 1, (rows, 1))
    return dict(
        x=torch.randn(rows, length, WIDTH),
        memory=torch.randn(rows, length + 2, WIDTH),
        keep=real.unsqueeze(1).repeat(1, length, 1),
    )


def assert_sequence_layer_exports(model, call, dynamo):
    example, *others = (sequence_inputs(*sizes) for sizes in [(5, 11), (2, 40), (1, 1)])
    with nullcontext() if dynamo else refused("Pass dynamo=True"):
        assert_exports(model, call, example, others, dynamo)


PATTERN = masks.dilated(1, 2) | masks.global_tokens([1]) | masks.random(1) | ~masks.block(9)


def masked(layer, x, memory, keep):
    if hasattr(layer, "routing"):
        return layer(x, local=PATTERN)
    return layer(x, mask=masks.causal() & PATTERN, edge_keep=keep)


def unmasked(block, x, memory, keep):
    return block(x, memory), block(x, memory, mask=masks.causal())


def weights_of(layer, x, memory, keep):
    return layer(x, memory, mask=~masks.causal(), return_weights=True)


@by_both_exporters(
    [
        *(replace(layer, call=masked) for layer in SEQUENCE_LAYERS),
        Layer("cross", lambda: DecoderBlock(WIDTH, HEADS, cross_attention=True), call=unmasked),
        Layer("its weights", lambda: MultiHeadAttention(WIDTH, HEADS, rope=True), call=weights_of),
    ]
)
def test_sequence_layer(layer, dynamo):
    assert_sequence_layer_exports(layer.make(), layer.call, dynamo)


FLAGS = masks.flagged(torch.arange(11) > 2)
NO_EXPORT = {
    "made from a tensor.*edge_keep": lambda layer, x, **_: layer(x, mask=FLAGS),
    "made from a tensor": lambda layer, x, keep, **_: layer(x, mask=masks.flagged(keep[:, 0])),
    "a KVCache": lambda layer, x, **_: layer(x, mask=masks.causal(), cache=KVCache()),
    "causal rank-1 heads": lambda layer, x, **_: layer(x, causal=True),
}


@pytest.mark.parametrize("message", NO_EXPORT)
def test_what_onnx_cannot_hold_is_refused(message):
    layer = RoutingAttention(*SIZES) if "rank-1" in message else MultiHeadAttention(WIDTH, HEADS)
    with refused(f"ONNX cannot hold .*{message}"):
        exported(layer, NO_EXPORT[message], sequence_inputs(5, 11), True)


@pytest.mark.parametrize("cls", [GraphBiasAttention, GraphBiasTransformer])
def test_tracer_takes_a_layer_with_no_module_around_it(cls):
    model, file = cls(WIDTH, 4, 2).eval(), io.BytesIO()
    example, other = (
        {n: graph_inputs(*s)[n] for n in ("x", "edge_index")} for s in [(7, 24), (9, 40)]
    )
    options = dict(input_names=[*example], dynamic_axes=dict(x=[0], edge_index=[1]), dynamo=False)
    torch.onnx.export(model, tuple(example.values()), file, **options)
    feed = {name: t.numpy() for name, t in other.items()}
    (out,) = onnxruntime.InferenceSession(file.getvalue()).run(None, feed)
    assert_close(torch.from_numpy(out), model(**other).detach(), rtol=1e-4, atol=1e-4)


def test_key_of_one_head_for_each_edge_serves_a_graph_without_edges():
    def call(model, x, edge_index, edge_attr):
        q = model(x).view(-1, 2, 3)
        return graph_attention(q, q, q, edge_index, edge_k=edge_attr.unsqueeze(1))

    names, sizes = ("x", "edge_index", "edge_attr"), [(7, 24), (9, 40), (3, 0)]
    example, *others = ({n: graph_inputs(*size)[n] for n in names} for size in sizes)
    assert_exports(torch.nn.Linear(WIDTH, 6), call, example, others, dynamo=False)


@pytest.mark.parametrize(
    "layer", GRAPH_LAYERS[:1] + GRAPH_LAYERS[-2:], ids=lambda layer: layer.name
)
def test_tracer_takes_a_graph_whose_sizes_are_all_fixed(layer):
    def call(model, x, edge_index, **inputs):
        return layer.call(model, x, edge_index, **inputs)

    names = "x", "edge_index", *layer.inputs
    example, other = ({n: graph_inputs(9, 40)[n] for n in names} for _ in range(2))
    assert_exports(layer.built(), call, example, [other], dynamo=False)
