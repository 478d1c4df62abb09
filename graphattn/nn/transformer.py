"""The ready model: blocks of biased attention and feed-forward layers."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from torch import Tensor
from torch.nn import GELU, Dropout, Identity, LayerNorm, Module, ModuleList, Sequential
from torch_geometric.nn.dense.linear import Linear

from graphattn.bias import EdgeBias
from graphattn.bias.base import reset_children
from graphattn.bias.inputs import BiasList
from graphattn.errors import InputError, check_count
from graphattn.nn.attention import GraphBiasAttention
from graphattn.ops.arguments import check_dropout


class GraphBiasTransformer(Module):
    """A stack of pre-norm transformer blocks whose attention runs over a graph's edges::

        x = x + W_out GraphBiasAttention(norm(x), edge_index, ...)
        x = x + feed_forward(norm(x))

    >>> import torch
    >>> from graphattn import ElevationBias
    >>> model = GraphBiasTransformer(3, 16, 2, 1, heads=4, biases=[ElevationBias()])
    >>> edge_index = torch.tensor([[0, 1, 2], [3, 3, 0]])
    >>> model(torch.randn(4, 3), edge_index, elevation=torch.rand(4) * 3000).shape
    torch.Size([4, 1])

    Args:
        in_channels: The width of ``x``, or -1 to infer it.
        hidden_channels: The width of the blocks, which ``heads`` must divide.
        num_layers: The number of blocks.
        out_channels: The width of the result. By default it stays ``hidden_channels``.
        heads: The number of heads.
        biases: Each block gets a copy of its own.
        dropout: Applied to what each attention and feed-forward layer adds.
        attention_dropout: Applied to the attention weights.
        **kwargs: For each :class:`GraphBiasAttention`, such as ``edge_dim`` or ``kv_heads``.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        *,
        heads: int = 1,
        biases: Iterable[EdgeBias] = (),
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        width = check_count("hidden_channels", hidden_channels)
        if width % check_count("heads", heads):
            raise InputError(f"{heads=} does not divide {hidden_channels=}. Choose one that does.")
        check_dropout(dropout)
        self.in_channels, self.hidden_channels = in_channels, width
        self.out_channels = width if out_channels is None else out_channels
        self.num_layers = check_count("num_layers", num_layers)
        templates = list(BiasList(biases))

        def attention() -> GraphBiasAttention:
            return GraphBiasAttention(
                width,
                width // heads,
                heads,
                dropout=attention_dropout,
                root_weight=False,
                biases=deepcopy(templates),
                **kwargs,
            )

        self.lin_in = Linear(in_channels, width)
        self.blocks = ModuleList(_Block(attention(), width, dropout) for _ in range(num_layers))
        self.norm = LayerNorm(width)
        self.lin_out = Identity() if out_channels is None else Linear(width, out_channels)

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)

    def forward(
        self, x: Tensor, edge_index: Any, edge_attr: Tensor | None = None, **inputs: Any
    ) -> Tensor:
        """``[N, out_channels]``. The arguments are :meth:`GraphBiasAttention.forward`'s."""
        x = self.lin_in(x)
        for block in self.blocks:
            x = x + block.after_conv(block.conv(block.norm(x), edge_index, edge_attr, **inputs))
            x = x + block.feed_forward(x)
        return self.lin_out(self.norm(x))


class _Block(Module):
    """The parts of one block. The model calls them itself, so that PyG's tracers see ``conv``."""

    def __init__(self, conv: GraphBiasAttention, width: int, dropout: float) -> None:
        super().__init__()
        self.norm = LayerNorm(width)
        self.conv = conv
        self.after_conv = Sequential(Linear(width, width), Dropout(dropout))
        self.feed_forward = Sequential(
            LayerNorm(width),
            Linear(width, 4 * width),
            GELU(),
            Linear(4 * width, width),
            Dropout(dropout),
        )
