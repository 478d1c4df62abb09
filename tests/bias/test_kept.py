"""Biases whose per-edge values the layer cannot cut, once edges are removed."""

import pytest
import torch
from torch.testing import assert_close

from graphattn import EdgeBias, GraphBiasAttention

EDGE_INDEX = torch.tensor([[0, 1, 2, 3, 0], [1, 1, 1, 0, 0]])
KEEPS = [[True, False, True, True, False], [False, False, True, False, False], [False] * 5]


class Bond(EdgeBias):
    def forward(self, bond):
        return bond


class BondAndEnds(EdgeBias):
    def forward(self, bond, height_j, edge_length):
        return bond * height_j + edge_length


class Height(EdgeBias):
    def forward(self, edge_index, height):
        return height[edge_index[0]]


class Stored(EdgeBias):
    def __init__(self, scores):
        super().__init__()
        self.scores = scores

    def forward(self):
        return self.scores


@pytest.mark.parametrize("keep", KEEPS)
@pytest.mark.parametrize("samples", [(), (2,)])
@pytest.mark.parametrize("num_nodes", [4, 5])  # With 5, a node input has a row for each edge too.
def test_any_name_gives_what_the_smaller_graph_gives(keep, samples, num_nodes):
    torch.manual_seed(0)
    keep, x = torch.tensor(keep), torch.randn(*samples, num_nodes, 3)
    bond, height = torch.randn(5, requires_grad=True), torch.randn(num_nodes)
    length = torch.randn(5).masked_fill(~keep, torch.nan)
    stored = Stored(2 * bond)
    conv = GraphBiasAttention(3, 2, heads=2, biases=[Bond(), BondAndEnds(), Height(), stored])
    out = conv(x, EDGE_INDEX, bond=bond, height=height, edge_length=length, edge_keep=keep)

    stored.scores = 2 * bond[keep]
    expected = conv(
        x, EDGE_INDEX[:, keep], bond=bond[keep], height=height, edge_length=length[keep]
    )
    assert_close(out, expected)
    assert_close(*(torch.autograd.grad(each.square().sum(), bond) for each in (out, expected)))
