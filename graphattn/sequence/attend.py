"""Attention over a batch of sequences, on the path that suits the mask."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList
from graphattn.ops import graph_attention
from graphattn.ops.eager import exports_to_onnx
from graphattn.ops.reference import sum_by_target
from graphattn.ops.values import may_reach
from graphattn.sequence.algebra import Band, Mask, is_plain_causal
from graphattn.sequence.dense import dense
from graphattn.sequence.grid import Grid, Reach
from graphattn.sequence.layout import every_pair, lay_out
from graphattn.sequence.scores import POSITIONAL, pair_bias, to_matrix

_EVERYTHING = Band("everything", Reach())


class Scoring(NamedTuple):
    """What, besides the mask, turns queries and keys into weights."""

    biases: BiasList
    given: Mapping[str, Any]  # The user's inputs, and the layer's own: see pair_bias.
    offered: Mapping[str, Any]
    temperature: float
    dropout: float


class Attended(NamedTuple):
    out: Tensor  # [batch, query, H, C]
    fully_masked: Tensor | None = None  # As in Layout.
    weights: Tensor | None = None  # [batch, H, query, key]


def attend(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    mask: Mask | None,
    grid: Grid,
    scoring: Scoring,
    path: str,
    wants_weights: bool,
) -> Attended:
    """``q``, ``k`` and ``v`` are ``[batch, n, heads, C]``."""
    scale = q.size(3) ** -0.5 / scoring.temperature
    path = "sparse" if wants_weights else path  # torch's kernels keep the weights to themselves.
    biased = bool(scoring.biases or scoring.given)
    if path != "sparse" and not biased:
        is_last_token = q.size(1) == 1 and grid.num_queries >= grid.num_keys
        if mask is None or (is_last_token and is_plain_causal(mask)):
            return Attended(dense(q, k, v, scale, scoring.dropout))
        if is_plain_causal(mask) and grid.num_queries == q.size(1):
            return Attended(dense(q, k, v, scale, scoring.dropout, causal=True))

    mask = _EVERYTHING if mask is None else mask
    # Where positions alone decide the bias, that of one sequence serves them all.
    alike = not (mask._rows or scoring.given or set(scoring.biases.input_names()) - POSITIONAL)
    if exports_to_onnx():
        scored, layout = grid, every_pair(mask, grid, wants_weights, biased)
    else:
        scored = grid._replace(rows=1) if alike else grid
        layout = lay_out(mask, grid, path, scored.rows if biased else 0)
    sparse, matrix, edges, fully_masked = layout
    if edges is None:
        assert matrix is not None
        return Attended(dense(q, k, v, scale, scoring.dropout, matrix.unsqueeze(1)), fully_masked)

    copies = grid.rows // scored.rows if sparse else 1
    own = edges if copies == 1 else edges[:, : edges.size(1) // copies]
    offered = {} if alike else {**scoring.offered, "query": q, "key": k}
    bias = pair_bias(scoring.biases, scored, own, q, scoring.given, offered) if biased else None
    if matrix is not None:
        bias = torch.where(matrix.reshape(-1, 1), 0.0 if bias is None else bias, -torch.inf)
    if bias is not None and may_reach(bias, -torch.inf):
        fully_masked = _closed_queries(bias, own, scored)
    if bias is not None and scoring.temperature != 1:
        bias = bias / scoring.temperature
    if not sparse:
        assert bias is not None
        matrix = to_matrix(bias, scored, edges, -torch.inf)
        return Attended(dense(q, k, v, scale, scoring.dropout, matrix), fully_masked)

    result = graph_attention(
        q.flatten(0, 1),
        k.flatten(0, 1),
        v.flatten(0, 1),
        edges,
        bias if bias is None or copies == 1 else bias.repeat(copies, 1),
        scale=scale,
        dropout=scoring.dropout,
        return_weights=wants_weights,
    )
    if not wants_weights:
        return Attended(result.unflatten(0, q.shape[:2]), fully_masked)
    out, weights = result
    return Attended(
        out.unflatten(0, q.shape[:2]), fully_masked, to_matrix(weights, grid, edges, 0.0)
    )


def _closed_queries(bias: Tensor, edges: Tensor, grid: Grid) -> Tensor:
    """``[rows, query, 1]``: those that have no edge, or whose every edge the bias masks."""
    rows, queries, _ = grid.shape
    is_open = (bias != -torch.inf).any(1).int()
    return sum_by_target(is_open, edges[1], rows * queries).view(rows, queries, 1) == 0
