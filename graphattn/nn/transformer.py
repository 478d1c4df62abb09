"""The ready model: blocks of biased attention and feed-forward layers."""

from collections.abc import Iterable
from copy import deepcopy
from typing import Any

from torch import Tensor
from torch.fx import Proxy
from torch.nn import GELU, Dropout, Identity, LayerNorm, Module, ModuleDict, ModuleList, Sequential
from torch_geometric.nn.dense.linear import Linear
from torch_geometric.typing import OptTensor
from torch_geometric.utils import trim_to_layer

from graphattn.bias import EdgeBias
from graphattn.bias.base import reset_children
from graphattn.bias.inputs import BiasList, trimmed
from graphattn.errors import InputError, check_count, check_divides, check_share
from graphattn.nn.attention import GraphBiasAttention
from graphattn.nn.core.adjacency import is_sparse
from graphattn.nn.core.features import check_features, size_lazy_maps, source_and_target
from graphattn.nn.core.residual import add_and_norm
from graphattn.ops.autocast import despite_autocast
from graphattn.ops.eager import traced_forward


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
        in_channels: The width of ``x``, or -1 to infer it. With a (source, target) pair of widths,
            the sources of a bipartite graph get an input map of their own.
        hidden_channels: The width of the blocks, which ``heads`` must divide.
        num_layers: The number of blocks.
        out_channels: The width of the result. By default it stays ``hidden_channels``.
        heads: The number of heads.
        biases: Each block gets a copy of its own.
        share_biases: All blocks use one copy instead, as in Graphormer. A bias is then computed
            once for each call, unless it reads ``x``, ``query`` or ``key``.
        feed_forward_channels: The inner width of the feed-forward layers. By default it is four
            times ``hidden_channels``.
        dropout: Applied to what each attention and feed-forward layer adds.
        attention_dropout: Applied to the attention weights.
        **kwargs: For each ``GraphBiasAttention``, such as ``edge_dim`` or ``num_relations``.
    """

    _slow_forward = traced_forward

    def __init__(
        self,
        in_channels: int | tuple[int, int],
        hidden_channels: int,
        num_layers: int,
        out_channels: int | None = None,
        *,
        heads: int = 1,
        biases: Iterable[EdgeBias] = (),
        share_biases: bool = False,
        feed_forward_channels: int | None = None,
        dropout: float = 0.0,
        attention_dropout: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__()
        width = check_count("hidden_channels", hidden_channels)
        channels = check_divides("heads", heads, "hidden_channels", width)
        inner = 4 * width if feed_forward_channels is None else feed_forward_channels
        inner = check_count("feed_forward_channels", inner)
        check_share("dropout", dropout)
        if fixed := sorted({"beta", "concat", "root_weight"} & set(kwargs)):
            raise InputError(f"{fixed[0]} cannot be set: each block has its own skip connection.")
        self.in_channels, self.hidden_channels = in_channels, width
        self.out_channels = check_count(
            "out_channels", width if out_channels is None else out_channels
        )
        self.num_layers = check_count("num_layers", num_layers)
        templates: Any = deepcopy(list(BiasList(biases)))
        self.share_biases, self.backend = share_biases, kwargs.get("backend", "auto")

        def attention() -> GraphBiasAttention:
            return GraphBiasAttention(
                width,
                channels,
                heads,
                dropout=attention_dropout,
                root_weight=False,
                biases=templates if share_biases else deepcopy(templates),
                **kwargs,
            )

        if isinstance(in_channels, (tuple, list)):
            self.lin_source = Linear(in_channels[0], width)
            self.lin_in = Linear(in_channels[1], width)
        else:
            self.lin_source, self.lin_in = None, Linear(in_channels, width)
        self.blocks = ModuleList(
            _block(attention(), width, inner, dropout) for _ in range(num_layers)
        )
        self.norm = LayerNorm(width)
        self.lin_out = Identity() if out_channels is None else Linear(width, out_channels)

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)

    def forward(
        self,  # to_hetero prints these types, and torch 2.5 cannot print one with a bar.
        x: Any,
        edge_index: Any,
        edge_attr: OptTensor = None,
        *,
        edge_type: OptTensor = None,
        edge_distance: OptTensor = None,
        elevation: Any = None,
        edge_bias: OptTensor = None,
        edge_keep: OptTensor = None,
        **inputs: Any,
    ) -> Tensor:
        """``[N, out_channels]`` or ``[B, N, out_channels]``, from ``GraphBiasAttention``'s inputs.

        With a (source, target) pair, every block updates the targets from the same sources. With
        a sampler's ``num_sampled_nodes_per_hop`` and ``num_sampled_edges_per_hop``, each block
        leaves out one more hop, as ``trim_to_layer`` does.
        """
        inputs = {} if _is_dropped_from_trace(inputs) else inputs
        if inputs.pop("return_attention_weights", None):
            raise InputError("The model returns no weights. Use graphattn.nn.score_breakdown.")
        hops = _pop_hops(inputs, x, edge_index)
        inputs.update(edge_attr=edge_attr, edge_type=edge_type, edge_distance=edge_distance)
        inputs.update(elevation=elevation, edge_bias=edge_bias, edge_keep=edge_keep)
        if self.share_biases:
            if isinstance(x, Proxy):
                raise InputError("to_hetero copies each block's biases. Set share_biases=False.")
            inputs["shared_terms"] = {}
        return despite_autocast(self, self._encode, x, edge_index, hops, inputs)

    def _encode(self, x: Any, edge_index: Any, hops: Any, inputs: dict[str, Any]) -> Tensor:
        sources, h = self._embed(x)
        blocks: list[Any] = list(self.blocks)
        norms = [*(block.norm for block in blocks), self.norm]
        normed = norms[0](h)
        for depth, block in enumerate(blocks):
            if hops is not None:
                before = (h.size(0), edge_index.size(1))
                h, edge_index, _ = trim_to_layer(depth, *hops, h, edge_index)
                normed = normed[: h.size(0)]
                inputs = trimmed(inputs, before, (h.size(0), edge_index.size(1)))
            both = normed if sources is None else (block.norm(sources), normed)
            attended, branches = (
                block.conv(both, edge_index, **inputs),
                (block.after_conv, block.feed_forward),
            )
            h, normed = add_and_norm(h, attended, branches, norms[depth + 1], self.backend)
        return self.lin_out(normed)

    def _embed(self, x: Any) -> tuple[Tensor | None, Tensor]:
        """The sources, if they are other nodes than the targets, and the targets."""
        if isinstance(x, Proxy):
            return None, self.lin_in(x)
        x_source, x_target = source_and_target(x)
        check_features("x", _one_sample(x_target), self.lin_in, "in_channels")
        targets = self.lin_in(x_target)
        if isinstance(x, Tensor):
            size_lazy_maps([self.lin_source], [_one_sample(x)])
            return None, targets
        if self.lin_source is None and x_source.shape[-1:] != x_target.shape[-1:]:
            raise InputError(
                f"The sources have shape {list(x_source.shape)} and the targets "
                f"{list(x_target.shape)}. For two widths, set in_channels to a pair, or (-1, -1)."
            )
        lin_source = self.lin_in if self.lin_source is None else self.lin_source
        check_features("x", _one_sample(x_source), lin_source, "in_channels")
        return lin_source(x_source), targets


def _one_sample(x: Tensor) -> Tensor:
    """A matrix as wide as ``x``, for the checks."""
    return x[0] if x.dim() == 3 and x.size(0) else x


def _block(conv: GraphBiasAttention, width: int, inner: int, dropout: float) -> ModuleDict:
    """The parts of one block, in a container that ``to_hetero`` looks into."""
    # Messages start as large as a node's own state, and those of two relations unlike.
    conv.lin_value.weight_initializer, conv._is_in_block = "glorot", True
    conv._reset_linear_maps()
    feed_forward = Sequential(
        LayerNorm(width),
        Linear(width, inner),
        GELU(),
        Linear(inner, width),
        Dropout(dropout),
    )
    after_conv = Sequential(Linear(width, width, weight_initializer="glorot"), Dropout(dropout))
    return ModuleDict(
        dict(norm=LayerNorm(width), conv=conv, after_conv=after_conv, feed_forward=feed_forward)
    )


def _is_dropped_from_trace(inputs: Any) -> bool:
    """``to_hetero`` cannot trace ``**inputs``. Without it, a stray keyword is an error there."""
    if isinstance(inputs, Proxy):
        inputs.node.graph.erase_node(inputs.node)
    return isinstance(inputs, Proxy)


def _pop_hops(inputs: dict[str, Any], x: Any, edge_index: Any) -> tuple[Any, Any] | None:
    """A sampler's counts of nodes and of edges per hop, if they were given."""
    nodes = inputs.pop("num_sampled_nodes_per_hop", None)
    edges = inputs.pop("num_sampled_edges_per_hop", None)
    if nodes is None and edges is None:
        return None
    if (
        nodes is None
        or edges is None
        or not isinstance(x, Tensor)
        or x.dim() != 2
        or is_sparse(edge_index)
    ):
        raise InputError(
            "Trimming needs both num_sampled_nodes_per_hop and num_sampled_edges_per_hop, one "
            "matrix x, and a [2, E] edge_index."
        )
    return list(nodes), list(edges)
