"""A bias keeps float32 under autocast: an offset that the softmax cancels changes nothing."""

import pytest
import torch

from graphattn import EdgeBias
from graphattn.bias.inputs import BiasList
from graphattn.sequence import masks
from tests.laws.layers import GRAPH_LAYERS, SEQUENCE_LAYERS, WIDTH, over, random_graph, seeded

halves = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


class Offset(EdgeBias):
    """``offset + x_j[0]``, by way of a matrix product, which autocast would round."""

    offset = 0.0

    def forward(self, x_j):
        ones = torch.ones(2, 1)
        return torch.stack([x_j[:, 0], torch.full((len(x_j),), self.offset)], 1) @ ones


def assert_offset_cancels(model, run, dtype):
    bias = Offset()
    for biases in [m for m in model.modules() if isinstance(m, BiasList)]:
        biases.append(bias)
    with torch.autocast("cpu", dtype):
        near = run().float()
        bias.offset = -3000.0
        far = run().float()
    assert (far - near).norm() < 0.01 * near.norm()


@over(GRAPH_LAYERS)
@halves
@seeded(1)
def test_graph_layer(layer, dtype, seed):
    data, model = random_graph(seed), layer.built().float()
    data = data.apply(lambda t: t.float() if t.is_floating_point() else t)
    assert_offset_cancels(model, lambda: layer.run(model, data), dtype)


@over(SEQUENCE_LAYERS)
@halves
@seeded(1)
def test_sequence_layer(layer, dtype, seed):
    torch.manual_seed(seed)
    model, x = layer.built().float(), torch.randn(2, 9, WIDTH)
    assert_offset_cancels(model, lambda: model(x, mask=masks.causal()), dtype)
