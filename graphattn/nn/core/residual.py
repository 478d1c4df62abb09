"""All that a transformer block does between two attentions, as one CPU kernel each way."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn import GELU, Dropout, LayerNorm, Module, ReLU, Sequential
from torch_geometric.nn.dense.linear import Linear

from graphattn.nn.core.fusion import has_global_hooks, is_bare, plain_parameters
from graphattn.ops import dispatch
from graphattn.ops.eager import EagerFunction, check_unchanged, is_eager, is_plain_cpu

_NAMES = {Linear: "linear", LayerNorm: "norm", GELU: "gelu", ReLU: "relu", Dropout: "times"}
_ADD: Any = object()  # Marks the end of a branch.


def add_and_norm(
    h: Tensor, x: Tensor, branches: Sequence[Module], norm: Module, backend: str
) -> tuple[Tensor, Tensor]:
    """``h`` after each residual branch has added to it, and its ``norm``.

    The first branch reads ``x``, and a later one ``h``. If the kernel does not know one of the
    modules, or one has a hook, they are all called as they are.
    """
    is_plain = is_plain_cpu(h, x) and h.dtype is x.dtype and h.shape[:-1] == x.shape[:-1]
    kernels: Any = dispatch.cpu_kernels(backend) if is_plain and not has_global_hooks() else None
    chain = _chain(h, x, branches, norm) if kernels else None
    if chain and kernels.linear.fits(x, chain[2]):
        names, tensors, widths = chain
        for place, name in enumerate(names):
            if name == "times":
                tensors[2 * place] = tensors[2 * place](x.new_ones(*x.shape[:-1], widths[place]))
        return _AddAndNorm.apply((kernels, names, torch.is_grad_enabled()), h, x, *tensors)
    for branch in branches:
        x = h = h + branch(x)
    return h, norm(h)


def _chain(
    h: Tensor, x: Tensor, branches: Sequence[Module], norm: Module
) -> tuple[list[str], list[Any], list[int]] | None:
    """Each step's name, its weight and bias, and its width, if the kernel knows all the steps.

    A dropout stands for its own weight, which is yet to be drawn.
    """
    if not all(type(branch) is Sequential and is_bare(branch) for branch in branches):
        return None
    modules = [step for branch in branches for step in (*branch._modules.values(), _ADD)]
    names, tensors, widths, width = list[str](), list[Any](), list[int](), x.shape[-1]
    module: Any
    for module in *modules, norm:
        name, before, own = _NAMES.get(type(module)), names[-1] if names else "add", None
        if module is _ADD:
            name, own = "add", (None, None) if before != "add" and width == h.shape[-1] else None
        elif name is None or not is_bare(module):
            return None
        elif name == "linear":
            own = plain_parameters(module, (module.out_channels, width), x.dtype)
            width = module.out_channels
        elif name == "norm":
            is_usual = module.eps == 1e-5 and module.bias is not None
            own = plain_parameters(module, (width,), x.dtype) if is_usual else None
        elif name == "times" and not (module.training and module.p):
            continue
        elif before in ("linear", "norm") and getattr(module, "approximate", "none") == "none":
            own = module if name == "times" else None, None
        if own is None:
            return None
        names.append(name)
        tensors += own
        widths.append(width)
    return (names, tensors, widths) if names[-1] == "norm" else None


def _plain(names: Sequence[str], h: Tensor, x: Tensor, *tensors: Any) -> tuple[Tensor, Tensor]:
    for name, weight, bias in zip(names, tensors[::2], tensors[1::2], strict=True):
        if name == "linear":
            x = F.linear(x, weight, bias)
        elif name == "norm":
            x = F.layer_norm(x, weight.shape, weight, bias)
        elif name == "add":
            x = h = h + x
        else:
            x = x * weight if name == "times" else getattr(F, name)(x)
    return h, x


class _AddAndNorm(EagerFunction):
    """``_plain``, which also gives the derivatives that the kernel does not have."""

    @staticmethod
    def forward(ctx: Any, options: tuple, h: Tensor, x: Tensor, *tensors: Any) -> Any:
        kernels, ctx.names, is_recorded = options
        ctx.chain = kernels.Chain(ctx.names, tensors[::2], x.shape)
        total, normed, inner = ctx.chain.forward(h, x, tensors, is_recorded)
        ctx.save_for_backward(*(saved := (inner, total, h, x, *tensors)))
        ctx.shapes = [t.shape for t in saved if t is not None]
        ctx.set_materialize_grads(False)
        return total, normed

    @staticmethod
    def backward(ctx: Any, d_h: Any, d_normed: Any) -> tuple[Tensor | None, ...]:
        inner, total, *given = saved = ctx.saved_tensors
        check_unchanged(saved, ctx.shapes)
        wanted = ctx.needs_input_grad[1:]
        d_normed = torch.zeros_like(given[0]) if d_normed is None else d_normed
        if not torch.is_grad_enabled() and is_eager(d_h, d_normed, on_cpu=True):
            found = ctx.chain.backward(given[1], inner, total, d_h, d_normed, *given[2::2])
            return None, *[d if want else None for d, want in zip(found, wanted, strict=True)]

        def run(own: dict[int, Tensor]) -> tuple[Tensor, Tensor]:
            return _plain(ctx.names, *[own.get(place, t) for place, t in enumerate(given)])

        pullback = torch.func.vjp(run, {n: t for n, t in enumerate(given) if wanted[n]})[1]
        (by_place,) = pullback((torch.zeros_like(d_normed) if d_h is None else d_h, d_normed))
        return None, *map(by_place.get, range(len(given)))
