"""Caches derived edge lists (self loops, reversed flow), so that their plan is built once.

An accelerator files plans by a tensor's memory. The CPU files them by content, and needs no cache.
"""

import threading
from collections.abc import Hashable

import torch
from torch import Tensor

from graphattn.ops.cache import Attached
from graphattn.ops.sync import may_read

_PER_ORIGIN = 16  # Slices of one tensor, such as mini-batches, must not pile up.
_cache = Attached()  # An origin's storage -> {key: (version, tensor)}
_lock = threading.Lock()


def remembered(derived: Tensor, origin: Tensor, derivation: Hashable) -> Tensor:
    """A tensor equal to ``derived``: the same one for as long as ``origin`` stays as it is.

    ``derived`` holds integers, and ``derivation`` names how they follow from ``origin``.
    """
    if not _is_filed_by_identity(origin):
        return derived
    view = (origin.storage_offset(), origin.shape, origin.stride(), origin.dtype)
    key = (derivation, derived.shape, *view)
    with _lock:
        entries = _cache.setdefault(origin.untyped_storage(), {})
        version, cached = entries.pop(key, (None, None))
        if version == origin._version and not may_read(origin):
            # Through .data, which leaves the version alone. An edit of origin that torch did not
            # record thus reaches the kernels, which notice it as they would in origin itself.
            cached.data.copy_(derived)
        elif version != origin._version or not torch.equal(cached, derived):
            with torch.inference_mode(False):  # An inference tensor has no version.
                cached = derived.clone()
        entries[key] = origin._version, cached
        if len(entries) > _PER_ORIGIN:
            del entries[next(iter(entries))]
    return cached


def _is_filed_by_identity(origin: Tensor) -> bool:
    return (
        not origin.is_cpu
        and not torch.compiler.is_compiling()
        and not torch._C._are_functorch_transforms_active()
        and type(origin) is Tensor
        and not origin.is_inference()
    )
