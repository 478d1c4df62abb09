"""Shared biases, where the layer runs once for each sample."""

import pytest
import torch
from torch.testing import assert_close

from graphattn import ElevationBias, GraphBiasTransformer, RelationBias


@pytest.mark.parametrize("name", ["edge_keep", "edge_type", "edge_bias", "hook"])
def test_no_sample_gets_the_terms_of_another(name):
    torch.manual_seed(0)
    biases = [RelationBias(3), ElevationBias()]
    model = GraphBiasTransformer(4, 4, 2, biases=biases, share_biases=True, num_relations=3)
    x, edge_index = torch.randn(3, 5, 4), torch.randint(5, (2, 20))
    edges = dict(
        edge_keep=torch.rand(3, 20) > 0.4,
        edge_type=torch.randint(3, (3, 20)),
        edge_bias=torch.randn(3, 20),
    )
    own = dict(elevation=3000 * torch.rand(3, 5))
    if name == "hook":
        model.blocks[0].conv.register_message_forward_hook(lambda *_: None)
    else:
        own[name] = edges.pop(name)
    shared = {key: value[0] for key, value in edges.items()}
    each = [
        model(x[b], edge_index, **shared, **{k: t[b] for k, t in own.items()}) for b in range(3)
    ]
    assert_close(model(x, edge_index, **shared, per_sample=own), torch.stack(each))
