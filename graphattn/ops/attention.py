"""``graph_attention``: check the arguments, choose a path, run it."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from graphattn.ops import arguments, custom_op, dispatch, reference
from graphattn.ops.contract import Operands, Settings, repeat_heads, sum_dtype
from graphattn.ops.dropout import draw_seed
from graphattn.ops.eager import eager_on_old_torch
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
    edge_k: Tensor | None = None,
    edge_v: Tensor | None = None,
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
        edge_k: ``[E, H, C]``, added to the key of each edge, after its relation. With fewer heads,
            such as ``H_kv`` or 1, each serves a run of query heads.
        edge_v: ``[E, H, C_v]``: the same for its value. It may be ``edge_k`` itself.

    Returns:
        ``out``, ``[N_dst, H, C_v]``, or ``(out, weights)``.
    """
    added = relation_key, relation_value, edge_k, edge_v
    given = arguments.Tensors(v, q, k, bias, edge_attr, edge_key, edge_value, att, *added)
    edge_index = arguments.plain_edge_index(edge_index)
    given, num_targets, heads = arguments.checked(given, edge_index, num_targets)
    arguments.check_options(scale, negative_slope, dropout, seed, edge_index.device)
    relations = None
    if edge_type is not None or relation_key is not None or relation_value is not None:
        edge_type = arguments.checked_relations(given, edge_index, edge_type)
        relations = edge_type, given.relation_key, given.relation_value
    if scale is None:
        scale = 1.0 if given.q is None or att is not None else given.q.size(2) ** -0.5
    numbers = float(scale), float(negative_slope), float(dropout)
    settings = Settings(num_targets, heads, *numbers, edge_value is not None, bool(return_weights))
    out, weights = attend(given, edge_index, settings, backend, relations, seed=seed)
    return (out, weights) if return_weights else out


@eager_on_old_torch
def attend(
    given: arguments.Tensors,
    edge_index: Tensor,
    settings: Settings,
    backend: str,
    relations: Sequence[Any] | None = None,
    *,
    seed: Tensor | None = None,
    skip: Tensor | None = None,
) -> tuple[Tensor, Tensor | None]:
    """``out`` and, for ``settings.keep_weights``, the weights, from arguments that are checked.

    Layers come here directly. ``relations`` are ``edge_type`` and the two tables. ``skip`` is added
    to ``out``, which then becomes a matrix of its width.
    """
    x, dtype = _operands(given, relations, settings.heads), given.v.dtype
    if settings.dropout == 0:
        seed = None
    elif seed is None:
        seed = draw_seed(x.v.device)

    if kernels := dispatch.cpu_kernels(backend, *x, edge_index, seed, skip):
        dispatch.record_kernel("cpu", backend, "cpu")
        is_fused = skip is not None and skip.dtype is dtype is sum_dtype(dtype)
        added, skip = (skip, None) if is_fused else (None, skip)
        out, edge_out, weights = kernels.attend(x, edge_index, seed, settings, backend, added)
        out = out if out.dtype is dtype else out.to(dtype)
    elif dispatch.takes_reference(backend, x):
        edge_index = checked_edges(edge_index, x.v.size(0), settings.num_targets)
        out, edge_out, weights = reference.attend(x, edge_index, seed, settings)
    else:
        out, edge_out, weights = custom_op.attend(x, edge_index, seed, settings, backend)

    if given.edge_value is not None:  # sum(w * W e) = W sum(w * e)
        matrix = repeat_heads(given.edge_value, settings.heads, 0)
        out = out + torch.einsum("nhd,hcd->nhc", edge_out.to(dtype), matrix).reshape(out.shape)
    if skip is not None:
        out = out.reshape(-1, skip.size(-1)) + skip
    return out, weights.to(dtype) if settings.keep_weights else None


def weighted_sum(
    weights: Tensor, v: Tensor, edge_index: Tensor, num_targets: int, backend: str
) -> Tensor:
    """``out[i,h] = sum of weights[e,h] * v[j,h]``, over checked edges.

    It is attention's last step by itself, for weights that autograd must see on their way out.
    """
    dtype, kernels = sum_dtype(v.dtype), dispatch.cpu_kernels(backend, weights, v, edge_index)
    path = kernels if kernels and weights.numel() else reference
    return path.weighted_sum(weights.to(dtype), v.to(dtype), edge_index, num_targets).to(v.dtype)


def _operands(given: arguments.Tensors, relations: Sequence[Any] | None, heads: int) -> Operands:
    """The tensors as the backends take them."""
    v, q, k, bias, edge_attr, edge_key, _, att, _, _, edge_k, edge_v = given
    if bias is not None:
        bias, dtype = bias.unsqueeze(1) if bias.dim() == 1 else bias, sum_dtype(v.dtype)
        bias = bias if bias.dtype == dtype else bias.to(dtype)
    edge_query = None
    if edge_key is not None:
        edge_key = repeat_heads(edge_key, heads, 0)
        if att is None:  # <q, W e> = <W^T q, e>
            edge_query, edge_key = torch.einsum("nhc,hcd->nhd", q, edge_key), None
    x = Operands(v, q, k, bias, edge_attr, edge_query, att, edge_key, edge_k=edge_k, edge_v=edge_v)
    if relations is None:
        return x
    key, value = [  # The type -1 becomes a first relation, of ones.
        None if t is None else F.pad(repeat_heads(t.to(v), heads), (0, 0, 0, 0, 1, 0), value=1)
        for t in relations[1:]
    ]
    return x._replace(relation_key=key, relation_value=value, edge_type=relations[0].int() + 1)
