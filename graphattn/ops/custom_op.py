"""The fused kernels as ``torch.library`` ops, with their fake and autograd registrations.

Plans are looked up inside the ops, where ``torch.compile`` does not trace. An op cannot return
``None``, so a result that nobody wants is an empty tensor. Eager calls run the same functions
without the dispatcher, which on a small graph takes longer than the kernels.
"""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import dispatch, reference
from graphattn.ops.contract import Operands, Outputs, Settings, check_contract, sum_dtype
from graphattn.ops.eager import EagerFunction, is_eager
from graphattn.ops.values import check_edges

_INPUTS = (
    "Tensor v, Tensor? q, Tensor? k, Tensor? bias, Tensor? edge_attr, Tensor? edge_query, "
    "Tensor? att, Tensor? edge_key, Tensor edge_index, Tensor? seed, SymInt num_targets, "
    "SymInt heads, float scale, float negative_slope, float dropout, bool sum_edges, "
    "bool keep_weights, bool compiled, str backend, "
    "Tensor? relation_key=None, Tensor? relation_value=None, Tensor? edge_type=None"
)
# Places among those arguments. A call without relations ends at the backend.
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
    """Run the fused operation."""
    if is_eager(*x, edge_index, seed):
        if torch.is_grad_enabled():
            return Outputs(*_Attend.apply(*x, edge_index, seed, settings, backend))
        return _forward(x, edge_index, seed, settings, backend)
    return _wanted(
        torch.ops.graphattn.attend(*_pack(x, edge_index, seed, settings, backend)), settings
    )


def _pack(
    x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings, backend: str
) -> tuple[Any, ...]:
    """The arguments as the ops take them."""
    relations = () if x.edge_type is None else x[_EDGE_INDEX:]
    return *x[:_EDGE_INDEX], edge_index, seed, *settings, backend, *relations


def _unpack(args: Sequence[Any]) -> tuple[Operands, Tensor, Tensor | None, Settings, str]:
    edge_index, seed, *settings, backend = args[_EDGE_INDEX:_RELATIONS]
    x = Operands(*args[:_EDGE_INDEX], *args[_RELATIONS:])
    return x, edge_index, seed, Settings(*settings), backend


def _forward(
    x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings, backend: str
) -> Outputs:
    kernels = dispatch.kernels_for(backend, x, settings)
    if edge_index.size(1) == 0:
        empty = _empty_outputs(*_pack(x, edge_index, seed, settings, backend))
        return _wanted([t.zero_() for t in empty], settings)
    if kernels is not None:
        return kernels.forward(x, edge_index, seed, settings)
    check_edges(edge_index, x.v.size(0), settings.num_targets)
    return _wanted(reference.attend(x, edge_index, seed, settings), settings)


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


def _backward(
    grad: Outputs,
    weights: Tensor,
    names: list[str],
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    backend: str,
) -> list[Tensor]:
    if edge_index.size(1) == 0:
        return [getattr(x, name).new_zeros(getattr(x, name).shape) for name in names]
    kernels = dispatch.kernels_for(backend, x, settings)
    if kernels is None:
        gradients = _reference_gradients(x, edge_index, seed, settings, grad, names)
        return [t.clone(memory_format=torch.contiguous_format) for t in gradients]
    found = kernels.backward(x, edge_index, seed, settings, weights, grad, frozenset(names))
    return [found[name] for name in names]


def _empty_gradients(*args: Any) -> list[Tensor]:
    wanted: list[bool] = args[4]
    operands: Any = _unpack(args[5:])[0]
    return [t.new_empty(t.shape) for t, want in zip(operands, wanted, strict=False) if want]


