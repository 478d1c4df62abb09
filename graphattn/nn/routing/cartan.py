"""Keep the routing vectors of different heads apart, at the angles of a root system."""

import torch
from torch import Tensor
from torch.nn.utils import parametrizations, parametrize

from graphattn.errors import InputError, check_choice, check_count
from graphattn.nn.routing.attention import RoutingAttention


def cartan_matrix(kind: str, rank: int) -> Tensor:
    """``2 <r_i, r_j> / <r_j, r_j>`` for simple roots of type "A" to "D", or "orthogonal".

    >>> cartan_matrix("B", 2)
    tensor([[ 2., -2.],
            [-1.,  2.]])
    """
    check_choice("kind", kind, ("A", "B", "C", "D", "orthogonal"))
    rank = check_count("rank", rank, least=2 if kind == "D" else 1)
    unit = torch.eye(rank + 1)
    roots = unit[:-1] if kind == "orthogonal" else unit[:-1] - unit[1:]
    if kind in ("B", "C", "D"):
        last = unit[rank - 1]
        roots[-1] = {"B": last, "C": 2 * last, "D": last + unit[rank - 2]}[kind]
    return _pairings(roots)


def cartan_penalty(vectors: Tensor, target: str | Tensor = "orthogonal") -> Tensor:
    """The sum of ``(2 <a_i, a_j> / <a_j, a_j> - target[i, j]) ** 2``, to add to a loss.

    ``vectors`` is ``[heads, C]``, such as a ``RoutingAttention``'s ``a`` or ``b``. ``target``
    is a matrix, or a kind of ``cartan_matrix``. It can only be met where ``C >= heads``.

    >>> cartan_penalty(torch.eye(2), "A").item()
    2.0
    """
    if not isinstance(vectors, Tensor) or vectors.dim() != 2:
        raise InputError("vectors must be a [heads, C] tensor, such as a routing layer's a or b.")
    heads = vectors.size(0)
    target = cartan_matrix(target, heads) if isinstance(target, str) else torch.as_tensor(target)
    if target.shape != (heads, heads):
        raise InputError(f"target has shape {list(target.shape)}, not [{heads}, {heads}].")
    return (_pairings(vectors) - target.to(vectors)).square().sum()


def orthogonalize(layer: RoutingAttention) -> RoutingAttention:
    """Keep the heads' routing vectors exactly orthonormal from now on, and return the layer.

    Call it before making the optimizer, and before loading the ``state_dict`` of such a layer.
    """
    if not isinstance(layer, RoutingAttention):
        raise InputError(
            f"orthogonalize takes a RoutingAttention, not {type(layer).__name__}. In a mixed "
            "layer, that is layer.routing."
        )
    if layer.heads > layer.out_channels:
        raise InputError(
            f"{layer.heads} vectors of {layer.out_channels} channels cannot all be orthogonal. Use "
            "wider heads or fewer, or cartan_penalty."
        )
    for name in layer._vector_names:
        if not parametrize.is_parametrized(layer, name):
            # The default for flat matrices, Householder, loses its signs to weight decay.
            parametrizations.orthogonal(layer, name, orthogonal_map="cayley")
    return layer


def _pairings(vectors: Tensor) -> Tensor:
    gram = vectors @ vectors.t()
    squares = gram.diagonal()
    return 2 * gram / squares.masked_fill(squares == 0, 1)
