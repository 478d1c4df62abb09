"""The operation in plain torch: any device, any derivative. The kernels are tested against it.

It holds ``[E, H, C]`` tensors, as eager PyG does.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.ops import dropout
from graphattn.ops.contract import Operands, Outputs, Settings, repeat_heads, sum_dtype


def attend(x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings) -> Outputs:
    """The formulas of ``graphattn.ops.contract``, line by line."""
    dtype, (source, target) = x.v.dtype, edge_index.long()
    x = Operands._make(None if t is None else t.to(sum_dtype(dtype)) for t in x)
    size, heads = settings.num_targets, settings.heads

    score = settings.scale * _content(x, source, target, settings)
    if x.bias is not None:
        score = score + x.bias
    weights = kept = edge_softmax(score, target, size)
    if seed is not None:
        kept = weights * dropout.factors(seed, source.size(0), heads, settings.dropout, score.dtype)

    kept = kept.unsqueeze(-1)
    out = _sum_by_target(kept * repeat_heads(x.v, heads).index_select(0, source), target, size)
    edge_out = None
    if x.edge_attr is not None and settings.sum_edges:
        edge_out = _sum_by_target(kept * x.edge_attr.unsqueeze(1), target, size).to(dtype)
    return Outputs(out.to(dtype), edge_out, weights)


def edge_softmax(score: Tensor, target: Tensor, num_targets: int) -> Tensor:
    """Softmax of ``[E, H]`` scores over each target's edges, in at least float32.

    A target whose scores are all ``-inf`` gets zeros, where PyG's softmax gives NaN.
    """
    score = score.to(sum_dtype(score.dtype))
    index = target.unsqueeze(1).expand_as(score)
    top = score.detach().new_full((num_targets, score.size(1)), -torch.inf)
    top = top.scatter_reduce(0, index, score.detach(), "amax")
    exp = (score - top.masked_fill(top == -torch.inf, 0).index_select(0, target)).exp()
    total = _sum_by_target(exp, target, num_targets)
    return exp / total.masked_fill(total == 0, 1).index_select(0, target)


def _content(x: Operands, source: Tensor, target: Tensor, settings: Settings) -> Tensor:
    if x.q is None or x.k is None:
        return x.v.new_zeros(source.size(0), settings.heads)
    q_i = x.q.index_select(0, target)
    k_j = repeat_heads(x.k, settings.heads).index_select(0, source)
    if x.att is not None:
        if x.edge_key is not None:
            k_j = k_j + torch.einsum("hcd,ed->ehc", x.edge_key, x.edge_attr)
        return (x.att * F.leaky_relu(q_i + k_j, settings.negative_slope)).sum(-1)
    content = (q_i * k_j).sum(-1)
    if x.edge_query is not None and x.edge_attr is not None:
        edge_query_i = x.edge_query.index_select(0, target)
        content = content + (edge_query_i * x.edge_attr.unsqueeze(1)).sum(-1)
    return content


def _sum_by_target(rows: Tensor, target: Tensor, num_targets: int) -> Tensor:
    return rows.new_zeros(num_targets, *rows.shape[1:]).index_add(0, target, rows)
