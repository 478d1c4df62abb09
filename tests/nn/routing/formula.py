"""Rank-1 attention over one graph or sequence, with its n x n weights written out."""

import torch


def dense_routing(layer, x, causal=False):
    if causal:
        return torch.stack([dense_routing(layer, x[: t + 1])[t] for t in range(len(x))])

    def heads(linear):
        return linear(x).view(len(x), layer.heads, -1)

    columns = (heads(layer.lin_key) * layer.b).sum(-1).softmax(0)
    rows = torch.ones_like(columns)
    if not layer.normalize:
        rows = (heads(layer.lin_query) * layer.a).sum(-1).softmax(0)
    weights = torch.einsum("ih,jh->ijh", rows, columns)
    out = torch.einsum("ijh,jhc->ihc", weights, heads(layer.lin_value))
    return out.flatten(1) if layer.concat else out.mean(1)
