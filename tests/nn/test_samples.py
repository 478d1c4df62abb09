"""``x`` of ``[B, N, F]``, against a loop over the samples."""

import pytest
import torch
from torch.testing import assert_close

from graphattn import EdgeBias, GraphBiasAttention, InputError
from graphattn.bias import GateBias, RelationKeyBias
from graphattn.ops import last_path
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    assert_same,
    biases,
    graph,
    inputs_of,
    layer,
    randn,
    shaken,
    transformer,
)


def looped(model, x, edge_index, per_sample=None, **inputs):
    def sample(value, b):
        return value[b] if torch.is_tensor(value) else tuple(side[b] for side in value)

    count = len(x if torch.is_tensor(x) else x[0])
    own = [{name: sample(t, b) for name, t in (per_sample or {}).items()} for b in range(count)]
    return [model(sample(x, b), edge_index, **inputs, **own[b]) for b in range(count)]


def assert_is_the_loop(model, x, edge_index, **inputs):
    out = model(x, edge_index, **inputs)
    assert out.is_contiguous()
    leaves = [t for t in ([x] if torch.is_tensor(x) else x) if t.requires_grad]
    assert_same(out, torch.stack(looped(model, x, edge_index, **inputs)), model, tensors=leaves)


@pytest.mark.parametrize(
    "options",
    [
        {},
        dict(concat=False, beta=True, temperature=2.0),
        dict(kv_heads=1, edge_dim=3, root_weight=False, num_relations=3),
        dict(kv_heads=1, num_relations=3, relation_form="matrix"),
        dict(flow="target_to_source", backend="reference"),
        dict(aggr="max"),
    ],
    ids=str,
)
@pytest.mark.parametrize("count", [1, 3])
def test_each_sample_gets_what_it_would_alone(options, count):
    data, conv, x = graph(), layer(**options), randn(count, 7, WIDTH).requires_grad_()
    inputs = inputs_of(data) | dict(edge_keep=torch.rand(24) < 0.8, edge_bias=randn(24))
    inputs["edge_attr"] = randn(24, 3) if "edge_dim" in options else None
    assert_is_the_loop(conv, x, data.edge_index, **inputs)

    out, (_, weights) = conv(x, data.edge_index, return_attention_weights=True, **inputs)
    alone = looped(conv, x, data.edge_index, return_attention_weights=True, **inputs)
    assert_close(out, torch.stack([out for out, _ in alone]))
    assert_close(weights, torch.stack([weights for _, (_, weights) in alone]))


def test_large_samples_get_what_they_would_alone():
    data, x = graph(1200, 3000), randn(4, 1200, WIDTH).requires_grad_()
    assert_is_the_loop(layer(), x, data.edge_index, **inputs_of(data))


def test_transformer_and_pairs_take_samples():
    data, x = graph(), randn(3, 7, WIDTH)
    inputs = inputs_of(data)
    assert_is_the_loop(transformer(), x, data.edge_index, **inputs)
    own = dict(elevation=(800 * randn(3, 7), 800 * randn(3, 6)))
    for model in (layer(), transformer()):
        given = inputs | dict(per_sample=own)
        del given["elevation"]
        assert_is_the_loop(model, (x, randn(3, 6, WIDTH)), data.edge_index, **given)


@pytest.mark.parametrize(
    "name", ["elevation", "edge_distance", "edge_type", "edge_attr", "edge_bias", "edge_keep"]
)
def test_any_input_can_differ_by_sample(name):
    own = [GateBias(WIDTH), RelationKeyBias(3, CHANNELS), *biases()]
    conv = GraphBiasAttention(WIDTH, CHANNELS, HEADS, edge_dim=3, num_relations=3, biases=own)
    data = graph()
    inputs = inputs_of(data) | dict(edge_attr=randn(24, 3), edge_bias=randn(24, HEADS))
    inputs["edge_keep"] = torch.rand(24) < 0.8
    value = inputs.pop(name)
    inputs["per_sample"] = {name: torch.stack([value, value.roll(1, 0)])}
    assert_is_the_loop(shaken(conv), randn(2, 7, WIDTH), data.edge_index, **inputs)


@pytest.fixture
def groups_of_two(monkeypatch):
    monkeypatch.setattr("graphattn.nn.core.samples._GROUP_ELEMENTS", 2 * 7 * HEADS * CHANNELS)


@pytest.mark.usefixtures("groups_of_two")
def test_samples_in_groups_get_what_they_would_alone():
    data, x = graph(), randn(5, 7, WIDTH).requires_grad_()
    inputs = inputs_of(data) | dict(per_sample=dict(elevation=800 * randn(5, 7)))
    del inputs["elevation"]
    assert_is_the_loop(layer(), x, data.edge_index, **inputs, edge_keep=torch.rand(24) < 0.8)


@pytest.mark.usefixtures("groups_of_two")
def test_bias_that_reads_nothing_of_a_sample_runs_once():
    class Counted(EdgeBias):
        def forward(self, height_j):
            calls.append(height_j.shape)
            return height_j

    calls, data = [], graph()
    conv = GraphBiasAttention(WIDTH, CHANNELS, biases=[GateBias(WIDTH), Counted()]).double()
    conv(randn(7, 7, WIDTH), data.edge_index, height=randn(7))  # B == N is not ambiguous.
    assert calls == [(24,)]
    assert last_path().backend == "cpu"


def test_nan_in_one_sample_stays_there():
    data, x = graph(), randn(2, 7, WIDTH)
    x[0] = torch.nan
    assert layer()(x, data.edge_index, **inputs_of(data))[1].isfinite().all()


def test_samples_drop_different_weights():
    data = graph()
    out = layer(dropout=0.5)(data.x.expand(2, -1, -1), data.edge_index, **inputs_of(data))
    assert not torch.allclose(out[0], out[1])


def test_compiled_layer_takes_samples():
    data, conv, x = graph(), layer(num_relations=3), randn(3, 7, WIDTH)
    inputs = inputs_of(data) | dict(elevation=None, per_sample=dict(elevation=800 * randn(3, 7)))
    compiled = torch.compile(conv, backend="eager", fullgraph=True)
    assert_close(compiled(x, data.edge_index, **inputs), conv(x, data.edge_index, **inputs))


@pytest.mark.parametrize(
    ("shape", "inputs", "message"),
    [
        ((0, 7), {}, "at least 1"),
        ((7,), dict(per_sample=dict(wind=randn(7))), r"\[B, N, F\]"),
        ((3, 7), dict(per_sample=dict(wind=randn(7))), "x has 3 samples"),
        ((3, 7), dict(per_sample=dict(wind=randn(3, 7))), "none of its biases uses"),
        ((3, 7), dict(per_sample=dict(elevation=randn(3, 7))), "Pass it once"),
        ((3, 7), dict(per_sample=["elevation"]), "must map names"),
        ((3, 7), dict(elevation=randn(3, 7)), "per_sample"),
    ],
)
def test_input_that_does_not_fit_the_samples_is_named(shape, inputs, message):
    data = graph()
    with pytest.raises(InputError, match=message):
        layer()(randn(*shape, WIDTH), data.edge_index, **inputs_of(data) | inputs)
