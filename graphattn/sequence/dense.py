"""The dense path: torch's attention, held to what the fused operation promises."""

from contextlib import nullcontext
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.ops.eager import autocasts, is_plain_cpu
from graphattn.ops.reference import is_finite


def dense(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    dropout: float,
    matrix: Tensor | None = None,
    causal: bool = False,
) -> Tensor:
    """``q``, ``k`` and ``v`` are ``[batch, n, heads, C]``, and ``matrix`` a mask or a bias."""
    if matrix is None and not causal:
        if not dropout and _is_short_inference(q, k, v):
            return _by_products(q, k, v, scale)
        return _attention(q, k, v, scale, dropout, None, False)
    if is_finite(q) and is_finite(k) and is_finite(v):
        return _attention(q, k, v, scale, dropout, matrix, causal)

    # torch multiplies a hidden token by 0. So NaN is taken out, and put back where it belongs.
    bad_q, bad_k, bad_v = (~t.isfinite().flatten(2).all(2) for t in (q, k, v))
    q, k, v = (t.nan_to_num(0, 0, 0) for t in (q, k, v))
    out = _attention(q, k, v, scale, dropout, matrix, causal)
    bad = (bad_k | bad_v)[:, None, :, None]
    if matrix is None:
        last = torch.arange(q.size(1), device=q.device).clamp(max=k.size(1) - 1)
        reached = bad.cumsum(2).index_select(2, last) > 0
    else:
        is_open = matrix if matrix.dtype == torch.bool else matrix != -torch.inf
        reached = (is_open & bad.mT).any(3, keepdim=True)
    return out + torch.where(reached.transpose(1, 2) | bad_q[..., None, None], torch.nan, 0).to(out)


def _attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    dropout: float,
    matrix: Tensor | None,
    causal: bool,
) -> Tensor:
    dtype, grouped = v.dtype, k.size(2) != q.size(2)
    q, k, v = q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2)
    options: dict[str, Any] = dict(
        dropout_p=dropout, is_causal=causal, scale=scale, enable_gqa=grouped
    )
    if matrix is None or matrix.dtype == torch.bool:
        return F.scaled_dot_product_attention(q, k, v, matrix, **options).transpose(1, 2)
    # torch would round the bias to the type of the queries, so they take its type instead.
    q, k, v = q.to(matrix.dtype), k.to(matrix.dtype), v.to(matrix.dtype)
    with torch.autocast(q.device.type, enabled=False) if autocasts(q.device) else nullcontext():
        return F.scaled_dot_product_attention(q, k, v, matrix, **options).transpose(1, 2).to(dtype)


def _is_short_inference(q: Tensor, k: Tensor, v: Tensor) -> bool:
    """Where two plain products were measured to beat ``scaled_dot_product_attention``."""
    return (
        not torch.is_grad_enabled()
        and is_plain_cpu(q, k, v)
        and q.shape == k.shape
        and 64 <= q.size(1) <= 128
    )


def _by_products(q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    rows = q.size(0)
    q, k, v = (t.transpose(1, 2).flatten(0, 1) for t in (q, k, v))
    score = torch.baddbmm(q.new_empty(()), q, k.mT, beta=0, alpha=scale)
    weights = torch.softmax(score, -1, out=score)  # A second matrix would cost the whole gain.
    return torch.bmm(weights, v).unflatten(0, (rows, -1)).transpose(1, 2)
