"""Rank-1 attention: global, and linear in the number of nodes or tokens."""

import torch
from torch import Tensor
from torch.nn import Linear, Module, Parameter
from torch.nn.utils import parametrize

from graphattn.bias.base import reset_children
from graphattn.errors import InputError, check_count
from graphattn.nn.core.features import check_features
from graphattn.ops.arguments import as_ids
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import refuse_onnx, refuse_onnx_tracer
from graphattn.ops.reference import edge_softmax, sum_by_target
from graphattn.ops.values import checked_range


class RoutingAttention(Module):
    """Each head pools a graph or a sequence into one consensus, and hands it back::

        weight[i,j,h] = softmax(<q[., h], a[h]>)[i] * softmax(<k[., h], b[h]>)[j]
        out[i,h]      = sum over j of weight[i,j,h] * v[j,h]

    >>> layer = RoutingAttention(8, 4, heads=2)
    >>> layer(torch.randn(5, 8), torch.tensor([0, 0, 0, 1, 1])).shape  # Two graphs.
    torch.Size([5, 8])
    >>> layer(torch.randn(3, 7, 8), causal=True).shape  # Three sequences.
    torch.Size([3, 7, 8])

    Args:
        in_channels: The width of ``x``.
        out_channels: The width of each head.
        heads: The number of heads.
        concat: Concatenate the heads, or else average them.
        normalize: Make each row of weights sum to 1. The first factor then cancels, so there is no
            ``q`` and no ``a``, and every node of a graph gets the same consensus. Without it, a
            node gets its share of the consensus, which is about ``1 / n``.
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        heads: int = 1,
        *,
        concat: bool = True,
        normalize: bool = False,
    ) -> None:
        super().__init__()
        self.in_channels = check_count("in_channels", in_channels)
        self.out_channels = check_count("out_channels", out_channels)
        self.heads, self.concat, self.normalize = check_count("heads", heads), concat, normalize
        # An additive term on q or k would shift all scores alike, and never learn.
        self.lin_key = Linear(in_channels, heads * out_channels, bias=False)
        self.lin_value = Linear(in_channels, heads * out_channels)
        self.b = Parameter(self._draw_vectors())
        if not normalize:
            self.lin_query = Linear(in_channels, heads * out_channels, bias=False)
            self.a = Parameter(self._draw_vectors())

    @property
    def _vector_names(self) -> tuple[str, ...]:
        """The attributes that hold routing vectors, each ``[heads, out_channels]``."""
        return ("b",) if self.normalize else ("a", "b")

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)
        for name in self._vector_names:
            vectors = self._draw_vectors().to(getattr(self, name))
            if parametrize.is_parametrized(self, name):
                setattr(self, name, vectors)
            else:
                getattr(self, name).copy_(vectors)

    def forward(
        self,
        x: Tensor,
        batch: Tensor | None = None,
        *,
        causal: bool = False,
        keep: Tensor | None = None,
    ) -> Tensor:
        """``[..., heads * out_channels]``, or ``[..., out_channels]`` without ``concat``.

        Args:
            x: ``[N, in_channels]`` nodes, or ``[batch, n, in_channels]`` sequences.
            batch: ``[N]``, the graph of each node, as PyG gives it. Graphs never mix.
            causal: Both softmaxes of token ``i`` run over the tokens up to ``i``.
            keep: A boolean per node or token. One that is ``False`` takes no part, and gets zeros.
        """
        refuse_onnx_tracer("RoutingAttention")
        self._check(x, batch, causal, keep)
        if keep is not None:  # Padding may hold NaN, which a weight of 0 would not remove.
            x = x.masked_fill(~keep.unsqueeze(-1), 0)
        value = self.lin_value(x).unflatten(-1, (self.heads, -1))
        scores = [self._score(self.lin_key, self.b, x)]
        if not self.normalize:
            scores.append(self._score(self.lin_query, self.a, x))
        score = torch.stack(scores, dim=-1)  # [..., H, 1 or 2]: of keys, then of queries
        if keep is not None:
            score = score.masked_fill(~keep[..., None, None], -torch.inf)

        if causal:
            consensus, share = _running(score, value.to(score.dtype))
        else:
            consensus, share = _pooled(score, value.to(score.dtype), *_graphs(x, batch))
        out = (consensus if self.normalize else consensus * share[..., 1:]).to(value.dtype)
        if keep is not None:
            out = out.masked_fill(~keep[..., None, None], 0)
        return out.flatten(-2) if self.concat else out.mean(-2)

    def _draw_vectors(self) -> Tensor:
        return torch.randn(self.heads, self.out_channels) * self.out_channels**-0.5

    def _score(self, linear: Module, vectors: Tensor, x: Tensor) -> Tensor:
        score = torch.einsum("...hc,hc->...h", linear(x).unflatten(-1, vectors.shape), vectors)
        return score.to(sum_dtype(score.dtype))

    def _check(self, x: Tensor, batch: Tensor | None, causal: bool, keep: Tensor | None) -> None:
        if not isinstance(x, Tensor) or x.dim() not in (2, 3):
            found = f"has shape {list(x.shape)}" if isinstance(x, Tensor) else "is no tensor"
            raise InputError(f"x {found}, but must be [N, channels] or [batch, n, channels].")
        if x.dim() == 3 and x.numel() == 0:  # A graph with no nodes is fine, as in PyG.
            raise InputError(f"x has shape {list(x.shape)}, but sequences must not be empty.")
        check_features("x", x.flatten(0, -2), self.lin_value, "in_channels")
        if batch is not None and (causal or x.dim() == 3):
            raise InputError(
                "batch splits [N, channels] into graphs, whose nodes have no order. For sequences, "
                "causal or not, pass [batch, n, channels] and mark the padding with keep."
            )
        for name, value in (("batch", batch), ("keep", keep)):
            fits = isinstance(value, Tensor) and value.shape == x.shape[:-1]
            if value is not None and not (fits and value.device == x.device):
                raise InputError(f"{name} must be a tensor of {list(x.shape[:-1])} on {x.device}.")
        if keep is not None and keep.dtype != torch.bool:
            raise InputError(f"keep is {keep.dtype}, but it must hold booleans. Pass keep.bool().")

    def extra_repr(self) -> str:
        sizes = f"{self.in_channels}, {self.out_channels}, heads={self.heads}"
        return f"{sizes}, normalize={self.normalize}"


def _graphs(x: Tensor, batch: Tensor | None) -> tuple[Tensor, int]:
    """The graph of each node or token, and a bound on their number."""
    if batch is None:
        rows = x.size(0) if x.dim() == 3 else 1
        graph = torch.arange(rows, device=x.device).unsqueeze(1).expand(rows, x.size(-2))
        return graph.flatten(), rows
    complaint = "but graphs are numbered from 0."
    batch = checked_range(as_ids("batch", batch), 0, torch.inf, "batch", complaint)
    graphs, batch = batch.unique(return_inverse=True)
    return batch, graphs.size(0)


def _pooled(score: Tensor, value: Tensor, graph: Tensor, graphs: int) -> tuple[Tensor, Tensor]:
    """Each node's consensus, and the softmax of its scores within its graph."""
    share = edge_softmax(score.flatten(0, -3).flatten(1), graph, graphs).view(score.shape)
    pooled = sum_by_target((share[..., :1] * value).flatten(0, -3), graph, graphs)
    return pooled.index_select(0, graph).view(value.shape), share


