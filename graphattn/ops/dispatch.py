"""Which path runs a call, and why."""

import threading
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from types import ModuleType
from typing import Any, cast

import torch
from torch.autograd import forward_ad

from graphattn.errors import InputError, check_choice
from graphattn.ops.contract import Kernels, Operands, Outputs, Settings
from graphattn.ops.eager import exports_to_onnx, is_eager

BACKENDS = ("auto", "reference", "cpu", "triton")
_FUSED_ON = {"cpu": "cpu", "cuda": "triton"}
_PACKAGES = {"cpu": "graphattn.ops.cpu", "triton": "graphattn.ops.cuda"}
_NOT_LOADED = {
    "cpu": "llvmlite cannot compile the CPU kernels here ({!r})",
    "triton": "Triton does not import ({}); install it with: pip install 'triton>=3.6'",
}
_UNCHECKED_IN_CAPTURE = (
    "a kernel cannot be checked on its first use while a CUDA graph is captured; run the same step "
    "once before the capture, in the same grad and autocast modes"
)


@dataclass(frozen=True)
class Path:
    """How a call ran: on ``"cpu"``, ``"triton"``, ``"reference"`` or a layer's ``"message"``."""

    backend: str
    reason: str


_latest = threading.local()
_faults: dict[tuple, str | None] = {}  # The outcome of each Triton variant's self-check.


def last_path() -> Path | None:
    """The path that this thread's latest attention call took, and why; ``None`` before the first.

    >>> from graphattn.ops import graph_attention
    >>> _ = graph_attention(None, None, torch.ones(2, 1, 1), torch.tensor([[0], [1]]))
    >>> last_path()
    Path(backend='cpu', reason='the fused kernel for tensors on cpu')
    """
    return Path(*_latest.path) if hasattr(_latest, "path") else None


def record(backend: str, reason: str) -> None:
    """Note the path for ``last_path``. Compiled code notes it only from inside a kernel."""
    if not torch.compiler.is_compiling():
        _latest.path = backend, reason


def record_kernel(name: str, backend: str, device: object) -> None:
    """Note that the kernel ``name`` runs, for a call that asked for ``backend``."""
    why = f"the fused kernel for tensors on {device}" if backend == "auto" else f"{backend=}"
    _latest.path = name, why


def takes_reference(backend: str, x: Operands) -> bool:
    """Whether the call must stay out of the custom op, whose derivative is first-order only."""
    check_choice("backend", backend, BACKENDS)
    if backend == "reference":
        record("reference", "backend='reference'")
        return True
    obstacle = _obstacle(x)
    if obstacle is not None:
        fall_back(backend, obstacle)
    return obstacle is not None


def backward_obstacle(grad: Outputs) -> str | None:
    """Why no kernel can run this backward pass, if none can."""
    if torch.is_grad_enabled():  # create_graph=True
        return "the fused kernels have no second derivative"
    if torch._C._are_functorch_transforms_active() or any(
        g is not None and torch._C._functorch.is_legacy_batchedtensor(g) for g in grad
    ):
        return "the fused kernels take no batch of gradients"
    return None


def fall_back(backend: str, obstacle: str) -> None:
    """Note that the reference takes over, or raise if the user asked for a kernel by name."""
    if backend != "auto":
        raise InputError(
            f"backend={backend!r} cannot run this call: {obstacle}. Pass backend='auto' to use "
            "the reference path for it."
        )
    record("reference", obstacle)


def kernels_for(backend: str, x: Operands, settings: Settings) -> Kernels | None:
    """The fused backend for a call, or ``None`` when ``"auto"`` has none that it trusts."""
    device = x.v.device
    name = _FUSED_ON[device.type] if backend == "auto" else backend
    kernels = _load(name)
    obstacle: str | None
    if isinstance(kernels, str):
        obstacle = kernels
        if backend == "auto":
            _warn_once(obstacle)
    elif name == "triton":
        obstacle = kernels.obstacle(x)
        if obstacle is None and backend == "auto":
            obstacle = _self_check(kernels, x, settings)
    else:
        obstacle = None if device.type == "cpu" else f"the tensors are on {device}"
    if obstacle is not None:
        fall_back(backend, obstacle)
        return None
    record_kernel(name, backend, device)
    return cast(Kernels, kernels)


def cpu_kernels(backend: str, *tensors: torch.Tensor | None) -> Any:
    """``graphattn.ops.cpu``, if this backend may call it directly for these tensors."""
    if backend not in ("auto", "cpu") or (tensors and not is_eager(*tensors, on_cpu=True)):
        return None
    kernels = _load("cpu")
    return None if isinstance(kernels, str) else kernels


@cache
def _load(backend: str) -> ModuleType | str:
    """The package of a backend's kernels, or why they cannot run here."""
    try:
        kernels = import_module(_PACKAGES[backend])
        if backend == "cpu":  # A system may forbid new machine code.
            kernels.try_compiler()
    except Exception as error:  # A compiler that is present but unfit can raise anything.
        return _NOT_LOADED[backend].format(error)
    return kernels


def _self_check(kernels: Any, x: Operands, settings: Settings) -> str | None:
    """Why the Triton variant for this call is not to be trusted. Each is tried on its first use."""
    variant = kernels.self_check.variant(x, settings)
    if variant not in _faults:
        if kernels.is_capturing(x.v):
            _warn_once(_UNCHECKED_IN_CAPTURE)
            return _UNCHECKED_IN_CAPTURE
        _faults[variant] = fault = kernels.self_check.fault(kernels, x, settings)
        if fault is not None:
            _warn_once(fault)
    return _faults[variant]


@cache
def _warn_once(cause: str) -> None:
    warnings.warn(
        f"graphattn uses its reference path, which takes more time and memory, because {cause}.",
        RuntimeWarning,
        stacklevel=2,
    )


def _obstacle(x: Operands) -> str | None:
    if not x.v.is_cpu and x.v.device.type not in _FUSED_ON:
        return f"there is no fused kernel for {x.v.device.type}"
    if exports_to_onnx():
        return "ONNX has no such kernel"
    if torch.jit.is_tracing():
        return "a TorchScript trace would fix the sizes of a fused kernel"
    if torch._C._are_functorch_transforms_active():
        return "torch.func transforms cannot see into a fused kernel"
    if forward_ad._current_level >= 0 and any(
        t is not None and forward_ad.unpack_dual(t).tangent is not None for t in x
    ):
        return "the fused kernels have no forward-mode derivative"
    return None
