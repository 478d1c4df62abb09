"""The fused kernels as ``torch.library`` ops, with their fake and autograd registrations.

Plans are looked up inside the ops, where ``torch.compile`` does not trace. An op cannot return
``None``, so a result that nobody wants is an empty tensor.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import dispatch, reference
from graphattn.ops.contract import Operands, Outputs, Settings, check_contract, sum_dtype
from graphattn.ops.values import check_edges

_INPUTS = (
    "Tensor v, Tensor? q, Tensor? k, Tensor? bias, Tensor? edge_attr, Tensor? edge_query, "
    "Tensor? att, Tensor? edge_key, Tensor edge_index, Tensor? seed, SymInt num_targets, "
    "SymInt heads, float scale, float negative_slope, float dropout, bool sum_edges, "
    "bool keep_weights, bool compiled, str backend, "
    "Tensor? relation_key=None, Tensor? relation_value=None, Tensor? edge_type=None, "
    "Tensor? edge_k=None, Tensor? edge_v=None"
)
# Places among those arguments. Saved programs hold this order, so new operands go last.
_EDGE_INDEX = Operands._fields.index("relation_key")
_SETTINGS = _EDGE_INDEX + 2
_RELATIONS = _SETTINGS + len(Settings._fields) + 1
# torch.compile's own CUDA graphs would replay one graph's plan on the next graph's edges.
_TAGS = (torch.Tag.cudagraph_unsafe,) if hasattr(torch.Tag, "cudagraph_unsafe") else ()

torch.library.define("graphattn::attend", f"({_INPUTS}) -> (Tensor, Tensor, Tensor)", tags=_TAGS)
torch.library.define(
    "graphattn::attend_backward",
    "(Tensor grad_out, Tensor? grad_edge_out, Tensor? grad_weights, Tensor weights, "
    f"bool[] wanted, {_INPUTS}) -> Tensor[]",
    tags=_TAGS,
)


def attend(
    x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings, backend: str
) -> Outputs:
    """Run the fused operation. It also keeps the weights for a backward pass."""
    is_recorded = torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in x)
    settings = settings._replace(
        keep_weights=settings.keep_weights or is_recorded, compiled=torch.compiler.is_compiling()
    )
    return _wanted(
        torch.ops.graphattn.attend(*_pack(x, edge_index, seed, settings, backend)), settings
    )


def _pack(
    x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings, backend: str
) -> tuple[Any, ...]:
    """The arguments as the ops take them."""
    return *x[:_EDGE_INDEX], edge_index, seed, *settings, backend, *x[_EDGE_INDEX:]


def _unpack(args: Sequence[Any]) -> tuple[Operands, Tensor, Tensor | None, Settings, str]:
    edge_index, seed, *settings, backend = args[_EDGE_INDEX:_RELATIONS]
    x = Operands(*args[:_EDGE_INDEX], *args[_RELATIONS:])
    return x, edge_index, seed, Settings(*settings), backend


def _forward(*args: Any) -> tuple[Tensor, ...]:
    x, edge_index, seed, settings, backend = _unpack(args)
    # A saved program calls the ops directly, and need not have kept the checks in front.
    check_contract(x, edge_index, seed, settings)
    kernels = dispatch.kernels_for(backend, x, settings)
    if edge_index.size(1) == 0:
        return tuple(t.zero_() for t in _empty_outputs(*args))
    if kernels is not None:
        outputs = kernels.forward(x, edge_index, seed, settings)
    else:
        check_edges(edge_index, x.v.size(0), settings.num_targets)
        outputs = _wanted(reference.attend(x, edge_index, seed, settings), settings)
    return tuple(x.v.new_empty(0) if t is None else t for t in outputs)


def _wanted(results: Sequence[Any], settings: Settings) -> Outputs:
    out, edge_out, weights = results
    return Outputs(
        out, edge_out if settings.sum_edges else None, weights if settings.keep_weights else None
    )


def _empty_outputs(*args: Any) -> tuple[Tensor, ...]:
    x, edge_index, _, settings, _ = _unpack(args)
    rows = (settings.num_targets, settings.heads)
    edge_out, weights = x.v.new_empty(0), x.v.new_empty(0)
    if x.edge_attr is not None and settings.sum_edges:
        edge_out = x.v.new_empty(*rows, x.edge_attr.size(1))
    if settings.keep_weights:
        weights = x.v.new_empty(edge_index.size(1), settings.heads, dtype=sum_dtype(x.v.dtype))
    return x.v.new_empty(*rows, x.v.size(2)), edge_out, weights


def _backward(*args: Any) -> list[Tensor]:
    grad, (weights, wanted) = Outputs(*args[:3]), args[3:5]
    x, edge_index, seed, settings, backend = _unpack(args[5:])
    check_contract(x, edge_index, seed, settings, grad, weights)
    names = list(compress(Operands._fields, wanted))
    if edge_index.size(1) == 0:
        return [getattr(x, name).new_zeros(getattr(x, name).shape) for name in names]
    kernels = dispatch.kernels_for(backend, x, settings)
    if kernels is None:
        gradients = reference.gradients(x, edge_index, seed, settings, grad, names)
        return [t.clone(memory_format=torch.contiguous_format) for t in gradients]
    found = kernels.backward(x, edge_index, seed, settings, weights, grad, frozenset(names))
    return [found[name] for name in names]


def _empty_gradients(*args: Any) -> list[Tensor]:
    wanted: list[bool] = args[4]
    operands: Any = _unpack(args[5:])[0]
    return [t.new_empty(t.shape) for t, want in zip(operands, wanted, strict=False) if want]


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(output[2], *inputs[:_SETTINGS], *inputs[_RELATIONS:])
    ctx.constants = inputs[_SETTINGS:_RELATIONS]
    ctx.set_materialize_grads(False)


def _differentiate(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    (weights, *tensors), needs = ctx.saved_tensors, ctx.needs_input_grad
    args = *tensors[:_SETTINGS], *ctx.constants, *tensors[_SETTINGS:]
    x, edge_index, seed, settings, backend = _unpack(args)
    grad, wanted = _wanted(grads, settings), [*needs[:_EDGE_INDEX], *needs[_RELATIONS:]]
    if grad.out is None:
        grad = grad._replace(out=x.v.new_zeros(settings.num_targets, settings.heads, x.v.size(2)))
    if (obstacle := dispatch.backward_obstacle(grad)) is not None:
        dispatch.fall_back(backend, obstacle)
        names = list(compress(Operands._fields, wanted))
        found = iter(reference.gradients(x, edge_index, seed, settings, grad, names))
    else:
        if not settings.keep_weights:  # Exported for inference, and differentiated after all.
            settings = settings._replace(keep_weights=True)
            weights = attend(x, edge_index, seed, settings, backend).weights
        args = _pack(x, edge_index, seed, settings, backend)
        found = iter(torch.ops.graphattn.attend_backward(*grad, weights, wanted, *args))
    return tuple(next(found) if need else None for need in needs)


torch.library.impl("graphattn::attend", "default", _forward)
torch.library.impl("graphattn::attend_backward", "default", _backward)
torch.library.register_fake("graphattn::attend", _empty_outputs)
torch.library.register_fake("graphattn::attend_backward", _empty_gradients)
torch.library.register_autograd("graphattn::attend", _differentiate, setup_context=_save)
