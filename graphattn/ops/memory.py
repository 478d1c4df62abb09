"""Large CPU tensors on huge pages.

The first write to each 4 KiB page of a new tensor is a page fault, and for a large result those
cost as much as computing it. Linux gives 2 MiB pages to a program that asks, as NumPy does.
"""

import ctypes
import mmap
import sys

import torch
from torch import Tensor

_HUGE_PAGE = 2 * 2**20
LARGE = 2 * _HUGE_PAGE  # Bytes from which a tensor is sure to hold a whole huge page.

if sys.platform == "linux":
    _madvise = ctypes.CDLL(None).madvise
    _madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def empty(*shape: int, dtype: torch.dtype) -> Tensor:
    """``torch.empty`` on the CPU, with huge pages asked for."""
    tensor = torch.empty(shape, dtype=dtype, device="cpu")
    if sys.platform == "linux" and tensor.nbytes >= LARGE:
        skip = -tensor.data_ptr() % mmap.PAGESIZE
        _madvise(tensor.data_ptr() + skip, tensor.nbytes - skip, mmap.MADV_HUGEPAGE)
    return tensor


def contiguous(tensor: Tensor, dtype: torch.dtype) -> Tensor:
    """``tensor`` itself if a kernel can read it as ``dtype``, or else a copy that it can."""
    if tensor.dtype == dtype and tensor.is_contiguous():
        return tensor
    return empty(*tensor.shape, dtype=dtype).copy_(tensor)
