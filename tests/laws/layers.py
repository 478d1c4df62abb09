"""The layers that every law is tested on. A new one joins by a line in one of these lists."""

from collections.abc import Callable
from dataclasses import dataclass

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch_geometric.nn import GAT, GATConv, GATv2Conv, RGATConv, TransformerConv

from graphattn import (
    DistanceBias,
    EdgeBias,
    ElevationBias,
    GraphBiasAttention,
    GraphBiasTransformer,
    KnowledgeGraph,
    PathBias,
    RadialBias,
    RelationBias,
    SymbolicAttention,
    accelerate,
)
from graphattn.bias import GateBias, OffsetBias, RelationKeyBias, RelativeKeyBias
from graphattn.nn import MixedAttention
from graphattn.sequence import DecoderBlock, EncoderBlock, MixedHeadAttention, MultiHeadAttention
from tests.pyg.support import CHANNELS, HEADS, WIDTH, graph, randn, shaken

SIZES = WIDTH, CHANNELS, HEADS


class LogWeight(EdgeBias):
    """A user's bias: it has a bare parameter, a submodule, and no value at a weight of 0."""

    def setup(self, heads):
        self.power = torch.nn.Parameter(torch.ones(heads))
        self.linear = torch.nn.Linear(3, heads)

    def forward(self, edge_weight, edge_attr):
        return self.power * edge_weight.log().unsqueeze(1) + self.linear(edge_attr)


def biases():
    alibi = DistanceBias(2, mode="linear")
    return [RelationBias(3), alibi, ElevationBias(), GateBias(WIDTH), LogWeight()]


def in_space(accelerated=False):
    own = [RadialBias(3), RadialBias(400, metric="haversine"), PathBias(3, 2)]
    if accelerated:
        return accelerate(GATConv(*SIZES), biases=own)
    return GraphBiasAttention(*SIZES, biases=own)


def call_with_edge_index(model, x, edge_index, **inputs):
    return model(x, edge_index, **inputs)


@dataclass(frozen=True)
class Layer:
    """``call(model, x, edge_index, **inputs)`` returns a row per node; a heterogeneous layer
    splits the graph by ``edge_type`` there."""

    name: str
    make: Callable
    inputs: tuple = ("edge_attr", "edge_type", "edge_distance", "edge_weight", "elevation")
    call: Callable = call_with_edge_index
    adds_loops: bool = False

    def built(self):
        return shaken(self.make())

    def run(self, model, data, **more):
        inputs = {name: data[name] for name in self.inputs}
        return self.call(model, data.x, data.edge_index, **inputs, **more)


def ours(**options):
    return GraphBiasAttention(*SIZES, biases=biases(), edge_dim=3, **options)


def fused(cls, biased=True, **options):
    return accelerate(cls(*SIZES, edge_dim=3, **options), biases=biases() if biased else ())


def relational(**options):
    conv = RGATConv(WIDTH, CHANNELS, 3, heads=HEADS, edge_dim=3, **options)
    del conv.w, conv.l2  # They are for other options, and PyG's reset_parameters() skips them.
    conv.l2 = torch.empty(0)
    return accelerate(conv, biases=biases())


class Squashed(GATv2Conv):
    def forward(self, x, edge_index, edge_attr=None):
        return super().forward(x.tanh(), edge_index, edge_attr)


def gat_model(biased=True):
    model = GAT(WIDTH, WIDTH, 2, heads=HEADS, edge_dim=3, act="tanh")
    return accelerate(model, biases=biases() if biased else ())


def watched(conv):
    conv.register_message_forward_hook(lambda *_: None)
    return conv


def relation_keys():
    return GraphBiasAttention(*SIZES, biases=[RelationKeyBias(3, CHANNELS)])


def transformer(**options):
    return GraphBiasTransformer(
        WIDTH, WIDTH, 2, heads=HEADS, biases=biases(), edge_dim=3, **options
    )


def mixed():
    return MixedAttention(WIDTH, CHANNELS, HEADS + 1, biases=biases(), edge_dim=3)


def symbolic():
    return SymbolicAttention(WIDTH, WIDTH, ["a", "b"], heads=HEADS, biases=biases(), edge_dim=3)


def symbolic_with_encoder():
    kg = KnowledgeGraph.from_triples([("Cat", "subClassOf", "Animal")])
    options = dict(encoder=ours(), heads=HEADS)
    return SymbolicAttention(WIDTH, HEADS * CHANNELS, ["Cat", "tame", "Animal"], kg, **options)


def call_on_one_graph(model, x, edge_index, **inputs):
    return model(x, edge_index, batch=None, **inputs)


def call_on_samples(model, x, edge_index, **inputs):
    return model(torch.stack([x, -x, x]), edge_index, **inputs).transpose(0, 1).flatten(1)


