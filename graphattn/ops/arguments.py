"""Shapes, dtypes and devices of the operation's arguments. Values are checked in ``values``."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.errors import InputError, check_count, check_share
from graphattn.ops.cache import Attached
from graphattn.ops.contract import heads_of
from graphattn.ops.eager import autocasts
from graphattn.ops.values import checked_range

_FLOATS = (torch.float32, torch.float64, torch.bfloat16, torch.float16)
_NARROWED = (torch.float32, torch.bfloat16, torch.float16)  # Autocast leaves float64 alone.
_wrapper_versions = Attached()


class Tensors(NamedTuple):
    """The floating-point arguments of ``graph_attention``."""

    v: Tensor
    q: Tensor | None
    k: Tensor | None
    bias: Tensor | None
    edge_attr: Tensor | None
    edge_key: Tensor | None
    edge_value: Tensor | None
    att: Tensor | None
    relation_key: Tensor | None = None
    relation_value: Tensor | None = None
    edge_k: Tensor | None = None
    edge_v: Tensor | None = None


def plain_edge_index(edge_index: Tensor) -> Tensor:
    """``edge_index`` as an ordinary integer ``[2, E]`` tensor: PyG's ``EdgeIndex`` is unwrapped."""
    if not isinstance(edge_index, Tensor) or edge_index.layout != torch.strided:
        kind = edge_index.layout if isinstance(edge_index, Tensor) else type(edge_index).__name__
        raise InputError(f"edge_index must be a dense [2, E] tensor, not {kind}.")
    if hasattr(edge_index, "as_tensor"):
        edge_index = _unwrapped(edge_index)
    if edge_index.dim() != 2 or edge_index.size(0) != 2:
        cure = " Pass edge_index.t()." if edge_index.shape[1:] == (2,) else ""
        raise InputError(f"edge_index has shape {list(edge_index.shape)}, not [2, E].{cure}")
    if edge_index.dtype not in (torch.int64, torch.int32):
        raise InputError(
            f"edge_index is {edge_index.dtype}, not int64 or int32. Pass edge_index.long()."
        )
    return edge_index


def checked(x: Tensors, edge_index: Tensor, num_targets: int | None) -> tuple[Tensors, int, int]:
    """The tensors, cast as autocast asks, with the number of targets and of heads."""
    _check_presence(x)
    if num_targets is not None and not isinstance(num_targets, (int, torch.SymInt)):
        # A tracer hands sizes on as tensors, and would keep an int as a constant.
        count = check_count("num_targets", num_targets, least=0)
        num_targets = num_targets if torch.jit.is_tracing() else count
    x = _with_one_dtype(x, edge_index.device)
    expect("v", x.v, N_src=None, H_kv=None, C_v=None)
    num_sources, kv_heads, value_channels = x.v.shape
    num_edges = edge_index.size(1)

    heads, channels = kv_heads, 1
    if x.q is not None:
        expect("q", x.q, N_dst=num_targets, H=None, C=None)
        num_targets, heads, channels = x.q.shape
    elif x.bias is not None and x.bias.dim() == 2 and x.bias.size(1) != 1:
        heads = x.bias.size(1)
    if num_targets is None:
        num_targets = num_sources
    if num_targets < 0:
        raise InputError(f"num_targets is {num_targets}, but it cannot be negative.")
    if heads == 0 or kv_heads == 0 or channels == 0 or value_channels == 0:
        raise InputError("q, k and v need at least one head and one channel.")
    if heads % kv_heads != 0:
        raise InputError(
            f"v has {kv_heads} heads, which does not divide the {heads} heads of "
            f"{'bias' if x.q is None else 'q'}. Use a number of key/value heads that does."
        )

    expect("k", x.k, N_src=num_sources, H_kv=kv_heads, C=channels)
    expect("att", x.att, H=heads, C=channels)
    expect("edge_k", x.edge_k, E=num_edges, H=heads_of(x.edge_k, heads), C=channels)
    expect("edge_v", x.edge_v, E=num_edges, H=heads_of(x.edge_v, heads), C_v=value_channels)
    if x.bias is not None:
        check_bias_shape("bias", x.bias, num_edges, heads)
    if x.edge_attr is not None:
        expect("edge_attr", x.edge_attr, E=num_edges, D=None)
        features = x.edge_attr.size(1)
        if features == 0:
            raise InputError("edge_attr has no columns. Leave it out.")
        expect("edge_key", x.edge_key, H_kv=kv_heads, C=channels, D=features)
        expect("edge_value", x.edge_value, H_kv=kv_heads, C_v=value_channels, D=features)
    return x, num_targets, heads


