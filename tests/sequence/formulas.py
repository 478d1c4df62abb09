"""Masks and attention, written out from their definitions."""

import torch

from graphattn import DistanceBias, ElevationBias
from graphattn.bias import GateBias, OffsetBias, RelativeKeyBias

POSITION_SCHEMES = {
    "none": dict,
    "rope": lambda: dict(rope=True),
    "alibi": lambda: dict(biases=[DistanceBias(None, mode="linear")]),
    "t5": lambda: dict(biases=[DistanceBias(12, mode="bucket", num_buckets=6)]),
    "t5-two-sided": lambda: dict(biases=[OffsetBias(12, num_buckets=8)]),
    "shaw": lambda: dict(biases=[RelativeKeyBias(3, channels=4)]),
    "gate": lambda: dict(biases=[GateBias(16).harden(0.4)]),
    "elevation": lambda: dict(biases=[ElevationBias(scale=1.0)], rope=True, kv_heads=2),
}


def scrambled(module):
    """In float64, with no parameter left at zero or too small to matter."""
    for parameter in module.double().parameters():
        torch.nn.init.normal_(parameter, std=0.4)
    return module


def tokens(*shape):
    return torch.randn(*shape, dtype=torch.float64)


def heads_of(linear, x, heads):
    return linear(x).unflatten(-1, (heads, -1))


def dense_attention(layer, x, allowed=None, bias=0.0, turn=lambda heads: heads):
    """The output and weights of self-attention. ``bias`` broadcasts to ``[B, H, n, n]``."""
    repeats = layer.heads // layer.kv_heads
    q = turn(heads_of(layer.lin_query, x, layer.heads))
    k = turn(heads_of(layer.lin_key, x, layer.kv_heads)).repeat_interleave(repeats, 2)
    v = heads_of(layer.lin_value, x, layer.kv_heads).repeat_interleave(repeats, 2)
    score = (torch.einsum("bihc,bjhc->bhij", q, k) / q.size(3) ** 0.5 + bias) / layer.temperature
    if allowed is not None:
        score = score.masked_fill(~allowed.unsqueeze(-3), -torch.inf)
    weights = score.softmax(-1)
    return layer.lin_out(torch.einsum("bhij,bjhc->bihc", weights, v).flatten(2)), weights


def assert_same_with_gradients(actual, expected, leaves):
    torch.testing.assert_close(actual, expected)
    grad, leaves = torch.randn_like(expected), list(leaves)
    torch.testing.assert_close(
        *(torch.autograd.grad(out, leaves, grad, retain_graph=True) for out in (actual, expected))
    )
