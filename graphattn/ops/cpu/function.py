"""An eager call on the CPU, as one node of the autograd graph.

It goes around the custom op: on a small graph, the dispatcher takes longer than the kernels.
"""

from itertools import compress
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import dispatch, reference
from graphattn.ops.contract import Operands, Outputs, Settings, check_contract
from graphattn.ops.cpu.passes import planned
from graphattn.ops.eager import EagerFunction, check_unchanged, is_eager


def attend(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    backend: str,
    skip: Tensor | None,
) -> tuple[Any, ...]:
    """The ``Outputs`` in ``sum_dtype``. With ``skip``, the first is a matrix, and includes that."""
    check_contract(x, edge_index, seed, settings, skip=skip)
    options = settings, backend, torch.is_grad_enabled()
    return _Attend.apply(options, edge_index, seed, skip, *x)


class _Attend(EagerFunction):
    @staticmethod
    def forward(
        ctx: Any, options: tuple, edge_index: Tensor, seed: Any, skip: Any, *operands: Any
    ) -> tuple[Any, ...]:
        x, (settings, ctx.backend, is_recorded) = Operands._make(operands), options
        is_recorded = is_recorded and True in ctx.needs_input_grad
        call, plan = planned(x, edge_index, settings, 1 + is_recorded)
        if x.edge_k is not None and x.edge_k is x.edge_v:
            call.numbers["is_tied"] = 1  # The gradient of edge_k then includes that of edge_v.
        out, edge_out, weights = call.forward(call.arguments(x, plan, seed), skip)
        if skip is not None:
            ctx.skip_shape = skip.shape
            out.resize_(out.numel() // skip.shape[-1], skip.shape[-1])
        if is_recorded:
            ctx.call = call
            ctx.save_for_backward(edge_index, seed, plan, weights, *operands)
            ctx.set_materialize_grads(False)
        return out, edge_out, weights if settings.keep_weights else None

    @staticmethod
    def backward(ctx: Any, d_out: Any, *others: Any) -> tuple[Any, ...]:
        call, (_, _, _, wants_skip, *needs) = ctx.call, ctx.needs_input_grad
        edge_index, seed, plan, weights, *x = ctx.saved_tensors
        check_unchanged(x, call.shapes.values())
        d_skip = d_out.sum_to_size(ctx.skip_shape) if wants_skip and d_out is not None else None
        shape = call.settings.num_targets, call.settings.heads, call.shapes["v"][2]
        grad = Outputs(weights.new_zeros(shape) if d_out is None else d_out.reshape(shape), *others)
        wanted = list(compress(Operands._fields, needs))
        if torch.is_grad_enabled() or not is_eager(*grad, *x, on_cpu=True):
            dispatch.fall_back(ctx.backend, dispatch.backward_obstacle(grad) or _WATCHED)
            given = Operands._make(x), edge_index, seed, call.settings
            found = dict(zip(wanted, reference.gradients(*given, grad, wanted), strict=True))
        elif wanted:
            t = call.arguments(x, plan, seed)
            del x
            ctx.maybe_clear_saved_tensors()
            found = call.backward(t, weights, grad, wanted)
        else:
            found = {}
        return None, None, None, d_skip, *map(found.get, Operands._fields)


_WATCHED = "the backward pass is traced, but the forward pass was not"
