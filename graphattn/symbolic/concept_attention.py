"""Cross-attention from nodes to the classes of a knowledge graph."""

import math
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattn import render
from graphattn.bias.base import reset_children
from graphattn.errors import InputError, check_count
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.kg.truths import MIN_TRUTH
from graphattn.ops import graph_attention
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import refuse_onnx_tracer
from graphattn.symbolic.encoding import ConceptEncoding

_BLOCK = 1 << 20  # The scores held at a time while the top k are chosen.


class ConceptWeights(NamedTuple):
    """Node ``n`` gives ``weights[n, s, h]`` of head ``h`` to the concept ``names[ids[n, s]]``."""

    weights: Tensor
    ids: Tensor
    names: Names

    def top(self, node: int, count: int = 3) -> list[tuple[str, float]]:
        """The short names of a node's heaviest concepts, with their weights averaged over heads."""
        count = min(check_count("count", count), self.ids.size(1))
        weights, places = self.weights[node].mean(dim=1).topk(count)
        names = map(self.names.short, self.ids[node, places].tolist())
        return list(zip(names, weights.tolist(), strict=True))

    def _table(self) -> render.Table:
        """For ``to_frame``: a row for each node and concept, with the mean over the heads."""
        nodes = torch.arange(len(self.ids)).repeat_interleave(self.ids.size(1)).tolist()
        concepts = [self.names[concept] for concept in self.ids.flatten().tolist()]
        weights = self.weights.mean(dim=2).flatten().tolist()
        return render.by_columns({"node": nodes, "concept": concepts, "weight": weights})


