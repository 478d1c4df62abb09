"""When the host may wait for an accelerator, to read what a tensor holds."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

_promises: list[None] = []  # Process-wide: on a GPU the backward pass has a thread of its own.


@contextmanager
def assume_static_graphs() -> Iterator[None]:
    """Within this block, trust torch's version counters instead of reading tensors on a GPU.

    That spares each call its waits for the device. In return, ``edge_index`` may change only
    through torch's own operations: any other write makes the result NaN. It holds for all threads.

    >>> from graphattn.ops import graph_attention
    >>> with assume_static_graphs():
    ...     out = graph_attention(None, None, torch.ones(2, 1, 1), torch.tensor([[0], [1]]))
    """
    _promises.append(None)
    try:
        yield
    finally:
        _promises.pop()


def may_read(tensor: Tensor) -> bool:
    """Whether to look at the values: always, but in a capture or when the user asked not to."""
    return _is_free_to_read(tensor) or not (tensor.is_meta or _promises or is_capturing(tensor))


def is_capturing(tensor: Tensor) -> bool:
    """Whether work on this tensor is being recorded in a CUDA graph."""
    return tensor.is_cuda and torch.cuda.is_current_stream_capturing()


def _is_free_to_read(tensor: Tensor) -> bool:
    return tensor.is_cpu
