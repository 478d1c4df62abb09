"""``score_breakdown``: the terms are the formula's, and their softmax is the layer's weights."""

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.nn import GAT, GATConv, GATv2Conv, TransformerConv
from torch_geometric.utils import softmax

from graphattn import ElevationBias, GraphBiasAttention, InputError, accelerate
from graphattn.nn import score_breakdown
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    biases,
    dense,
    graph,
    inputs_of,
    layer,
    randn,
    shaken,
    transformer,
)


def split(model, data, **options):
    return score_breakdown(model, data.x, data.edge_index, **inputs_of(data), **options)


def test_terms_of_chosen_edges():
    data, conv, chosen = graph(), layer(temperature=2.0), [9, 4]
    parts = split(conv, data, edges=chosen, edge_bias=torch.arange(24.0))
    j, i = data.edge_index[:, chosen]
    products = conv.lin_query(data.x[i]) * conv.lin_key(data.x[j])
    assert_close(parts.content, products.view(2, HEADS, CHANNELS).sum(-1) / 2 / 2)
    assert list(parts.biases) == ["RelationBias", "DistanceBias", "ElevationBias", "edge_bias"]
    assert_close(parts.biases["RelationBias"], conv.biases[0].weight[data.edge_type[chosen]] / 2)
    assert parts.biases["edge_bias"].tolist() == [[4.5, 4.5], [2.0, 2.0]]
    assert_close(parts.edge_index, data.edge_index[:, chosen])


@pytest.mark.parametrize("cls", [GraphBiasAttention, GATConv, GATv2Conv, TransformerConv])
def test_softmax_of_the_terms_is_what_the_layer_returns(cls):
    data, edge_attr = graph(), randn(24, 3)
    if cls is GraphBiasAttention:
        conv = layer(edge_dim=3, kv_heads=1)
    else:
        conv = shaken(accelerate(cls(WIDTH, CHANNELS, HEADS, edge_dim=3), biases=biases()))
    parts = split(conv, data, edge_attr=edge_attr)
    _, (edge_index, weights) = conv(
        data.x, data.edge_index, edge_attr, return_attention_weights=True, **inputs_of(data)
    )
    kept = parts.score[:, 0].isfinite()
    assert_close(parts.edge_index[:, kept], edge_index)
    assert_close(softmax(parts.score[kept], edge_index[1]), weights)
    assert_close(parts.weights[kept], weights)


def test_inner_layer_of_a_model_in_training_mode():
    data, model, seen = graph(), transformer(dropout=0.5), []
    into = data.edge_index[1] == 2
    model.norm.eval()
    parts = split(model, data, layer="blocks.1.conv", edges=into)
    assert (model.training, model.blocks[0].conv.training, model.norm.training) == (
        True,
        True,
        False,
    )
    dense(model.eval(), data.x, data.edge_index, seen, **inputs_of(data))
    assert_close(parts.weights, seen[1][into])


def test_layer_of_pygs_gat_model_and_its_loops():
    data, model = graph(), shaken(accelerate(GAT(WIDTH, WIDTH, 2, heads=HEADS), biases=biases()))
    parts = split(model, data, layer=model.convs[1], edges=[0, 24 + 6])
    assert parts.edge_index.tolist() == [[0, 6], [0, 6]]
    assert parts.biases["removed"][:, 0].tolist() == [-torch.inf, 0]
    assert parts.weights[:, 0].tolist() == [0, 1]


def test_printed_table():
    conv = GraphBiasAttention(1, 1, biases=[ElevationBias(), ElevationBias(2.0)], bias=False)
    edge_index, z = torch.tensor([[0, 1], [2, 2]]), torch.tensor([0.0, 500.0, 0.0])
    assert str(score_breakdown(conv, torch.zeros(3, 1), edge_index, elevation=z, edges=1)) == (
        "edge  from -> to  content  ElevationBias[0]  ElevationBias[1]   score  weight\n"
        "   1      1 -> 2    0.000            -0.500            -1.000  -1.500   0.182"
    )
    assert str(split(layer(), graph())).endswith("and 4 more edges")


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (layer, dict(edges=[24]), "edges holds 24, but the layer has 24 edges"),
        (layer, dict(edges=[[0, 1], [1, 2]]), "must list positions"),
        (layer, dict(edges=[True, False]), "has 2 entries"),
        (transformer, {}, "one of 'blocks.0.conv', 'blocks.1.conv'"),
        (transformer, dict(layer="blocks.1"), "Did you mean 'blocks.1.conv'"),
        (lambda: GATConv(WIDTH, CHANNELS), {}, r"accelerate\(\) it"),
    ],
)
def test_bad_choice_is_named(make, options, message):
    with pytest.raises(InputError, match=message):
        split(make(), graph(), **options)