GRAPH_LAYERS = [
    Layer("attention", ours),
    Layer("attention, reference", lambda: ours(backend="reference")),
    Layer("attention, messages", lambda: watched(ours())),
    Layer("attention, mean", lambda: ours(aggr="mean")),
    Layer("attention, relation keys", relation_keys, ("edge_type",)),
    Layer("attention, space and paths", in_space, ("pos", "edge_path")),
    Layer("attention, diagonal relations", lambda: ours(num_relations=3)),
    Layer("attention, matrix relations", lambda: ours(num_relations=5, relation_form="matrix")),
    Layer("attention, relations, mean", lambda: ours(num_relations=3, aggr="mean")),
    Layer("attention, samples", lambda: ours(num_relations=3), call=call_on_samples),
    Layer("attention, no content", lambda: ours(num_relations=3, content=False)),
    Layer("transformer", transformer),
    Layer("transformer, shared biases", lambda: transformer(share_biases=True)),
    Layer("mixed", mixed, call=call_on_one_graph),
    Layer("symbolic", symbolic),
    Layer("symbolic, own encoder", symbolic_with_encoder),
    Layer("GATConv", lambda: fused(GATConv), adds_loops=True),
    Layer("GATConv, no biases", lambda: fused(GATConv, False), ("edge_attr",), adds_loops=True),
    Layer("GATConv, max", lambda: fused(GATConv, fill_value="max"), adds_loops=True),
    Layer(
        "GATConv, space and paths", lambda: in_space(True), ("pos", "edge_path"), adds_loops=True
    ),
    Layer("GATv2Conv", lambda: fused(GATv2Conv), adds_loops=True),
    Layer("GATv2Conv, messages", lambda: watched(fused(GATv2Conv)), adds_loops=True),
    Layer("GATv2Conv, no loops", lambda: fused(GATv2Conv, add_self_loops=False)),
    Layer("TransformerConv", lambda: fused(TransformerConv)),
    Layer("RGATConv", relational),
    Layer(
        "RGATConv, within",
        lambda: relational(attention_mechanism="within-relation", mod="f-scaled"),
    ),
    Layer("a subclass", lambda: fused(Squashed), adds_loops=True),
    Layer("GAT", gat_model, adds_loops=True),
    Layer("GAT, no biases", lambda: gat_model(False), ("edge_attr",), adds_loops=True),
]

# PyG's layers, which accelerate() takes. Each is called as conv(x, edge_index, **inputs).
PYG_LAYERS = [
    Layer("GATConv", lambda **options: GATConv(*SIZES, **options), ()),
    Layer("GATv2Conv", lambda **options: GATv2Conv(*SIZES, **options), ()),
    Layer("TransformerConv", lambda **options: TransformerConv(*SIZES, **options), ()),
]


def alibi():
    return [DistanceBias(None, mode="linear")]


def shaw_and_t5():
    return [RelativeKeyBias(3, CHANNELS), OffsetBias(8, num_buckets=8)]


# Each is called as layer(x, mask=...). Those of DECODERS take a cache too.
DECODERS = [
    Layer("attention, dense", lambda: MultiHeadAttention(WIDTH, HEADS, rope=True, path="dense")),
    Layer("attention, sparse", lambda: MultiHeadAttention(WIDTH, HEADS, rope=True, path="sparse")),
    Layer("attention, ALiBi", lambda: MultiHeadAttention(WIDTH, HEADS, biases=alibi())),
    Layer("attention, gate", lambda: MultiHeadAttention(WIDTH, HEADS, biases=[GateBias(WIDTH)])),
    Layer("encoder", lambda: EncoderBlock(WIDTH, HEADS, biases=shaw_and_t5(), norm="post")),
    Layer("decoder", lambda: DecoderBlock(WIDTH, HEADS, rope=True, biases=alibi(), kv_heads=1)),
]
SEQUENCE_LAYERS = [
    *DECODERS,
    Layer("mixed heads", lambda: MixedHeadAttention(WIDTH, HEADS, share=0.5, rope=True)),
]


def over(layers):
    return pytest.mark.parametrize("layer", layers, ids=lambda layer: layer.name)


def seeded(examples):
    """Gives a test the argument ``seed``, to draw its graphs and weights from."""
    return lambda test: settings(max_examples=examples)(given(seed=st.integers(0, 10**6))(test))


def random_graph(seed, num_edges=24):
    """It has a self loop, parallel edges, and a last node without any edge."""
    torch.manual_seed(seed)
    data = graph(7, num_edges)
    data.edge_attr, data.edge_weight = randn(num_edges, 3), randn(num_edges).exp()
    data.pos, data.edge_path = randn(7, 2), torch.randint(-1, 3, (num_edges, 2))
    data.pos[3, 0] = data.elevation[4] = torch.nan
    return data


def edge_names(data):
    return [name for name in data.keys() if name.startswith("edge_") and name != "edge_index"]  # noqa: SIM118


def only(data, rows):
    """``data`` with these of its edges."""
    part = data.clone()
    part.edge_index = data.edge_index[:, rows]
    for name in edge_names(data):
        part[name] = data[name][rows]
    return part
