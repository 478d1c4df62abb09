"""Several linear maps of one input, laid out as ``steps``, and how any steps are run."""

from array import array
from collections.abc import Sequence
from itertools import chain, zip_longest
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu import steps
from graphattn.ops.cpu.matrices import MAX_INNER
from graphattn.ops.cpu.steps import LINEAR, Step

_MAX_CHUNKS, _CHUNK_WORK = 16, 2**21  # Multiplications that repay a thread and a share of sums.
_SMALL_WORK = 2**21
# The rows and columns of a product that the vector registers hold. Other processors use torch's.
_TILES = {"AVX2": (6, 16), "AVX512": (8, 32)}
_TILE = _TILES.get(torch.backends.cpu.get_cpu_capability())
_F32 = torch.float32


def fits(x: Tensor, widths: Sequence[int]) -> bool:
    """Whether the kernels suit this processor, and steps from ``x`` through these widths.

    On wider maps torch's products are as fast.
    """
    is_narrow = x.numel() > 0 and min(widths) > 0 and max(x.shape[-1], *widths) <= MAX_INNER
    return is_narrow and x.dtype is _F32 and _TILE is not None


def takes(x: Tensor, widths: Sequence[int]) -> bool:
    """Whether maps of ``x`` fit the kernels, and gain. For one small map, torch starts sooner."""
    return (len(widths) > 1 or x.numel() * widths[0] > _SMALL_WORK) and fits(x, widths)


def forward(x: Tensor, parameters: Sequence[Any], outs: Sequence[Tensor]) -> None:
    """Fill each of ``outs`` with ``x @ weight.T + bias``, for the ``parameters`` in pairs.

    All but ``x`` are contiguous.
    """
    x = memory.contiguous(x, _F32)
    maps = [
        Step(LINEAR, *weight.shape, *addresses(x, out, weight, bias))
        for weight, bias, out in zip(parameters[::2], parameters[1::2], outs, strict=True)
    ]
    run(steps.forward, x.shape[0], maps, (x, parameters, outs), shares_chunks=True)


def backward(x: Tensor, weights: Sequence[Tensor], grads: Sequence[Tensor]) -> list[Tensor | None]:
    """The gradient of ``x``, if ``weights`` are given, and those of each weight and its bias."""
    x, maps, owners = memory.contiguous(x, _F32), list[Step](), list[Any]()
    found = [d_x := memory.empty(*x.shape, dtype=_F32) if weights else None]
    for grad, weight in zip_longest(grads, weights):
        grad, width = memory.contiguous(grad, _F32), grad.shape[1:].numel()
        weight = None if weight is None else memory.contiguous(weight, _F32)
        d_weight, d_bias = grad.new_empty(width, x.shape[1]), grad.new_empty(width)
        tensors = x, grad, weight, d_bias, d_x, d_weight
        known = *addresses(*tensors), len(maps)
        maps.append(Step(LINEAR, width, x.shape[1], *known))
        found += d_weight, d_bias
        owners += tensors
    run(steps.backward, x.shape[0], maps, owners, shares_chunks=True)
    return found


def addresses(*tensors: Tensor | None) -> list[int]:
    return [0 if t is None else t.data_ptr() for t in tensors]


def scratch_rows(rows: int) -> int:
    """How many of its rows a matrix needs room for, if it lies in the scratch space."""
    return min(rows, _MAX_CHUNKS * steps.BLOCK)


def run(
    kernel: Any,
    rows: int,
    todo: Sequence[Step],
    owners: object,
    *,
    scratch: Tensor | None = None,
    shares_chunks: bool = False,
) -> None:
    """The number of chunks follows from the shapes, so the bits agree on any number of threads.

    With ``shares_chunks``, no step needs another's result, so two threads may share a lone chunk.
    """
    tiled = [(s.channels + 16) * (s.width + 16) for s in todo]  # Narrow tiles are no quicker.
    work = rows * sum(tiled)
    chunks = min(_MAX_CHUNKS, 1 << min(work // _CHUNK_WORK * 2, rows // 64).bit_length() // 2)
    parts = 2 if shares_chunks and chunks == 1 and work > _CHUNK_WORK else 1
    words, threads, shares = array("q", chain(*todo)), torch.get_num_threads(), None
    if kernel is steps.backward and chunks > 1:  # Each chunk sums a share of the gradients.
        sizes = [4 * (chunks - 1) * (s.channels + 1) * s.width for s in todo]
        start = (shares := memory.empty(sum(sizes), dtype=torch.uint8)).data_ptr()
        for place, size in enumerate(sizes, 1):
            words[place * len(Step._fields) - 1], start = start, start + size
    t = dict(rows=rows, chunks=chunks, parts=parts, owners=(owners, words, shares, scratch))
    t.update(steps=words.buffer_info()[0], num_steps=len(todo), scratch=0, scratch_size=0)
    if scratch is not None:
        t.update(scratch=scratch.data_ptr(), scratch_size=scratch.nbytes)
    kernel(_TILE, chunks * parts, threads, t)
    if shares is not None:
        steps.add_shares(_TILE, chunks, threads, t)
