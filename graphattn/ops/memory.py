"""Memory for large CPU tensors that is cheap to write to.

The first write to each 4 KiB page of a new tensor is a page fault, and together they can cost as
much as computing it. So a freed block is kept for the next tensor of its size, and Linux is asked
for 2 MiB pages. Live and kept blocks together never exceed the most that was live at once, and at
most ``MAX_IDLE`` bytes are kept.
"""

import contextlib
import math
import mmap
import weakref
from collections import deque

import torch
from torch import Tensor

LARGE = 2**18  # Bytes below which malloc does as well.
MAX_IDLE = 2**28
_CPU = torch.device("cpu")
_PRIVATE = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}

# Oldest first. There is no lock, as a finalizer may run anywhere: each deque call is atomic, and
# a block belongs to whoever took it out.
_idle: deque[mmap.mmap] = deque()


def empty(*shape: int, dtype: torch.dtype) -> Tensor:
    """``torch.empty`` on the CPU. The storage of a large tensor cannot be resized."""
    size = math.prod(shape) * dtype.itemsize
    if size < LARGE:
        return torch.empty(shape, dtype=dtype, device=_CPU)
    step = 1 << (size.bit_length() - 5)  # Sizes within a few percent share their blocks.
    block = _take(-(-size // step) * step)
    lease = memoryview(block)  # The storage holds it, so it dies with the last view of the tensor.
    weakref.finalize(lease, _keep, block).atexit = False
    # Not a view, which autograd would not let a caller change in place.
    return torch.frombuffer(lease, dtype=dtype, count=math.prod(shape)).resize_(shape)


def contiguous(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor`` itself if a kernel can read it as ``dtype``, or else a copy that it can."""
    if tensor.dtype == dtype and tensor.is_contiguous():
        return tensor
    return empty(*tensor.shape, dtype=dtype).copy_(tensor)


def _take(size: int) -> mmap.mmap:
    for block in reversed(_idle.copy()):
        if len(block) == size:
            with contextlib.suppress(ValueError):  # Another thread was faster.
                _idle.remove(block)
                return block
    _release(size)
    try:
        block = mmap.mmap(-1, size, **_PRIVATE)
    except OSError as error:
        raise MemoryError(f"Cannot allocate {size:,} bytes.") from error
    with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _keep(block: mmap.mmap) -> None:
    _idle.append(block)
    _release(sum(map(len, _idle.copy())) - MAX_IDLE)


def _release(size: int) -> None:
    """Give at least ``size`` bytes back to the system, if that many are idle."""
    with contextlib.suppress(IndexError):
        while size > 0:
            size -= len(_idle.popleft())