def _running(score: Tensor, value: Tensor) -> tuple[Tensor, Tensor]:
    """The same, over the tokens up to each one.

    Exponents are taken from the largest score so far: the overall largest would let later tokens
    change how earlier ones round.
    """
    refuse_onnx("causal rank-1 heads, whose steps depend on the length", "Use full heads.")
    score, value = score.movedim(-3, 0), value.movedim(-3, 0)
    top = score.detach().cummax(0).values.clamp(min=torch.finfo(score.dtype).min)
    decay = (torch.cat([top[:1], top[:-1]]) - top).exp()
    exp = (score - top).exp()
    total = _scan(decay, exp)
    total = total.masked_fill(total == 0, 1)  # Before the first kept token.
    consensus = _scan(decay[..., :1], exp[..., :1] * value) / total[..., :1]
    return consensus.movedim(0, -3), (exp / total).movedim(0, -3)


def _scan(decay: Tensor, x: Tensor) -> Tensor:
    """``out[t] = decay[t] * out[t - 1] + x[t]``, in linear work and logarithmic depth."""
    if x.size(0) <= 1:
        return x
    pairs = 2 * (x.size(0) // 2)
    odd = _scan(decay[1::2] * decay[:pairs:2], x[1::2] + decay[1::2] * x[:pairs:2])
    out = x.clone()
    out[1::2] = odd
    out[2::2] += decay[2::2] * odd[: (x.size(0) - 1) // 2]
    return out
