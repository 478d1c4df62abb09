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
_WEIGHTED = ("linear", "norm")


def add_and_norm(
    h: Tensor, x: Tensor, branches: Sequence[Module], norm: Module, backend: str
) -> tuple[Tensor, Tensor]:
    """``h`` after each residual branch has added to it, and its ``norm``.

    The first branch reads ``x``, and a later one ``h``. If the kernel does not know one of the
    modules, or one has a hook, they are all called as they are.
    """
    is_plain = is_plain_cpu(h, x) and h.dtype is x.dtype and not has_global_hooks()
    kernels = dispatch.cpu_kernels(backend) if is_plain else None
    if kernels and (chain := _chain(h, x, branches, norm, kernels)):
        return _AddAndNorm.apply((kernels, chain[0], torch.is_grad_enabled()), h, x, *chain[1])
    for branch in branches:
        x = h = h + branch(x)
    return h, norm(h)


def _chain(
    h: Tensor, x: Tensor, branches: Sequence[Module], norm: Module, kernels: Any
) -> tuple[list[str], list[Any]] | None:
    """The name of each step, and its weight and bias, if all of them fit the kernel."""
    modules: list[Any] = []
    for branch in branches:
        if type(branch) is not Sequential or not is_bare(branch):
            return None
        modules += *branch._modules.values(), None
    names, tensors, widths, dropouts = ["add"], list[Any](), [x.shape[-1]], []
    for module in *modules, norm:
        name, width, own = _NAMES.get(type(module), "add"), widths[-1], None
        if module is None:
            own = (None, None) if names[-1] != "add" and width == h.shape[-1] else None
        elif not is_bare(module):
            return None
        elif name == "linear":
            own = plain_parameters(module, (module.out_channels, width), x.dtype)
            width = module.out_channels
        elif name == "norm" and module.eps == 1e-5 and module.bias is not None:
            own = plain_parameters(module, (width,), x.dtype)
        elif name == "times" and not (module.training and module.p):
            continue
        elif name in ("gelu", "relu", "times") and names[-1] in _WEIGHTED:
            own = (None, None) if getattr(module, "approximate", "none") == "none" else None
        if own is None:
            return None
        if name == "times":
            dropouts.append((len(tensors), module, width))
        names.append(name)
        tensors += own
        widths.append(width)
    if names[-1] != "norm" or h.shape[:-1] != x.shape[:-1] or not kernels.linear.fits(x, widths):
        return None
    for place, dropout, width in dropouts:  # Last, so that no call draws them twice.
        tensors[place] = dropout(x.new_ones(*x.shape[:-1], width))
    return names[1:], tensors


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