def checked_relations(x: Tensors, edge_index: Tensor, edge_type: Any) -> Tensor:
    """``edge_type``, once it is in range and the relations' tables fit the checked ``x``."""
    table = x.relation_value if x.relation_key is None else x.relation_key
    if edge_type is None or table is None:
        raise InputError("Pass edge_type together with relation_key, relation_value or both.")
    if x.relation_key is not None:
        if x.k is None or x.att is not None:
            raise InputError("relation_key acts on a dot product. Pass q and k, and no att.")
        expect("relation_key", table, R=None, H_kv=x.k.size(1), C=x.k.size(2))
    count = None if x.relation_key is None else table.size(0)
    expect("relation_value", x.relation_value, R=count, H_kv=x.v.size(1), C=x.v.size(2))
    return checked_types(edge_type, edge_index, table.size(0))


def checked_types(
    edge_type: Any, edge_index: Tensor, num_relations: int, keep: Tensor | None = None
) -> Tensor:
    """``edge_type`` as ``[E]`` integers from -1 on. An edge not to ``keep`` gets -1."""
    check_edge_input("edge_type", edge_type, edge_index)
    edge_type = as_ids("edge_type", edge_type)
    if keep is not None:
        edge_type = edge_type.where(keep, -1)
    complaint = (
        f"but there are {num_relations} relations (0 to {num_relations - 1}, and -1 for none). "
        "Number them from 0, and pass num_relations={next}."
    )
    return checked_range(edge_type, -1, num_relations - 1, "edge_type", complaint)


def check_edge_input(name: str, value: Any, edge_index: Tensor) -> None:
    """Raise unless ``value`` is a tensor with a row for each edge."""
    if not isinstance(value, Tensor):
        raise InputError(f"{name} must be a tensor, not {type(value).__name__}.")
    if value.dim() == 0 or value.size(0) != edge_index.size(1):
        raise InputError(
            f"{name} has shape {list(value.shape)}, but there are {edge_index.size(1)} edges. Give "
            "it one row per edge, and update it whenever a transform changes the edges."
        )
    if value.device != edge_index.device:
        raise on_other_device(name, value, edge_index.device)


def as_ids(name: str, ids: Tensor) -> Tensor:
    """An integer ``[E]`` or ``[E, 1]`` input, as int64 ``[E]``."""
    if not isinstance(ids, Tensor):
        raise InputError(f"{name} must be a tensor, not {type(ids).__name__}.")
    if ids.is_floating_point() or ids.is_complex() or ids.dtype == torch.bool:
        raise InputError(f"{name} is {ids.dtype}, but it must hold integers. Pass {name}.long().")
    if ids.dim() == 0 or ids.shape[1:] not in ((), (1,)):
        raise InputError(f"{name} has shape {list(ids.shape)}, but it must be [E]: one per edge.")
    return ids if ids.dim() == 1 and ids.dtype == torch.int64 else ids.flatten().long()


def on_other_device(name: str, value: Tensor, device: torch.device) -> InputError:
    """The error for an input that is not on the ``device`` of the graph."""
    return InputError(
        f"{name} is on {value.device}, but edge_index is on {device}. Move them to one device."
    )


def check_bias_shape(name: str, bias: Tensor, num_edges: int, heads: int) -> None:
    """Raise unless ``bias`` is ``[E, H]``, ``[E, 1]`` or ``[E]``."""
    columns_fit = bias.dim() == 1 or (bias.dim() == 2 and bias.size(1) in (1, heads))
    if not columns_fit or bias.size(0) != num_edges:
        raise InputError(
            f"{name} has shape {list(bias.shape)}, but {num_edges} edges and {heads} heads "
            f"need [{num_edges}, {heads}], [{num_edges}, 1] or [{num_edges}]."
        )


