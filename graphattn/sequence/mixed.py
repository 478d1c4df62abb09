"""Self-attention in which a share of the heads is rank-1."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import Identity, Linear, Module

from graphattn.bias.base import reset_children
from graphattn.errors import InputError
from graphattn.nn.routing import RoutingAttention
from graphattn.nn.routing.mixed import join_heads, split_heads
from graphattn.sequence.algebra import Mask, is_causal, is_plain_causal
from graphattn.sequence.attention import MultiHeadAttention
from graphattn.sequence.grid import Grid
from graphattn.sequence.patterns import Keys
from graphattn.sequence.tokens import as_mask, check_sequence, head_width, token_inputs

_HIDING = -1e4  # Additive masks use -inf, or a number from here down.


class MixedHeadAttention(Module):
    """Full heads beside ``graphattn.nn.RoutingAttention`` heads, under one output map.

    >>> from graphattn.sequence import masks
    >>> layer = MixedHeadAttention(64, 32, share=0.3)
    >>> layer.full.heads, layer.routing.heads
    (22, 10)
    >>> layer(torch.randn(2, 9, 64), mask=masks.causal(), local=masks.window(2)).shape
    torch.Size([2, 9, 64])

    Args:
        channels: The width of the tokens.
        heads: The number of heads of both kinds together.
        share: The share of them that is rank-1, rounded to whole heads.
        concat: Concatenate the heads before the output map, or else average them.
        normalize: As for ``graphattn.nn.RoutingAttention``.
        **attention: For the full heads' ``MultiHeadAttention``.
    """

    def __init__(
        self,
        channels: int,
        heads: int,
        *,
        share: float = 0.3,
        concat: bool = True,
        normalize: bool = False,
        **attention: Any,
    ) -> None:
        super().__init__()
        width = head_width(channels, heads)
        full, routing = split_heads(heads, share)
        self.heads, self.concat = heads, concat
        self.full = self.routing = None
        if full:
            self.full = MultiHeadAttention(channels, full, head_channels=width, **attention)
            self.full.lin_out = Identity()
        if routing:
            self.routing = RoutingAttention(channels, width, routing, normalize=normalize)
        self.lin_out = Linear(channels if concat else width, channels)

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)

    def forward(
        self, x: Tensor, *, mask: Mask | None = None, local: Mask | None = None, **inputs: Any
    ) -> Tensor:
        """``[batch, n, channels]`` or ``[n, channels]``, as ``x``.

        Args:
            x: The tokens.
            mask: For all heads: ``causal``, ``padding``, ``flagged``, or their ``&``.
            local: Any further mask, for the full heads alone.
            **inputs: For the biases of the full heads.
        """
        if taken := sorted(inputs.keys() & {"key", "value", "cache", "return_weights"}):
            raise InputError(f"MixedHeadAttention takes no {taken[0]}. Use MultiHeadAttention.")
        mask, local = as_mask(mask), as_mask(local)
        if self.routing is not None:
            check_sequence("x", x, self.routing.lin_value)
            *_, of_pairs = token_inputs(inputs, x, x)
            if not is_causal(mask):
                _refuse_leaks(local, of_pairs)
        parts = []
        if self.full is not None:
            both = local if mask is None else mask if local is None else mask & local
            parts.append(self.full(x, mask=both, **inputs))
        if self.routing is not None:
            parts.append(self.routing(x, causal=is_causal(mask), keep=_kept(mask, x)))
        return self.lin_out(join_heads(parts, self.heads, self.concat))


def _refuse_leaks(local: Mask | None, of_pairs: dict[str, Any]) -> None:
    """Raise for what may be meant to hide later tokens, but binds the full heads alone."""
    if is_causal(local):
        raise InputError(
            "local is causal, but the rank-1 heads would still see later tokens. Pass "
            "mask=masks.causal() too."
        )
    bias = of_pairs.get("edge_bias")
    if "edge_keep" in of_pairs or (isinstance(bias, Tensor) and (bias <= _HIDING).any()):
        raise InputError(
            "The rank-1 heads would still see the tokens that edge_bias or edge_keep hides. Pass "
            "mask=masks.causal() or masks.flagged(...), or local=... to bind the full heads alone."
        )


def _kept(mask: Mask | None, x: Tensor) -> Tensor | None:
    """The tokens that take part in the rank-1 heads."""
    if mask is None:
        return None
    grid = Grid.whole(x.shape[:-2].numel(), x.size(-2), x.size(-2), x.device)
    mask._fit(grid)
    row, _, position = grid.axes()
    keep = torch.ones(x.shape[:-1], dtype=torch.bool, device=x.device)
    for factor in mask._factors():
        if isinstance(factor, Keys):
            keep = keep & factor._key_label(row, position).squeeze(1)
        elif not is_plain_causal(factor):
            raise InputError(
                f"A rank-1 head cannot follow {factor}. Keep causal, padding and flagged in mask, "
                "and pass the rest as local=..., which binds the full heads alone."
            )
    return keep.view(x.shape[:-1])
