"""The operation in plain torch: any device, any derivative. The kernels are tested against it.

It holds ``[E, H, C]`` tensors, as eager PyG does.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.ops import dropout
from graphattn.ops.contract import Operands, Outputs, Settings, repeat_heads, sum_dtype
from graphattn.ops.eager import is_eager
from graphattn.ops.values import may_reach


def attend(x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings) -> Outputs:
    """The formulas of ``graphattn.ops.contract``, line by line."""
    dtype, (source, target) = x.v.dtype, edge_index.long()
    x = Operands._make(t if t is None or t is x.edge_type else t.to(sum_dtype(dtype)) for t in x)
    size, heads = settings.num_targets, settings.heads

    masked = is_masked(x.bias)
    features = None if x.edge_attr is None else blank(x.edge_attr.unsqueeze(1), masked)
    score = settings.scale * _content(x, source, target, features, masked, settings)
    weights = kept = edge_softmax(score if x.bias is None else score + x.bias, target, size)
    if seed is not None:
        kept = weights * dropout.factors(seed, source.size(0), heads, settings.dropout, score.dtype)

    kept = kept.unsqueeze(-1)
    v_j = blank(repeat_heads(x.v, heads).index_select(0, source), masked)
    v_j = _related(v_j, x.relation_value, x.edge_type)
    if x.edge_v is not None:
        v_j = v_j + blank(repeat_heads(x.edge_v, heads), masked)
    out, edge_out = sum_by_target(blank(kept * v_j, masked), target, size), None
    if features is not None and settings.sum_edges:
        edge_out = sum_by_target(kept * features, target, size).to(dtype)
    return Outputs(out.to(dtype), edge_out, weights)


def gradients(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    grad: Outputs,
    names: list[str],
) -> Sequence[Tensor]:
    """The gradients of the named operands. They are differentiable, and work inside an op too."""

    def run(*tensors: Tensor) -> list[Tensor | None]:
        changed = x._replace(**dict(zip(names, tensors, strict=True)))
        outputs = attend(changed, edge_index, seed, settings)
        return [t for t, g in zip(outputs, grad, strict=True) if g is not None]

    if not names:
        return ()
    pullback = torch.func.vjp(run, *(getattr(x, name) for name in names))[1]
    return pullback([g for g in grad if g is not None])


def is_masked(bias: Tensor | None) -> Tensor | None:
    """Where a bias is ``-inf``, or ``None`` if that is known to be nowhere."""
    return bias == -torch.inf if bias is not None and may_reach(bias, -torch.inf) else None


def is_finite(values: Tensor) -> bool:
    """Whether one quick look shows that there is no NaN or infinity to keep out.

    Only the CPU looks. Elsewhere the safe way costs less than the wait.
    """
    return is_eager(values) and values.is_cpu and math.isfinite(values.detach().sum())


def blank(rows: Tensor, masked: Tensor | None) -> Tensor:
    """``[E, H, C]`` rows with zeros at the masked edges. A weight of 0 would let a NaN through."""
    return rows if masked is None else torch.where(masked.unsqueeze(-1), 0, rows)


def weighted_sum(weights: Tensor, v: Tensor, edge_index: Tensor, num_targets: int) -> Tensor:
    """``out[i,h] = sum of weights[e,h] * v[j,h]``."""
    source, target = edge_index.long()
    v_j = (v if v.size(1) == 1 else repeat_heads(v, weights.size(1))).index_select(0, source)
    return sum_by_target(times(weights, v_j), target, num_targets)


def times(weights: Tensor, rows: Tensor) -> Tensor:
    """``[E, H]`` weights times ``[E, H, C]`` rows, where 0 times NaN is 0."""
    weights = weights.unsqueeze(-1)
    if is_finite(rows):
        return weights * rows
    return weights * torch.where((weights == 0) & ~rows.isfinite(), 0, rows)


def edge_softmax(score: Tensor, target: Tensor, num_targets: int) -> Tensor:
    """Softmax of ``[E, H]`` scores over each target's edges, in at least float32.

    A target whose scores are all ``-inf`` gets zeros, where PyG's softmax gives NaN.
    """
    masked = score == -torch.inf  # It neither gets nor passes back a NaN of its target.
    score = score.to(sum_dtype(score.dtype)).masked_fill(masked, -torch.inf)
    # On vectors, since ONNX's tracer misjudges the shape of this step on a matrix of fixed size.
    heads = score.size(1)
    index = (heads * target.unsqueeze(1) + torch.arange(heads, device=score.device)).flatten()
    top = score.detach().new_full((num_targets * heads,), -torch.inf)
    top = top.scatter_reduce(0, index, score.detach().flatten(), "amax").view(-1, heads)
    exp = (score - top.masked_fill(top == -torch.inf, 0).index_select(0, target)).exp()
    total = sum_by_target(exp, target, num_targets)
    weights = exp / total.masked_fill(total == 0, 1).index_select(0, target)
    return weights.masked_fill(masked, 0)


def _content(
    x: Operands,
    source: Tensor,
    target: Tensor,
    features: Tensor | None,
    masked: Tensor | None,
    settings: Settings,
) -> Tensor:
    if x.q is None or x.k is None:
        return x.v.new_zeros(source.size(0), settings.heads)
    q_i = blank(x.q.index_select(0, target), masked)
    k_j = blank(repeat_heads(x.k, settings.heads).index_select(0, source), masked)
    k_j = _related(k_j, x.relation_key, x.edge_type)
    if x.edge_k is not None:
        k_j = k_j + blank(repeat_heads(x.edge_k, settings.heads), masked)
    if x.att is not None:
        if x.edge_key is not None and features is not None:
            k_j = k_j + (features.transpose(0, 1) @ x.edge_key.transpose(1, 2)).transpose(0, 1)
        return (x.att * F.leaky_relu(q_i + k_j, settings.negative_slope)).sum(-1)
    content = (q_i * k_j).sum(-1)
    if x.edge_query is not None and features is not None:
        edge_query_i = blank(x.edge_query.index_select(0, target), masked)
        content = content + (edge_query_i * features).sum(-1)
    return content


def _related(rows: Tensor, table: Tensor | None, edge_type: Tensor | None) -> Tensor:
    return rows if table is None or edge_type is None else rows * table.index_select(0, edge_type)


def sum_by_target(rows: Tensor, target: Tensor, num_targets: int) -> Tensor:
    """Not by ``index_add``, of whose repeated indices ONNX's tracing exporter keeps only one."""
    index = target.long().view(-1, *[1] * (rows.dim() - 1)).expand_as(rows)
    return rows.new_zeros(num_targets, *rows.shape[1:]).scatter_add(0, index, rows)