def _reference_gradients(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    grad: Outputs,
    names: list[str],
) -> Sequence[Tensor]:
    """The gradients by way of the reference: differentiable, and usable below autograd too."""

    def run(*tensors: Tensor) -> list[Tensor | None]:
        outputs = reference.attend(
            x._replace(**dict(zip(names, tensors, strict=True))), edge_index, seed, settings
        )
        return [t for t, g in zip(outputs, grad, strict=True) if g is not None]

    pullback = torch.func.vjp(run, *(getattr(x, name) for name in names))[1]
    return pullback([g for g in grad if g is not None])


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.save_for_backward(output[2], *inputs[:_SETTINGS], *inputs[_RELATIONS:])
    ctx.constants = inputs[_SETTINGS:_RELATIONS]
    ctx.set_materialize_grads(False)


def _differentiate_op(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
    weights, *tensors = ctx.saved_tensors
    call = _unpack((*tensors[:_SETTINGS], *ctx.constants, *tensors[_SETTINGS:]))
    needs = ctx.needs_input_grad
    wanted = [*needs[:_EDGE_INDEX], *needs[_RELATIONS:]]
    found = iter(_gradients(_wanted(grads, call[3]), weights, wanted, *call))
    return tuple([next(found) if need else None for need in needs])


def _gradients(
    grad: Outputs,
    weights: Any,
    wanted: Sequence[bool],
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    backend: str,
) -> Sequence[Tensor]:
    """Those of the operands that are ``wanted``."""
    names = list(compress(Operands._fields, wanted))
    if grad.out is None:
        grad = grad._replace(out=x.v.new_zeros(settings.num_targets, settings.heads, x.v.size(2)))
    obstacle = _backward_obstacle(grad)
    if obstacle is not None:
        dispatch.fall_back(backend, obstacle)
        return _reference_gradients(x, edge_index, seed, settings, grad, names)
    if not settings.keep_weights:  # Exported for inference, and differentiated after all.
        settings = settings._replace(keep_weights=True)
        weights = attend(x, edge_index, seed, settings, backend).weights
    call = x, edge_index, seed, settings, backend
    if is_eager(*grad, *x, edge_index, seed):
        return _backward(grad, weights, names, *call)
    return torch.ops.graphattn.attend_backward(*grad, weights, list(wanted), *_pack(*call))


def _backward_obstacle(grad: Outputs) -> str | None:
    if torch.is_grad_enabled():  # create_graph=True
        return "the fused kernels have no second derivative"
    if torch._C._are_functorch_transforms_active() or any(
        g is not None and torch._C._functorch.is_legacy_batchedtensor(g) for g in grad
    ):
        return "the fused kernels take no batch of gradients"
    return None


class _Attend(EagerFunction):
    @staticmethod
    def forward(ctx: Any, *inputs: Any) -> tuple[Tensor | None, ...]:
        *operands, edge_index, seed, ctx.settings, ctx.backend = inputs
        outputs = _forward(Operands(*operands), edge_index, seed, ctx.settings, ctx.backend)
        ctx.save_for_backward(outputs.weights, edge_index, seed, *operands)
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        (weights, edge_index, seed, *operands), needs = ctx.saved_tensors, ctx.needs_input_grad
        call = Operands(*operands), edge_index, seed, ctx.settings, ctx.backend
        found = iter(_gradients(Outputs(*grads), weights, needs[: len(operands)], *call))
        return tuple([next(found) if need else None for need in needs])


@torch.library.impl("graphattn::attend", "default")
def _checked_forward(*args: Any) -> tuple[Tensor, ...]:
    """A saved program calls the ops directly, and need not have kept the checks in front."""
    call = _unpack(args)
    check_contract(*call[:4])
    return tuple(call[0].v.new_empty(0) if t is None else t for t in _forward(*call))


@torch.library.impl("graphattn::attend_backward", "default")
def _checked_backward(*args: Any) -> list[Tensor]:
    grad, (weights, wanted), call = Outputs(*args[:3]), args[3:5], _unpack(args[5:])
    check_contract(*call[:4], grad, weights)
    return _backward(grad, weights, list(compress(Operands._fields, wanted)), *call)


torch.library.register_fake("graphattn::attend", _empty_outputs)
torch.library.register_fake("graphattn::attend_backward", _empty_gradients)
torch.library.register_autograd("graphattn::attend", _differentiate_op, setup_context=_save)
