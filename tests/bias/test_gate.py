import pytest
import torch
from torch.testing import assert_close

from graphattn import GraphBiasAttention, InputError
from graphattn.bias import GateBias
from graphattn.sequence import MultiHeadAttention, masks
from tests.sequence.formulas import scrambled, tokens


def test_hardened_gate_equals_the_soft_one_on_fewer_edges():
    gate = GateBias(16)
    conv = scrambled(GraphBiasAttention(16, 4, heads=4, biases=[gate]))
    layer = scrambled(MultiHeadAttention(16, 4, biases=[gate], bias=False))
    x, edge_index = tokens(12, 16), masks.window(3).edge_index(12)
    openness = (gate.lin_target(x) @ gate.lin_source(x).t() / 8**0.5).sigmoid()
    kept = gate.harden(0.3).keeps(x, edge_index)
    assert torch.equal(kept, openness[edge_index[1], edge_index[0]] >= 0.3)
    assert 0 < kept.sum() < len(kept)

    hard = conv(x, edge_index), layer(x, mask=masks.window(3))
    gate.harden(0)
    fewer = edge_index[:, kept]
    assert_close(hard, (conv(x, fewer), layer(x, mask=masks.from_edges(fewer))))


def test_gate_learns_which_edges_matter():
    """Each token must report the value of the one marked token of its group."""
    gate, group = GateBias(2), torch.arange(96) // 6
    layer = MultiHeadAttention(2, 1, biases=[gate], path="dense")
    layer.lin_query.requires_grad_(False).weight.zero_()  # Only the gate can find it.
    marked = torch.arange(96) % 6 == 0
    optimizer = torch.optim.Adam(layer.parameters(), lr=0.05)
    for _ in range(100):
        x = torch.stack([marked.float(), torch.randn(96)], 1)
        error = layer(x, mask=masks.block(6))[:, 0] - x[marked, 1][group]
        optimizer.zero_grad()
        error.square().mean().backward()
        optimizer.step()
    edge_index = masks.block(6).edge_index(96)
    assert torch.equal(gate.harden(0.1).keeps(x, edge_index), marked[edge_index[0]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda gate: gate.harden(2), "between 0 and 1"),
        (lambda gate: gate(torch.zeros(2, 3), torch.tensor([[0], [1]])), r"built for \[N, 4\]"),
        (lambda gate: gate(torch.zeros(2, 4), torch.tensor([[0], [2]])), "has target 2"),
    ],
)
def test_bad_input_is_refused(call, message):
    with pytest.raises(InputError, match=message):
        call(GateBias(4))