def check_options(
    scale: float | None,
    negative_slope: float,
    dropout: float,
    seed: Tensor | None = None,
    device: torch.device | None = None,
) -> None:
    """Raise for an option outside its range."""
    for name, number in (("scale", scale), ("negative_slope", negative_slope)):
        if number is not None and (isinstance(number, Tensor) or not -math.inf < number < math.inf):
            raise InputError(f"{name} is {number}, but it must be a finite float.")
    check_share("dropout", dropout)
    if seed is not None and not (
        isinstance(seed, Tensor)
        and (seed.shape, seed.dtype, seed.device) == ((2,), torch.int64, device)
    ):
        raise InputError(f"seed must be a tensor of two int64 numbers on {device}, not {seed}.")


def _unwrapped(wrapper: Any) -> Tensor:
    """The tensor inside an ``EdgeIndex``. Caches go by its version, which misses edits made
    through the wrapper, so they are passed on here."""
    inner = wrapper.as_tensor()
    if not torch.compiler.is_compiling() and not wrapper.is_inference():
        whole = wrapper if wrapper._base is None else wrapper._base
        if _wrapper_versions.get(whole, wrapper._version) != wrapper._version:
            torch.autograd.graph.increment_version(inner)
        _wrapper_versions[whole] = wrapper._version
    return inner


def _check_presence(x: Tensors) -> None:
    for name, tensor in zip(Tensors._fields, x, strict=True):
        if isinstance(tensor, Tensor):
            if tensor.layout != torch.strided:
                raise InputError(f"{name} is sparse. Pass {name}.to_dense().")
        elif tensor is not None or name == "v":
            raise InputError(f"{name} must be a tensor, not {type(tensor).__name__}.")
    if (x.q is None) != (x.k is None):
        raise InputError("Pass both q and k, or neither to make the bias the whole score.")
    if x.q is None and (x.att is not None or x.edge_key is not None or x.edge_k is not None):
        raise InputError("edge_k, att and edge_key act on q and k, which are None. Pass q and k.")
    if (x.edge_attr is None) != (x.edge_key is None and x.edge_value is None):
        raise InputError(
            "Pass edge_attr together with edge_key, edge_value or both. A ready key or value for "
            "each edge is edge_k or edge_v."
        )


def _with_one_dtype(x: Tensors, device: torch.device) -> Tensors:
    """All on ``device`` and in one float type. The bias may be float32 beside a half type."""
    if autocasts(device):
        half = torch.get_autocast_dtype(device.type)
        is_tied, bias = x.edge_v is x.edge_k, x.bias
        x = x._replace(bias=None, edge_v=None if is_tied else x.edge_v)
        x = Tensors._make(t.to(half) if t is not None and t.dtype in _NARROWED else t for t in x)
        x = x._replace(bias=bias, edge_v=x.edge_k if is_tied else x.edge_v)
    if x.v.dtype not in _FLOATS:
        raise InputError(f"v is {x.v.dtype}, not a 16-, 32- or 64-bit float. Pass v.float().")
    for name, tensor in zip(Tensors._fields, x, strict=True):
        if tensor is None:
            continue
        if tensor.device != device:
            raise on_other_device(name, tensor, device)
        if tensor.dtype != x.v.dtype and (name != "bias" or tensor.dtype != torch.float32):
            cure = f"Pass {name}.to(v)."
            if name == "bias" and tensor.dtype == torch.bool:
                cure = "To mask, pass torch.where(keep, 0.0, -torch.inf)."
            raise InputError(f"{name} is {tensor.dtype}, but v is {x.v.dtype}. {cure}")
    return x


def expect(name: str, tensor: Tensor | None, **sizes: int | None) -> None:
    """Raise unless ``tensor`` has these dimensions; ``None`` stands for any size."""
    if tensor is None:
        return
    shape = tensor.shape
    fits = len(shape) == len(sizes)
    for size, actual in zip(sizes.values(), shape, strict=False):
        fits = fits and (size is None or size == actual)
    if not fits:
        wanted = ", ".join(dim if size is None else f"{dim}={size}" for dim, size in sizes.items())
        raise InputError(f"{name} has shape {list(tensor.shape)}, but it must be [{wanted}].")
