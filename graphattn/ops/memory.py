"""Memory for large CPU tensors that is cheap to write to.

The first write to each 4 KiB page of a new tensor is a page fault, and together they can cost as
much as computing it. So a freed block is kept for the next tensor of about its size, and Linux is
asked for 2 MiB pages. Live and kept blocks together exceed the most that was live at once by no
more than ``SLACK`` bytes, and at most ``MAX_IDLE`` are kept.

No Python code runs when a tensor is freed: Python would discard a Ctrl-C that arrived there.
"""

import contextlib
import math
import mmap
import weakref

import torch
from torch import Tensor

LARGE = 2**18  # Bytes below which malloc does as well.
MAX_IDLE, SLACK = 2**28, 2**25
_CPU = torch.device("cpu")
_PRIVATE = {"flags": mmap.MAP_PRIVATE} if hasattr(mmap, "MAP_PRIVATE") else {}

# The blocks that were leased last, oldest first, each with its lease. A block is idle once its
# lease is dead. There is no lock: each dict call is atomic, and a block belongs to whoever pops it.
_blocks: dict[mmap.mmap, weakref.ref] = {}


def empty(*shape: int, dtype: torch.dtype) -> Tensor:
    """``torch.empty`` on the CPU. The storage of a large tensor cannot be resized."""
    size = math.prod(shape) * dtype.itemsize
    if size < LARGE:
        return torch.empty(*shape, dtype=dtype, device=_CPU)
    block = _take(size)
    lease = memoryview(block)  # The storage holds it, so it dies with the last view of the tensor.
    if size <= MAX_IDLE:
        _blocks[block] = weakref.ref(lease)
    # Not a view, which autograd would not let a caller change in place.
    return torch.frombuffer(lease, dtype=dtype, count=math.prod(shape)).resize_(shape)


def contiguous(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor`` itself if a kernel can read it as ``dtype``, or else a copy that it can."""
    if tensor.dtype == dtype and tensor.is_contiguous():
        return tensor
    return empty(*tensor.shape, dtype=dtype).copy_(tensor)


def _take(size: int) -> mmap.mmap:
    kept = _blocks.copy()
    for block in reversed(kept):
        if kept[block]() is None and size <= len(block) <= size + size // 8:
            lease = _blocks.pop(block, None)
            if lease and lease() is None:  # Another thread may have taken it meanwhile.
                return block
    idle = [block for block, lease in kept.items() if lease() is None]
    _forget(idle, min(size, sum(map(len, idle)) - SLACK))
    if size <= MAX_IDLE:
        rest = list(_blocks)
        _forget(rest, sum(map(len, rest)) + size - MAX_IDLE)
    return mapped(size)


def mapped(size: int) -> mmap.mmap:
    """New pages of their own, outside malloc's heap."""
    try:
        block = mmap.mmap(-1, size, **_PRIVATE)
    except OSError as error:
        raise MemoryError(f"Cannot allocate {size:,} bytes.") from error
    with contextlib.suppress(AttributeError, OSError):  # Not every system has huge pages.
        block.madvise(mmap.MADV_HUGEPAGE)
    return block


def _forget(blocks: list[mmap.mmap], size: int) -> None:
    """Let the first ``size`` bytes of ``blocks`` go back to the system, once nothing uses them."""
    while blocks and size > 0:
        size -= len(blocks[0])
        _blocks.pop(blocks.pop(0), None)
