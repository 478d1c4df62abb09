"""Dropout as a pure function of (seed, edge, head).

No mask is stored: the backward pass hashes again, and every backend drops the same weights. In
unsigned 32-bit arithmetic, a weight is kept when::

    mix(mix(edge ^ seed[0]) + head * HEAD_STEP + seed[1]) >= threshold(p)

``mix`` uses the constants of Chris Wellons's integer hash "lowbias32" (public domain).
"""

import torch
from torch import Tensor

MIX_STEPS = ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1))  # x ^= x >> shift; x *= factor
HEAD_STEP = 0x9E3779B9
_LOW_BITS = 0xFFFFFFFF


def draw_seed(device: torch.device) -> Tensor:
    """Two int64 words below 2**31 from torch's generator, which checkpointing replays."""
    return torch.randint(2**31, (2,), device=device)


def threshold(p: float) -> int:
    """The hash value below which a weight is dropped."""
    return min(int(p * 2**32), _LOW_BITS)


def gain(p: float) -> float:
    """What a kept weight is multiplied by."""
    return 1 / (1 - p) if p < 1 else 0.0


def factors(seed: Tensor, num_edges: int, heads: int, p: float, dtype: torch.dtype) -> Tensor:
    """``[E, H]``: 0 for a dropped weight, ``1 / (1 - p)`` for a kept one."""
    edge = torch.arange(num_edges, device=seed.device).unsqueeze(1)
    head = torch.arange(heads, device=seed.device)
    hashed = _mix((_mix((edge ^ seed[0]) & _LOW_BITS) + head * HEAD_STEP + seed[1]) & _LOW_BITS)
    return (hashed >= threshold(p)).to(dtype) * gain(p)


def _mix(x: Tensor) -> Tensor:
    for shift, factor in MIX_STEPS:
        # Read as signed, a 32-bit factor has the same low bits, and cannot overflow int64.
        x = ((x ^ (x >> shift)) * (factor - (factor >> 31 << 32))) & _LOW_BITS
    return x
