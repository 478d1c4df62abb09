"""Self-attention in which a share of the heads is rank-1."""

import operator
from functools import reduce
from typing import Any

import numpy as np
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor
from torch.nn import Identity, Linear, Module
from torch_geometric.utils import to_dense_batch

from graphattn.bias.base import reset_children
from graphattn.errors import InputError, check_divides
from graphattn.nn.routing.attention import RoutingAttention
from graphattn.nn.routing.mixed import join_heads, split_heads
from graphattn.ops.eager import refuse_onnx
from graphattn.sequence.algebra import Mask, is_causal, is_plain_causal
from graphattn.sequence.attention import MultiHeadAttention
from graphattn.sequence.grid import Grid
from graphattn.sequence.padding import closed_pairs
from graphattn.sequence.patterns import Groups, Keys, Matrix
from graphattn.sequence.tokens import as_mask, check_sequence, token_inputs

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
        width = check_divides("heads", heads, "channels", channels)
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
            mask: For all heads: ``causal``, ``padding``, ``flagged``, ``groups``, or their ``&``.
            local: Any further mask. Its pattern binds the full heads alone, but tokens that it
                hides altogether and documents that it keeps apart bind all.
            **inputs: For the biases of the full heads.
        """
        if taken := sorted(inputs.keys() & {"key", "value", "cache", "return_weights"}):
            raise InputError(f"MixedHeadAttention takes no {taken[0]}. Use MultiHeadAttention.")
        mask, local = as_mask(mask), as_mask(local)
        if self.routing is not None:
            check_sequence("x", x, self.routing.lin_value)
            keep, documents = _sight(mask, local, token_inputs(inputs, x, x)[2], x)
        parts = []
        if self.full is not None:
            both = local if mask is None else mask if local is None else mask & local
            parts.append(self.full(x, mask=both, **inputs))
        if self.routing is not None:
            parts.append(_routed(self.routing, x, is_causal(mask), keep, documents))
        return self.lin_out(join_heads(parts, self.heads, self.concat))


def _sight(
    mask: Mask | None, local: Mask | None, of_pairs: dict[str, Any], x: Tensor
) -> tuple[Tensor | None, Tensor | None]:
    """The tokens that the rank-1 heads may see, and the document of each: both ``[rows, n]``.

    Whatever hides tokens from the full heads is either obeyed or refused.
    """
    if is_causal(local) and not is_causal(mask):
        raise InputError(
            "local is causal, but the rank-1 heads would still see later tokens. Pass "
            "mask=masks.causal() too."
        )
    grid = Grid.whole(x.size(0) if x.dim() == 3 else 1, x.size(-2), x.size(-2), x.device)
    row, i, j = grid.axes()
    hidden, labels = [], []
    for binding, each in ((True, mask), (False, local)):
        for factor in [] if each is None else each._factors():
            factor._fit(grid)
            if binding and not (isinstance(factor, (Keys, Groups)) or is_plain_causal(factor)):
                raise InputError(
                    f"A rank-1 head cannot follow {factor}. Keep causal, padding, flagged and "
                    "groups in mask, and pass a pattern as local=..., for the full heads alone."
                )
            if (unseen := factor._hides(grid)) is not None:
                hidden.append(unseen)
            if isinstance(factor, Groups):
                labels.append(factor._key_label(row, j).view(-1, grid.num_keys))
            elif isinstance(factor, Matrix):
                labels.append(_components(factor._matrix(grid)))
    for name in ("edge_keep", "edge_bias"):
        if (closed := closed_pairs(name, of_pairs.get(name), grid, _HIDING)) is not None:
            refuse_onnx(f"{name} beside rank-1 heads", "Use MultiHeadAttention.")
            later = (j > i) & is_causal(mask)
            hidden.append((closed | later).all(1))
            if (closed & ~later & ~reduce(operator.or_, hidden).unsqueeze(1)).any():
                raise InputError(
                    f"The rank-1 heads would still see the tokens that {name} hides. Pass "
                    "mask=masks.causal() or masks.groups(...), or a pattern as local=..."
                )
    shape = grid.rows, grid.num_keys
    keep = ~reduce(operator.or_, hidden).expand(shape) if hidden else None
    if not labels:
        return keep, None
    keys = torch.stack([t.expand(shape) for t in (row.squeeze(2), *labels)], 2).flatten(0, 1)
    return keep, keys.unique(dim=0, return_inverse=True)[1].view(shape)


def _components(matrix: Tensor) -> Tensor:
    """A label per token, shared by those that a ``[rows, n, n]`` mask connects."""
    found = [connected_components(each.numpy(), directed=False)[1] for each in matrix.cpu()]
    return torch.from_numpy(np.stack(found)).to(matrix.device, torch.long)


def _routed(
    routing: Module, x: Tensor, causal: bool, keep: Tensor | None, documents: Tensor | None
) -> Tensor:
    """The rank-1 heads, on each document as a sequence of its own."""
    if documents is None:
        return routing(x, causal=causal, keep=None if keep is None else keep.view(x.shape[:-1]))
    batch, order = documents.flatten().sort(stable=True)
    tokens, present = to_dense_batch(x.flatten(0, -2)[order], batch)
    kept = present if keep is None else to_dense_batch(keep.flatten()[order], batch)[0]
    out = routing(tokens, causal=causal, keep=kept)[present]
    return out[order.argsort()].view(*x.shape[:-1], -1)
