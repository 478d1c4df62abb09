"""A graph layer in which a share of the heads is rank-1."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import Linear, Module

from graphattn.bias.base import reset_children
from graphattn.errors import InputError, check_count, check_share
from graphattn.nn.attention import GraphBiasAttention
from graphattn.nn.routing.attention import RoutingAttention


class MixedAttention(Module):
    """Heads that follow the edges, beside rank-1 heads that see each node's whole graph.

    >>> layer = MixedAttention(8, 4, heads=32, share=0.3)
    >>> layer.conv.heads, layer.routing.heads
    (22, 10)
    >>> x, edge_index = torch.randn(4, 8), torch.tensor([[0, 2], [1, 3]])
    >>> layer(x, edge_index, batch=torch.tensor([0, 0, 1, 1])).shape
    torch.Size([4, 128])

    For sequences and their masks, see ``graphattn.sequence.MixedHeadAttention``.

    Args:
        in_channels: The width of ``x``.
        out_channels: The width of each head.
        heads: The number of heads of both kinds together.
        share: The share of them that is rank-1, rounded to whole heads. They come last.
        concat: Concatenate the heads, or else average them.
        root_weight: Whether a linear map of ``x`` is added.
        normalize: As for ``RoutingAttention``.
        **kwargs: For ``GraphBiasAttention``, such as ``biases`` or ``edge_dim``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int,
        *,
        share: float = 0.3,
        concat: bool = True,
        root_weight: bool = True,
        normalize: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        sizes = check_count("in_channels", in_channels), check_count("out_channels", out_channels)
        full, routing = split_heads(heads, share)
        self.heads, self.concat = heads, concat
        self.conv = GraphBiasAttention(*sizes, full, root_weight=False, **kwargs) if full else None
        self.routing = RoutingAttention(*sizes, routing, normalize=normalize) if routing else None
        width = heads * out_channels if concat else out_channels
        self.lin_skip = Linear(in_channels, width) if root_weight else None

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)

    def forward(
        self,
        x: Tensor,
        edge_index: Any,
        edge_attr: Tensor | None = None,
        *,
        batch: Tensor | None,
        **inputs: Any,
    ) -> Tensor:
        """As ``GraphBiasAttention.forward``, with PyG's ``batch``.

        That has no default, since forgetting it would mix graphs. For one graph, pass ``None``.
        """
        if "return_attention_weights" in inputs:
            raise InputError("Rank-1 heads have no weight per edge. Call layer.conv for the rest.")
        parts = [] if self.conv is None else [self.conv(x, edge_index, edge_attr, **inputs)]
        if self.routing is not None:
            parts.append(self.routing(x, batch))
        out = join_heads(parts, self.heads, self.concat)
        return out if self.lin_skip is None else out + self.lin_skip(x)


def split_heads(heads: int, share: float) -> tuple[int, int]:
    """How many heads are full, and how many rank-1."""
    check_share("share", share)
    routing = int(check_count("heads", heads) * share + 0.5)
    return heads - routing, routing


def join_heads(parts: Sequence[Tensor], heads: int, concat: bool) -> Tensor:
    out = torch.cat(list(parts), dim=-1)
    return out if concat else out.unflatten(-1, (heads, -1)).mean(-2)
