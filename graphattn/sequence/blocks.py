"""The transformer's encoder and decoder blocks (Vaswani et al. 2017).

Their parts carry the names of torch's ``TransformerEncoderLayer`` and ``TransformerDecoderLayer``,
whose ``state_dict`` they load.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import LayerNorm, Linear, Module
from torch.utils.checkpoint import checkpoint

from graphattn.bias.base import reset_children
from graphattn.errors import InputError, check_choice, check_share
from graphattn.sequence import masks
from graphattn.sequence.algebra import Mask
from graphattn.sequence.attention import MultiHeadAttention
from graphattn.sequence.cache import KVCache, check_cache
from graphattn.sequence.tokens import as_mask, check_sequence
from graphattn.sequence.weights import initialize

_Step = tuple[LayerNorm, Callable[[Tensor], Tensor]]


class _Block(Module):
    def __init__(
        self,
        channels: int,
        heads: int,
        *,
        norm: str = "pre",
        activation: str = "gelu",
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        bias: bool = True,
        checkpoint: bool = False,
        **attention: Any,
    ) -> None:
        super().__init__()
        check_choice("norm", norm, ("pre", "post"))
        check_choice("activation", activation, ("gelu", "relu"))
        check_share("dropout", dropout)
        self.norm, self.activation = norm, activation
        self.dropout, self.checkpoint = dropout, checkpoint
        if "source_channels" in attention:
            raise InputError("source_channels needs a DecoderBlock with cross_attention=True.")
        self.self_attn = MultiHeadAttention(
            channels, heads, dropout=attention_dropout, bias=bias, **attention
        )
        self.linear1 = initialize(Linear(channels, 4 * channels, bias))
        self.linear2 = initialize(Linear(4 * channels, channels, bias))
        self.norm1, self.norm2 = LayerNorm(channels, bias=bias), LayerNorm(channels, bias=bias)

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)
        initialize(self.linear1)
        initialize(self.linear2)

    def _feed_forward(self, x: Tensor) -> Tensor:
        return self.linear2(getattr(F, self.activation)(self.linear1(x)))

    def _run(
        self,
        x: Tensor,
        later: list[_Step],
        mask: Any,
        cache: KVCache | None,
        inputs: dict[str, Any],
    ) -> Tensor:
        """Self-attention, and then the ``later`` steps."""
        check_sequence("x", x, self.linear1)
        check_cache(cache)
        attention = partial(self.self_attn, mask=mask, cache=cache, **_for_biases(inputs))
        steps: list[_Step] = [(self.norm1, attention), *later]
        tokens = self.self_attn._without_junk(x, mask, cache, inputs)
        if cache is not None:  # Never checkpointed: running again would store the tokens twice.
            with cache._all_or_nothing():
                cache._check_not_run_twice(self.self_attn, x)
                return cache._note_output(self.self_attn, self._add_up(tokens, steps))
        if self.checkpoint and torch.is_grad_enabled():
            return checkpoint(self._add_up, tokens, steps, use_reentrant=False)
        return self._add_up(tokens, steps)

    def _add_up(self, x: Tensor, steps: list[_Step]) -> Tensor:
        for norm, layer in steps:
            change = layer(norm(x) if self.norm == "pre" else x)
            x = x + F.dropout(change, self.dropout, self.training)
            x = x if self.norm == "pre" else norm(x)
        return x

    def extra_repr(self) -> str:
        return f"norm={self.norm!r}, activation={self.activation!r}, checkpoint={self.checkpoint}"


class EncoderBlock(_Block):
    """Self-attention, then a feed-forward layer of four times the width, each added to ``x``.

    >>> EncoderBlock(16, 4, rope=True)(torch.randn(2, 5, 16), mask=masks.window(2)).shape
    torch.Size([2, 5, 16])

    Args:
        channels: The width of the tokens.
        heads: The number of heads.
        norm: ``"pre"`` is ``x + layer(norm(x))``, and ``"post"`` is ``norm(x + layer(x))``.
        activation: ``"gelu"`` or ``"relu"``.
        dropout: Applied to what each layer adds.
        attention_dropout: Applied to the attention weights.
        bias: Whether the linear maps and the norms have an additive term.
        checkpoint: Keep only the block's input for the backward pass, and compute the rest again.
        **attention: For ``MultiHeadAttention``, such as ``biases``, ``rope`` or ``kv_heads``.
    """

    def forward(
        self,
        x: Tensor,
        *,
        mask: Mask | Tensor | None = None,
        cache: KVCache | None = None,
        **inputs: Any,
    ) -> Tensor:
        """The arguments are ``MultiHeadAttention.forward``'s."""
        return self._run(x, [(self.norm2, self._feed_forward)], mask, cache, inputs)


class DecoderBlock(_Block):
    """Causal self-attention, then attention to a memory if it has any, then the feed-forward layer.

    >>> block = DecoderBlock(16, 4, cross_attention=True)
    >>> block(torch.randn(2, 5, 16), memory=torch.randn(2, 9, 16)).shape
    torch.Size([2, 5, 16])

    The other options are ``EncoderBlock``'s. Biases and RoPE act on self-attention alone,
    and ``source_channels`` is the memory's width.
    """

    def __init__(
        self, channels: int, heads: int, *, cross_attention: bool = False, **options: Any
    ) -> None:
        source_channels = options.pop("source_channels", None) if cross_attention else None
        super().__init__(channels, heads, **options)
        self.cross_attention = cross_attention
        if cross_attention:
            shared = ("kv_heads", "head_channels", "temperature", "bias", "path")
            self.multihead_attn = MultiHeadAttention(
                channels,
                heads,
                source_channels=source_channels,
                dropout=self.self_attn.dropout,
                **{name: options[name] for name in shared if name in options},
            )
            self.norm3 = LayerNorm(channels, bias=options.get("bias", True))

    def forward(
        self,
        x: Tensor,
        memory: Tensor | None = None,
        *,
        mask: Mask | Tensor | None = None,
        memory_mask: Mask | Tensor | None = None,
        cache: KVCache | None = None,
        **inputs: Any,
    ) -> Tensor:
        """``mask`` narrows the causal mask further. ``memory`` is ``[batch, m, width]``."""
        if self.cross_attention and memory is None:
            raise InputError("The block has cross-attention, so it needs memory. Pass it.")
        if not self.cross_attention and (memory is not None or memory_mask is not None):
            raise InputError("To attend a memory, build the block with cross_attention=True.")
        mask = as_mask(mask)
        mask = masks.causal() if mask is None else masks.causal() & mask
        steps: list[_Step] = [(self.norm2, self._feed_forward)]
        if self.cross_attention:
            cross = partial(self.multihead_attn, key=memory, mask=memory_mask, cache=cache)
            steps = [(self.norm2, cross), (self.norm3, self._feed_forward)]
        return self._run(x, steps, mask, cache, inputs)


def _for_biases(inputs: dict[str, Any]) -> dict[str, Any]:
    if taken := sorted(inputs.keys() & {"key", "value", "return_weights"}):
        raise InputError(f"A block takes no {taken[0]}. Call a MultiHeadAttention for that.")
    return inputs
