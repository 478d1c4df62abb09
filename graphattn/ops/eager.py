"""When a shortcut around torch's dispatcher is safe."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.nn import Module, Parameter

from graphattn.errors import InputError

Function = TypeVar("Function", bound=Callable[..., Any])
TRACES_LAYERS = torch.__version__ >= "2.10"
_ORDINARY, _has_storage = (Tensor, Parameter), torch._C._has_storage
_any_autocasts = torch._C._is_any_autocast_enabled
_FULL_PRECISION = {torch.float32, torch.float64}


def is_eager(*tensors: Tensor | None, on_cpu: bool = False) -> bool:
    """Whether these are ordinary tensors, their values in memory, that nothing traces."""
    if (
        torch.compiler.is_compiling()
        or torch._C._is_tracing()
        or torch._C._are_functorch_transforms_active()
        or torch._C._len_torch_dispatch_stack()
        or forward_ad._current_level >= 0
    ):
        return False
    for t in tensors:
        if t is not None and (
            type(t) not in _ORDINARY
            or (not t.is_cpu if on_cpu else t.is_meta)
            or not _has_storage(t)  # Sparse, or a batch of gradients.
            or t.is_neg()
            or t._is_zerotensor()
        ):
            return False
    return True


def exports_to_onnx() -> bool:
    """Whether either ONNX exporter is running. It takes no kernel, and no branch on a value."""
    is_traced = torch.compiler.is_compiling() or torch._C._is_tracing()
    return is_traced and torch.onnx.is_in_onnx_export()


# As torch.compiler.assume_constant_result does, without its slow import. The exporter falls back on
# Dynamo, which would otherwise answer False.
exports_to_onnx._dynamo_marked_constant = True  # type: ignore[attr-defined]


def refuse_onnx(what: str, cure: str) -> None:
    """Raise during an export to ONNX, which would fix what the example happens to hold."""
    if exports_to_onnx():
        raise InputError(f"ONNX cannot hold {what}. {cure}")


def refuse_onnx_tracer(what: str) -> None:
    """Raise under the older exporter, which makes constants of the sizes after ``unflatten``, and
    for which PyG takes a maximum or a minimum together with 0."""
    if torch.jit.is_tracing() and exports_to_onnx():
        raise InputError(f"With dynamo=False, ONNX would get {what} wrong. Pass dynamo=True.")


def autocasts(device: torch.device) -> bool:
    """Whether autocast is on for this device."""
    return _any_autocasts() and device.type != "meta" and torch.is_autocast_enabled(device.type)


def is_plain_cpu(*tensors: Tensor | None) -> bool:
    """Whether these are eager, full-precision CPU tensors, outside autocast."""
    if not is_eager(*tensors, on_cpu=True) or _any_autocasts():
        return False
    return {t.dtype for t in tensors if t is not None} <= _FULL_PRECISION


def check_unchanged(saved: Iterable[Tensor | None], shapes: Iterable[torch.Size]) -> None:
    """Raise unless the saved tensors still have these shapes: autograd misses a new ``.data``."""
    if [t.shape for t in saved if t is not None] != list(shapes):
        raise InputError("A tensor changed its shape between the forward and backward pass.")


def traced_forward(module: Module, *args: Any, **kwargs: Any) -> Any:
    """A ``_slow_forward`` for ONNX's tracer, which passes keyword-only inputs by position too."""
    parameters = inspect.signature(module.forward).parameters.values()
    kinds = [parameter.kind for parameter in parameters]
    if inspect.Parameter.KEYWORD_ONLY in kinds and inspect.Parameter.VAR_POSITIONAL not in kinds:
        first = kinds.index(inspect.Parameter.KEYWORD_ONLY)
        kwargs |= zip(
            [parameter.name for parameter in parameters][first:], args[first:], strict=False
        )
        args = args[:first]
    return Module._slow_forward(module, *args, **kwargs)


def eager_on_old_torch(function: Function) -> Function:
    """Where its tracer would fail, have ``torch.compile`` call ``function`` as it is."""
    return function if TRACES_LAYERS else torch.compiler.disable(function)


class EagerFunction(torch.autograd.Function):
    """A function for tensors that are ``is_eager``. It skips what ``apply`` does for the others."""

    apply = vars(torch._C._FunctionBase)["apply"]
