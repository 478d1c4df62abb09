"""``graph_attention``: check the arguments, choose a path, run it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.ops import arguments, custom_op, dispatch, reference
from graphattn.ops.contract import Operands, Settings, repeat_heads, sum_dtype
from graphattn.ops.dropout import draw_seed
from graphattn.ops.values import checked_edges


def graph_attention(
    q: Tensor | None,
    k: Tensor | None,
    v: Tensor,
    edge_index: Tensor,
    bias: Tensor | None = None,
    *,
    scale: float | None = None,
    dropout: float = 0.0,
    return_weights: bool = False,
    backend: str = "auto",
    num_targets: int | None = None,
    edge_attr: Tensor | None = None,
    edge_key: Tensor | None = None,
    edge_value: Tensor | None = None,
    att: Tensor | None = None,
    negative_slope: float = 0.2,
    seed: Tensor | None = None,
    edge_type: Tensor | None = None,
    relation_key: Tensor | None = None,
    relation_value: Tensor | None = None,
) -> Any:
    """Attention over the edges ``j -> i`` of a graph, with a bias added before the softmax::

        score[e,h]  = scale * <q[i,h], k[j,h]> + bias[e,h]
        weight[e,h] = softmax of score[.,h] over the edges that enter i
        out[i,h]    = sum of weight[e,h] * v[j,h]

    An edge at ``-inf`` counts as absent, whatever it holds. A node with no other edge gets zeros.

    >>> v = torch.tensor([[[0.0]], [[4.0]], [[0.0]]])
    >>> edge_index = torch.tensor([[0, 1], [2, 2]])
    >>> graph_attention(None, None, v, edge_index, torch.tensor([1.0, 3.0]).log()).flatten()
    tensor([0., 0., 3.])

    Args:
        q: ``[N_dst, H, C]``. With ``q = k = None`` the bias is the whole score.
        k: ``[N_src, H_kv, C]``, where ``H_kv`` divides ``H``.
        v: ``[N_src, H_kv, C_v]``.
        edge_index: ``[2, E]``, sources in the first row and targets in the second.
        bias: ``[E, H]``, ``[E, 1]`` or ``[E]``. ``-inf`` masks an edge.
        scale: Defaults to ``1 / sqrt(C)``, or to 1 with ``att``.
        dropout: The probability that a weight is dropped. Pass 0 when not training.
        return_weights: Also return the ``[E, H]`` weights: in the order of ``edge_index``,
            before dropout, differentiable.
        backend: ``"auto"``, ``"reference"``, ``"cpu"`` or ``"triton"``. Only ``"auto"`` falls
            back to the reference; ``last_path`` says when it did.
        num_targets: ``N_dst``, for when there is no ``q`` to tell it. Defaults to ``N_src``.
        edge_attr: ``[E, D]`` edge features, which act through ``edge_key`` and ``edge_value``.
        edge_key: ``[H_kv, C, D]``: the key of an edge is ``k[j] + edge_key @ edge_attr[e]``.
        edge_value: ``[H_kv, C_v, D]``: its value is ``v[j] + edge_value @ edge_attr[e]``.
        att: ``[H, C]``: score as GATv2 does, with ``<att[h], leaky_relu(q[i,h] + key)>`` in place
            of the dot product.
        negative_slope: The slope of that ``leaky_relu``.
        seed: A tensor of two int64 numbers that fixes which weights are dropped. Defaults to
            a draw from torch's generator.
        edge_type: ``[E]`` relations, which act through ``relation_key`` and ``relation_value``.
            The type -1 changes nothing.
        relation_key: ``[R, H_kv, C]``: ``k[j]`` becomes ``k[j] * relation_key[edge_type[e]]``.
        relation_value: ``[R, H_kv, C_v]``: the same for ``v[j]``.

    Returns:
        ``out``, ``[N_dst, H, C_v]``, or ``(out, weights)``.
    """
    given = arguments.Tensors(v, q, k, bias, edge_attr, edge_key, edge_value, att)
    edge_index = arguments.plain_edge_index(edge_index)
    given, num_targets, heads = arguments.checked(given, edge_index, num_targets)
    arguments.check_options(scale, negative_slope, dropout, seed, edge_index.device)
    x = _operands(given, heads)
    if edge_type is not None or relation_key is not None or relation_value is not None:
        relations = edge_type, relation_key, relation_value
        x = _with_relations(x, heads, *arguments.checked_relations(given, edge_index, *relations))

    if scale is None:
        scale = 1.0 if x.q is None or att is not None else x.q.size(2) ** -0.5
    if dropout == 0:
        seed = None
    elif seed is None:
        seed = draw_seed(v.device)
    differentiated = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in x)
    settings = Settings(
        num_targets=num_targets,
        heads=heads,
        scale=float(scale),
        negative_slope=float(negative_slope),
        dropout=float(dropout),
        sum_edges=edge_value is not None,
        keep_weights=bool(return_weights) or differentiated,
        compiled=torch.compiler.is_compiling(),
    )

    if dispatch.takes_reference(backend, x):
        edge_index = checked_edges(edge_index, v.size(0), num_targets)
        out, edge_out, weights = reference.attend(x, edge_index, seed, settings)
    else:
        out, edge_out, weights = custom_op.attend(x, edge_index, seed, settings, backend)

    if given.edge_value is not None:  # sum(w * W e) = W sum(w * e)
        out = out + torch.einsum("nhd,hcd->nhc", edge_out, repeat_heads(given.edge_value, heads, 0))
    if return_weights:
        assert weights is not None
        return out, weights.to(out.dtype)
    return out


def _operands(given: arguments.Tensors, heads: int) -> Operands:
    """The tensors as the backends take them."""
    v, q, k, bias, edge_attr, edge_key, _, att = given
    if bias is not None:
        bias, dtype = bias.unsqueeze(1) if bias.dim() == 1 else bias, sum_dtype(v.dtype)
        bias = bias if bias.dtype == dtype else bias.to(dtype)
    edge_query = None
    if edge_key is not None:
        edge_key = repeat_heads(edge_key, heads, 0)
        if att is None:  # <q, W e> = <W^T q, e>
            edge_query, edge_key = torch.einsum("nhc,hcd->nhd", q, edge_key), None
    return Operands(v, q, k, bias, edge_attr, edge_query, att, edge_key)


def _with_relations(
    x: Operands, heads: int, edge_type: Tensor, key: Tensor | None, value: Tensor | None
) -> Operands:
    """The type -1 becomes a first relation, of ones."""
    key, value = (
        None if table is None else F.pad(repeat_heads(table, heads), (0, 0, 0, 0, 1, 0), value=1)
        for table in (key, value)
    )
    return x._replace(relation_key=key, relation_value=value, edge_type=edge_type.int() + 1)