class ConceptAttention(ConceptEncoding):
    """Nodes ask, and the graph's classes answer::

        concept[c] = GraphBiasAttention over the embeddings of c and its ancestors
        out[n]     = W_out sum over c of softmax(<W_q x[n], W_k concept[c]>) * W_v concept[c]

    >>> kg = KnowledgeGraph.from_triples([("Cat", "subClassOf", "Animal"), ("tom", "a", "Cat")])
    >>> layer = ConceptAttention(8, kg, heads=2)
    >>> out, attended = layer(torch.randn(5, 8), return_attention_weights=True)
    >>> out.shape, attended.weights.shape, attended.names
    (torch.Size([5, 8]), torch.Size([5, 2, 2]), ['Animal', 'Cat'])

    The matrix of nodes by concepts is held only when the weights of all concepts are asked for.

    Args:
        in_channels: The width of ``x`` and of the result.
        kg: Its classes are the concepts. The rows of ``x`` need not be its entities.
        heads: The number of heads.
        channels: A head's width, rounded up to a multiple of 8. By default the heads share
            ``in_channels``. A training step's encoding of the concepts costs its square.
        top_k: Each node attends only to this many concepts: the best by score, summed over heads.
        min_truth: A weak type or axiom counts from this probability up.

    Attributes:
        concepts: The concepts' names, sorted.
    """

    def __init__(
        self,
        in_channels: int,
        kg: KnowledgeGraph,
        heads: int = 1,
        *,
        channels: int | None = None,
        top_k: int | None = None,
        min_truth: float = MIN_TRUTH,
    ) -> None:
        in_channels, heads = check_count("in_channels", in_channels), check_count("heads", heads)
        wanted = in_channels / heads if channels is None else check_count("channels", channels)
        # On a GPU, torch builds the whole matrix unless a head's width is a multiple of 8.
        super().__init__(kg, 8 * math.ceil(wanted / 8), heads, min_truth)
        self.in_channels, self.heads, width = in_channels, heads, self.embedding.embedding_dim
        self.top_k = None if top_k is None else check_count("top_k", top_k)
        self.lin_query = nn.Linear(self.in_channels, width)
        self.lin_key = nn.Linear(width, width, bias=False)  # The softmax would cancel a bias.
        self.lin_value = nn.Linear(width, width)
        self.lin_out = nn.Linear(width, self.in_channels)

    def reset_parameters(self) -> None:
        """Start all parameters afresh."""
        reset_children(self)

    def forward(self, x: Tensor, return_attention_weights: bool | None = None) -> Any:
        """``[N, in_channels]``, or that and the ``ConceptWeights``."""
        refuse_onnx_tracer("concept attention")
        check_rows("x", x, self.in_channels)
        query = self._split(self.lin_query(x))
        _, key, value = map(self._split, self._encoded(self.lin_key, self.lin_value))
        wants_weights = bool(return_attention_weights)
        if self.top_k is None or self.top_k >= len(key):
            ids = torch.arange(len(key), device=x.device).expand(x.size(0), -1)
            out, weights = _attend_to_all(query, key, value, wants_weights)
        else:
            ids = _best(query.detach(), key.detach(), self.top_k)
            out, weights = _attend_to_chosen(query, key, value, ids, wants_weights)
        out = self.lin_out(out.flatten(1))
        return (out, ConceptWeights(weights, ids, self.concepts)) if wants_weights else out

    def _split(self, rows: Tensor) -> Tensor:
        return rows.unflatten(1, (self.heads, rows.size(1) // self.heads))

    def __repr__(self) -> str:
        top_k = "" if self.top_k is None else f", top_k={self.top_k}"
        return (
            f"{type(self).__name__}({self.in_channels}, concepts={len(self.concepts)}, "
            f"heads={self.heads}{top_k})"
        )


def check_rows(name: str, rows: Any, width: int, count: int | None = None) -> None:
    """Raise unless ``rows`` is a float matrix of this width and, if given, this many rows."""
    if not isinstance(rows, Tensor):
        found = f"a {type(rows).__name__}"
    elif not rows.is_floating_point():
        found = str(rows.dtype)
    elif rows.dim() != 2 or rows.size(1) != width or (count is not None and len(rows) != count):
        found = str(list(rows.shape))
    else:
        return
    wanted = f"[{'N' if count is None else count}, {width}]"
    raise InputError(f"{name} is {found}, but it must be a floating-point {wanted} tensor.")


def _attend_to_all(q: Tensor, k: Tensor, v: Tensor, wants_weights: bool) -> tuple[Tensor, Any]:
    q, k, v = (t.transpose(0, 1) for t in (q, k, v))
    if not wants_weights:  # With four dimensions, torch takes the kernel that works in blocks.
        return F.scaled_dot_product_attention(q[None], k[None], v[None])[0].transpose(0, 1), None
    scores = (q * q.size(2) ** -0.5) @ k.transpose(1, 2)
    weights = scores.softmax(dim=2, dtype=sum_dtype(scores.dtype)).to(v.dtype)
    return (weights @ v).transpose(0, 1), weights.permute(1, 2, 0)


def _best(q: Tensor, k: Tensor, count: int) -> Tensor:
    """``[N, count]`` concepts, best first. All heads share them, so a node has one short list."""
    keys, blocks = k.flatten(1).t(), q.flatten(1).split(max(_BLOCK // len(k), 1))
    ids = torch.empty(q.size(0), count, dtype=torch.long, device=q.device)
    start = 0
    for block in blocks:  # Written in place: small results between freed blocks fragment the heap.
        ids[start : start + len(block)] = (block @ keys).topk(count).indices
        start += len(block)
    return ids


def _attend_to_chosen(
    q: Tensor, k: Tensor, v: Tensor, ids: Tensor, wants_weights: bool
) -> tuple[Tensor, Any]:
    nodes = torch.arange(ids.size(0), device=ids.device).unsqueeze(1).expand_as(ids)
    edge_index = torch.stack([ids, nodes]).flatten(1)
    if not wants_weights:
        return graph_attention(q, k, v, edge_index), None
    out, weights = graph_attention(q, k, v, edge_index, return_weights=True)
    return out, weights.unflatten(0, ids.shape)
