"""Which path runs a call, and why."""

import threading
from dataclasses import dataclass
from importlib import import_module
from typing import cast

import torch
from torch.autograd import forward_ad

from graphattn.errors import InputError, did_you_mean
from graphattn.ops.contract import Kernels, Operands, Settings

BACKENDS = ("auto", "reference", "cpu", "triton")
_FUSED_ON = {"cpu": "cpu", "cuda": "triton"}
_PACKAGES = {"cpu": "graphattn.ops.cpu", "triton": "graphattn.ops.cuda"}


@dataclass(frozen=True)
class Path:
    """How a call ran: on ``"cpu"``, ``"triton"``, ``"reference"`` or a layer's ``"message"``."""

    backend: str
    reason: str


_latest = threading.local()


def last_path() -> Path | None:
    """The path that this thread's latest attention call took, and why; ``None`` before the first.

    >>> from graphattn.ops import graph_attention
    >>> _ = graph_attention(None, None, torch.ones(2, 1, 1), torch.tensor([[0], [1]]))
    >>> last_path()
    Path(backend='cpu', reason='the fused kernel for tensors on cpu')
    """
    return getattr(_latest, "path", None)


def record(backend: str, reason: str) -> None:
    """Note the path for :func:`last_path`. Compiled code notes it only from inside a kernel."""
    if not torch.compiler.is_compiling():
        _latest.path = Path(backend, reason)


def check_backend(backend: str) -> None:
    """Raise unless ``backend`` is the name of one."""
    if backend not in BACKENDS:
        raise InputError(
            f"backend is {backend!r}, not one of {', '.join(map(repr, BACKENDS))}."
            + did_you_mean(str(backend), BACKENDS)
        )


def takes_reference(backend: str, x: Operands) -> bool:
    """Whether the call must stay out of the custom op, whose derivative is first-order only."""
    check_backend(backend)
    if backend == "reference":
        record("reference", "backend='reference'")
        return True
    obstacle = _obstacle(x)
    if obstacle is not None:
        fall_back(backend, obstacle)
    return obstacle is not None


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
    if name == "cpu" and device.type != "cpu":
        fall_back(backend, f"the tensors are on {device}")
    why = f"the fused kernel for tensors on {device}" if backend == "auto" else f"{backend=}"
    record(name, why)
    return cast(Kernels, import_module(_PACKAGES[name]))


def _obstacle(x: Operands) -> str | None:
    if x.v.device.type not in _FUSED_ON:
        return f"there is no fused kernel for {x.v.device.type}"
    if torch._C._are_functorch_transforms_active():
        return "torch.func transforms cannot see into a fused kernel"
    if forward_ad._current_level >= 0 and any(
        t is not None and forward_ad.unpack_dual(t).tangent is not None for t in x
    ):
        return "the fused kernels have no forward-mode derivative"
    return None
