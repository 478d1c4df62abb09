"""PyG's explainers, which need the messages that the kernel never makes."""

from copy import deepcopy

import pytest
import torch
from torch.testing import assert_close
from torch_geometric.explain import AttentionExplainer, Explainer, GNNExplainer, PGExplainer
from torch_geometric.nn import GAT, MessagePassing, TransformerConv

from graphattn import EdgeBias, GraphBiasAttention, accelerate
from graphattn.nn import fusion_report
from tests.pyg.support import (
    CHANNELS,
    HEADS,
    WIDTH,
    both_models,
    dense,
    dense_layer,
    graph,
    inputs_of,
    shaken,
)

REGRESSION = dict(mode="regression", task_level="node", return_type="raw")


def edge_mask(algorithm, model, data, **inputs):
    torch.manual_seed(1)
    args, target = (data.x, data.edge_index), torch.ones(data.num_nodes, WIDTH)
    if algorithm is PGExplainer:
        algorithm = PGExplainer(epochs=3, lr=0.05)
    else:
        algorithm = GNNExplainer(epochs=5, lr=0.1) if algorithm is GNNExplainer else algorithm()
    kind = "phenomenon"
    if isinstance(algorithm, AttentionExplainer):
        kind, target = "model", None
    explainer = Explainer(model, algorithm, kind, REGRESSION, edge_mask_type="object")
    if isinstance(algorithm, PGExplainer):
        for epoch in range(3):
            algorithm.train(epoch, model, *args, target=target, index=2, **inputs)
    mask = explainer(*args, target=target, index=2, **inputs).edge_mask
    assert mask.count_nonzero() > 2
    return mask


def in_float32(model):
    """The explainers' own parameters are float32."""
    data = graph().apply(lambda t: t.float() if t.is_floating_point() else t)
    return model.float(), data


def with_formula_layers(model):
    """A copy whose layers follow the dense formula, and apply an explainer's mask themselves."""

    def forward_of(conv):
        def forward(x, edge_index, **inputs):
            inputs = {name: value for name, value in inputs.items() if value is not None}
            mask = conv._edge_mask.sigmoid().unsqueeze(1) if conv.explain else 1.0
            return dense_layer(conv, x, edge_index, mask, **inputs)[0]

        return forward

    clone = deepcopy(model)
    for conv in clone.modules():
        if isinstance(conv, GraphBiasAttention):
            conv.forward = forward_of(conv)
    return clone


@both_models
@pytest.mark.parametrize("algorithm", [GNNExplainer, PGExplainer])
def test_learned_mask_is_that_of_the_dense_formula(make, algorithm):
    model, data = in_float32(make())
    expected = edge_mask(algorithm, with_formula_layers(model), data, **inputs_of(data))
    assert_close(
        edge_mask(algorithm, model, data, **inputs_of(data)), expected, atol=1e-6, rtol=1e-3
    )
    assert set(fusion_report(deepcopy(model)).values()) == {"fused"}


@both_models
def test_attention_explainer_shows_the_biased_weights(make):
    (model, data), seen = in_float32(make()), []
    dense(model, data.x, data.edge_index, seen, **inputs_of(data))
    mask = edge_mask(AttentionExplainer, model, data, **inputs_of(data))
    shown = mask > 0
    assert shown[data.edge_index[1] == 2].all()
    assert_close(mask[shown], torch.cat(seen, dim=1).amax(1)[shown])
    assert set(fusion_report(deepcopy(model)).values()) == {"fused"}


def test_subclass_of_the_layer_is_masked_too():
    class Subclass(GraphBiasAttention):
        pass

    parent, data = in_float32(GraphBiasAttention(WIDTH, CHANNELS, HEADS))
    child = Subclass(WIDTH, CHANNELS, HEADS)
    child.load_state_dict(parent.state_dict())
    assert_close(edge_mask(GNNExplainer, child, data), edge_mask(GNNExplainer, parent, data))


class Level(EdgeBias):
    """The same for all edges of a target, so it changes no weight."""

    def forward(self, elevation_i):
        return elevation_i / 1000


@pytest.mark.parametrize("algorithm", [GNNExplainer, PGExplainer, AttentionExplainer])
@pytest.mark.parametrize("has_bias", [False, True])
@pytest.mark.parametrize(
    "make",
    [
        lambda: GAT(WIDTH, WIDTH, 2, heads=HEADS),
        lambda: GAT(WIDTH, WIDTH, 2, heads=HEADS, v2=True),
        lambda: TransformerConv(WIDTH, CHANNELS, HEADS),
    ],
    ids=["GAT", "GATv2", "TransformerConv"],
)
def test_accelerated_model_gets_the_explanation_it_had(make, has_bias, algorithm):
    eager, data = in_float32(shaken(make()))
    fused = accelerate(deepcopy(eager), biases=[Level()] if has_bias else [])
    fused = deepcopy(fused)  # PyG then generates propagate() anew, for the accelerated class.
    inputs = dict(elevation=data.elevation) if has_bias else {}
    expected = edge_mask(algorithm, eager, data)
    assert_close(edge_mask(algorithm, fused, data, **inputs), expected, atol=1e-6, rtol=1e-3)
    layers = [m for m in deepcopy(fused).modules() if isinstance(m, MessagePassing)]
    assert list(fusion_report(fused).values()) == ["fused"] * len(layers)
