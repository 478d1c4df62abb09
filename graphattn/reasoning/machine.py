"""Where training runs: the device, the other processes under ``torchrun``, and the allocator."""

import ctypes
import os
import platform
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from graphattn.errors import InputError

Shared = TypeVar("Shared")
Device = str | torch.device | None

_PATIENCE = timedelta(days=1)  # The others wait while the leader mines rules and learns embeddings.
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _MIB = -1, -3, 2**20


def chosen_device(device: Device) -> torch.device:
    """The named device, or the CPU. Under ``torchrun``, ``"cuda"`` is this process's own GPU."""
    try:
        chosen = torch.device("cpu" if device is None else device)
    except (RuntimeError, TypeError):
        chosen = None
    if chosen and chosen.type == "cpu":
        return chosen
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if chosen and chosen.type == "cuda" and (chosen.index or 0) < gpus:
        is_shared_out = chosen.index is None and "LOCAL_RANK" in os.environ
        return (
            torch.device("cuda", int(os.environ["LOCAL_RANK"]) % gpus) if is_shared_out else chosen
        )
    known = ", ".join(map(repr, ["cpu", *(f"cuda:{gpu}" for gpu in range(gpus))]))
    raise InputError(
        f"device is {device!r}, but the link predictor takes 'cpu', 'cuda' or 'cuda:N', and of "
        f"those this machine has {known}."
    )


def is_leader() -> bool:
    """Whether this is the only process, or the first under ``torchrun``."""
    if dist.is_available() and dist.is_initialized():
        return dist.get_rank() == 0
    return not dist.is_torchelastic_launched() or os.environ["RANK"] == "0"


class Team:
    """The processes that train one network. The leader validates, and makes every decision."""

    def __init__(self) -> None:
        joined = dist.is_available() and dist.is_initialized()
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)
        self.leads = self.rank == 0

    def from_leader(self, value: Shared) -> Shared:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the processes."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors]).div_(self.size)
            dist.all_reduce(flat)
            for tensor, mean in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
                tensor.copy_(mean.view_as(tensor))


@contextmanager
def joining_team(device: torch.device) -> Iterator[Team]:
    """Use the caller's process group. Under ``torchrun``, make one if there is none."""
    ours = dist.is_available() and dist.is_torchelastic_launched() and not dist.is_initialized()
    if ours:  # Gloo serves both CPUs and GPUs, and the gradients are small.
        dist.init_process_group("gloo", timeout=_PATIENCE)
    try:  # NCCL sends objects through the current device.
        with torch.cuda.device(device) if device.type == "cuda" else nullcontext():
            yield Team()
    finally:
        if ours:
            # Gloo's thread needs the GIL to free the last message, and torch 2.5 holds the GIL
            # while it waits for that thread. A barrier would fail where a process has left.
            time.sleep(0.2)
            dist.destroy_process_group()


@contextmanager
def keeping_freed_memory() -> Iterator[None]:
    """Stop glibc from handing each step's tensors back to the system, only to fault them in again.

    That takes a quarter of a step. Afterwards its thresholds are the highest that it picks itself.
    """
    if platform.libc_ver()[0] != "glibc":
        yield
        return
    libc = ctypes.CDLL(None)
    libc.mallopt(_M_MMAP_THRESHOLD, 32 * _MIB)
    libc.mallopt(_M_TRIM_THRESHOLD, 1024 * _MIB)
    try:
        yield
    finally:
        libc.mallopt(_M_TRIM_THRESHOLD, 64 * _MIB)
        libc.malloc_trim(0)
