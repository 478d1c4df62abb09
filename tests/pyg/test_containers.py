"""The layer and the model inside PyG's containers."""

from copy import deepcopy

import pytest
import torch
from torch_geometric.nn import GPSConv, HeteroConv, Sequential, to_hetero

from graphattn import EdgeBias, GraphBiasTransformer, InputError
from graphattn.nn import ByName
from tests.pyg.support import (
    HEADS,
    INPUTS,
    WIDTH,
    assert_same,
    both_models,
    dense,
    graph,
    hetero_graph,
    inputs_of,
    joined,
    layer,
    shaken,
    transformer,
)


@both_models
def test_sequential(make):
    data, inner = graph(), make()
    names = ", ".join(["x", "edge_index", *INPUTS])
    model = Sequential(names, [(ByName(inner, *INPUTS), f"{names} -> x"), torch.nn.Tanh()])
    out = model(data.x, data.edge_index, *inputs_of(data).values())
    assert_same(out, dense(inner, data.x, data.edge_index, **inputs_of(data)).tanh(), model)


def test_by_name_resets_its_module():
    adapter = ByName(layer(), *INPUTS)
    adapter.reset_parameters()
    assert adapter.module.biases[2].alpha.item() == 1


def test_by_name_needs_a_name_for_each_argument():
    data = graph()
    with pytest.raises(InputError, match="Pass each name apart"):
        ByName(layer(), "edge_type, elevation")
    with pytest.raises(InputError, match="got 1 arguments"):
        ByName(layer(), *INPUTS)(data.x, data.edge_index, data.edge_type)


@both_models
def test_gps_conv(make):
    data, model = graph(), GPSConv(WIDTH, make(), heads=HEADS).double()
    clone = deepcopy(model)
    clone.conv.forward = lambda *args, **inputs: dense(clone.conv, *args, **inputs)
    args = data.x, data.edge_index, torch.zeros(7, dtype=torch.long)
    assert_same(model(*args, **inputs_of(data)), clone(*args, **inputs_of(data)), model, clone)


def summed_by_target(data, x, model_for):
    """Each relation's model by the formula, added up for each node type."""
    out = dict.fromkeys(data.node_types, 0)
    for relation, edges in data.edge_items():
        source, _, target = relation
        sides = x[target] if source == target else (x[source], x[target])
        out[target] += dense(
            model_for(relation),
            sides,
            edges.edge_index,
            edge_type=edges.edge_type,
            edge_distance=edges.edge_distance,
            elevation=(data[source].elevation, data[target].elevation),
        )
    return out


def input_dicts(data):
    return {name: data.collect(name) for name in INPUTS}


@both_models
def test_hetero_conv(make):
    data = hetero_graph()
    model = HeteroConv({relation: make() for relation in data.edge_types})
    inputs = {f"{name}_dict": value for name, value in input_dicts(data).items()}
    out = model(data.x_dict, data.edge_index_dict, **inputs)
    expected = summed_by_target(data, data.x_dict, lambda relation: model.convs[relation])
    assert_same(joined(out), joined(expected), model)


class OneLayer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = layer()

    def forward(self, x, edge_index, edge_type, edge_distance, elevation):
        return self.conv(
            x, edge_index, edge_type=edge_type, edge_distance=edge_distance, elevation=elevation
        )


def test_to_hetero_gives_each_relation_its_own_layer_and_biases():
    data = hetero_graph()
    model = shaken(to_hetero(OneLayer(), data.metadata()))
    out = model(data.x_dict, data.edge_index_dict, **input_dicts(data))
    expected = summed_by_target(data, data.x_dict, lambda relation: model.conv["__".join(relation)])
    assert_same(joined(out), joined(expected), model)
    assert len({conv.biases[0].weight[0, 0].item() for conv in model.conv.values()}) == 3


def test_to_hetero_of_the_transformer():
    data = hetero_graph()
    model = shaken(to_hetero(transformer(), data.metadata()))
    out = model(data.x_dict, data.edge_index_dict, **input_dicts(data))

    def through(steps, kind, h):
        for step in steps:
            h = step[kind](h)
        return h

    h = {kind: model.lin_in[kind](x) for kind, x in data.x_dict.items()}
    for block in model.blocks:
        normed = {kind: block.norm[kind](h[kind]) for kind in h}
        attended = summed_by_target(data, normed, lambda r, convs=block.conv: convs["__".join(r)])
        for kind in h:
            h[kind] = h[kind] + through(block.after_conv, kind, attended[kind])
            h[kind] = h[kind] + through(block.feed_forward, kind, h[kind])
    expected = {kind: model.norm[kind](h[kind]) for kind in h}
    assert_same(joined(out), joined(expected), model)
    with pytest.raises(TypeError, match="elevatoin"):
        model(data.x_dict, data.edge_index_dict, elevatoin=data.elevation_dict)


class OnlyUphill(EdgeBias):
    def forward(self, height_i, height_j):
        return torch.where(height_i > height_j, 0.0, -torch.inf)


class WithHeight(GraphBiasTransformer):
    def forward(self, x, edge_index, height):
        return super().forward(x, edge_index, height=height)


def test_to_hetero_of_a_transformer_that_names_an_input_of_its_own():
    data = hetero_graph()
    model = WithHeight(WIDTH, WIDTH, 1, heads=HEADS, biases=[OnlyUphill()])
    model = shaken(to_hetero(model, data.metadata()))
    plain = to_hetero(GraphBiasTransformer(WIDTH, WIDTH, 1, heads=HEADS), data.metadata()).double()
    plain.load_state_dict(model.state_dict())
    z = data.elevation_dict
    uphill = {
        relation: index[:, z[relation[2]][index[1]] > z[relation[0]][index[0]]]
        for relation, index in data.edge_index_dict.items()
    }
    out = model(data.x_dict, data.edge_index_dict, z)
    assert_same(joined(out), joined(plain(data.x_dict, uphill)), model, plain)
