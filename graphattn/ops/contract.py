"""What every backend is given and what it returns.

For the edge ``e`` from source ``j`` to target ``i``, and the head ``h``::

    content[e,h]    = <q[i,h], k[j,h]> + <edge_query[i,h], edge_attr[e]>           or, with att,
    content[e,h]    = <att[h], leaky_relu(q[i,h] + k[j,h] + edge_key[h] @ edge_attr[e])>
    weights[e,h]    = softmax(scale * content + bias) over the edges that enter i
    out[i,h]        = sum of dropout[e,h] * weights[e,h] * v[j,h]
    edge_out[i,h]   = sum of dropout[e,h] * weights[e,h] * edge_attr[e]

With relations, ``k[j,h]`` stands for ``k[j,h] * relation_key[edge_type[e],h]``, and ``v[j,h]`` for
``v[j,h] * relation_value[edge_type[e],h]``. ``edge_k[e,h]`` is then added to that key, and
``edge_v[e,h]`` to that value.

A term whose tensor is ``None`` is left out. A tensor with fewer heads than ``H`` gives each of its
heads to a run of consecutive query heads. ``dropout`` is ``graphattn.ops.dropout.factors``.
An edge whose bias is ``-inf`` has no part in any result or gradient, whatever it holds.
"""

import math
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from graphattn.errors import InputError


class Operands(NamedTuple):
    """The inputs that enter the formulas, with shapes and dtypes already checked. Any strides."""

    v: Tensor  # [N_src, H_kv, C_v]
    q: Tensor | None = None  # [N_dst, H, C]
    k: Tensor | None = None  # [N_src, H_kv, C]
    bias: Tensor | None = None  # [E, H] or [E, 1], in sum_dtype(v.dtype); the rest are in v.dtype
    edge_attr: Tensor | None = None  # [E, D]
    edge_query: Tensor | None = None  # [N_dst, H, D], never with att
    att: Tensor | None = None  # [H, C]
    edge_key: Tensor | None = None  # [H, C, D], only with att
    relation_key: Tensor | None = None  # [R, H, C], never with att
    relation_value: Tensor | None = None  # [R, H, C_v]
    edge_type: Tensor | None = None  # [E] int32, from 0 to R - 1; given with either table
    edge_k: Tensor | None = None  # [E, a divisor of H, C]
    edge_v: Tensor | None = None  # [E, a divisor of H, C_v]

    @property
    def num_relations(self) -> int:
        table = self.relation_value if self.relation_key is None else self.relation_key
        return 0 if table is None else table.size(0)


class Settings(NamedTuple):
    """The inputs that are not tensors."""

    num_targets: int
    heads: int
    scale: float
    negative_slope: float
    dropout: float
    sum_edges: bool  # Whether edge_out is wanted.
    keep_weights: bool  # Whether weights are wanted, by the caller or by the backward pass.
    compiled: bool = False  # Compiled code may refill edge_index without raising its version.


class Outputs(NamedTuple):
    """The results, or their gradients. Results are new, contiguous tensors."""

    out: Tensor  # [N_dst, H, C_v]
    edge_out: Tensor | None  # [N_dst, H, D]
    weights: Tensor | None  # [E, H] in sum_dtype, in the caller's edge order, before dropout


class Kernels(Protocol):
    """A fused backend: a module with these two functions.

    ``edge_index`` is a plain int32 or int64 ``[2, E]`` tensor, sources first, and the custom op
    passes none without edges. Its values are unchecked: a backend checks them when it builds a
    plan. ``seed`` is ``None`` without dropout. No input is ever written to.
    """

    def forward(
        self, x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings
    ) -> Outputs: ...

    def backward(
        self,
        x: Operands,
        edge_index: Tensor,
        seed: Tensor | None,
        settings: Settings,
        weights: Tensor,
        grad: Outputs,
        wanted: frozenset[str],
    ) -> dict[str, Tensor]:
        """A new, contiguous gradient, shaped and typed like its operand, for each name wanted."""


def check_contract(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    grad: Outputs | None = None,
    weights: Tensor | None = None,
    skip: Tensor | None = None,
) -> None:
    """Raise unless every tensor has the shape that a kernel will take for granted."""
    v, q, _, bias, edge_attr, *_ = x
    (sources, kv_heads, value_channels), edges = v.shape, edge_index.shape[-1]
    targets, heads, relations = settings.num_targets, settings.heads, x.num_relations
    channels = 0 if q is None else q.shape[-1]
    features = 0 if edge_attr is None else edge_attr.shape[-1]
    if (x.edge_type is None) != (relations == 0):
        raise InputError("Pass edge_type together with relation_key, relation_value or both.")
    out = targets, heads, value_channels
    shapes = (
        (sources, heads_of(v, heads), value_channels),
        (targets, heads, channels),
        (sources, kv_heads, channels),
        (edges, 1 if bias is not None and bias.shape[-1] == 1 else heads),
        (edges, features),
        (targets, heads, features),
        (heads, channels),
        (heads, channels, features),
        (relations, heads, channels),
        (relations, heads, value_channels),
        (edges,),
        (edges, heads_of(x.edge_k, heads), channels),
        (edges, heads_of(x.edge_v, heads), value_channels),
        *((2, edges), (2,), (edges, heads), out, (targets, heads, features), (edges, heads)),
    )
    tensors = *x, edge_index, seed, weights, *(grad or ())
    for name, tensor, shape in zip(_CHECKED, tensors, shapes, strict=False):
        if tensor is not None and tensor.shape != shape:
            raise InputError(
                f"{name} has shape {list(tensor.shape)}, but it must be {list(shape)}."
            )
    if skip is not None and skip.numel() != math.prod(out[skip.dim() == 1 :]):
        raise InputError(f"The skip connection has shape {list(skip.shape)}, beside {list(out)}.")


_CHECKED = *Operands._fields, "edge_index", "seed", "weights", *["a gradient"] * 3


def sum_dtype(dtype: torch.dtype) -> torch.dtype:
    """The type that scores and sums are kept in: at least float32."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def heads_of(x: Tensor | None, heads: int) -> int:
    """The heads of ``x``, if each can serve an equal run of the query's ``heads``; else those."""
    own = x.shape[1] if x is not None and x.dim() == 3 else 0
    return own if own and heads % own == 0 else heads


def split_heads(x: Tensor, heads: int) -> Tensor:
    """``[N, H * C]`` as ``[N, H, C]``. After ``unflatten``, ONNX's tracer would fix ``N``."""
    return x.reshape(-1, heads, x.size(1) // heads)


def repeat_heads(x: Tensor, heads: int, dim: int = 1) -> Tensor:
    """Give each of the grouped heads along ``dim`` to its run of query heads."""
    if x.size(dim) == heads:
        return x
    if x.size(dim) == 1:  # In ONNX, repeat_interleave fails on a graph without edges.
        return x.expand([heads if axis == dim else -1 for axis in range(x.dim())]).contiguous()
    return x.repeat_interleave(heads // x.size(dim), dim)


def fold_heads(grad: Tensor, heads: int) -> Tensor:
    """The gradient of ``repeat_heads``: sum each run of query heads."""
    return grad if grad.size(1) == heads else grad.unflatten(1, (heads, -1)).sum(2)
