"""GAT's scores of the nodes, ``<nodes[n, h], vector[h]>``, for several vectors in one pass."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops import memory
from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import Value, loop
from graphattn.ops.cpu.tables import tiles
from graphattn.ops.eager import EagerFunction, is_eager

_MAX_CHUNKS, _CHUNK_SIZE = 64, 2**16


def head_dots(nodes: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
    """``[N, H, 1]`` for ``[N, H, C]`` nodes and each ``[1, H, C]`` vector."""
    return _HeadDots.apply(nodes, *vectors)


class _HeadDots(EagerFunction):
    @staticmethod
    def forward(ctx: Any, nodes: Tensor, *vectors: Tensor) -> tuple[Tensor, ...]:
        ctx.save_for_backward(nodes, *vectors)
        dots = [memory.empty(*nodes.shape[:2], 1, dtype=nodes.dtype) for _ in vectors]
        _run(_forward, nodes, vector=vectors, dots=dots)
        return tuple(dots)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, ...]:
        nodes, *vectors = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_eager(*grads, *vectors, on_cpu=True):
            d_nodes = reduce(torch.add, map(torch.mul, grads, vectors))
            return d_nodes, *[(grad * nodes).sum(0, keepdim=True) for grad in grads]
        d_nodes, chunks = memory.empty(*nodes.shape, dtype=nodes.dtype), _chunks(nodes)
        shares = [memory.empty(chunks, *nodes.shape[1:], dtype=nodes.dtype) for _ in vectors]
        _run(_backward, nodes, vector=vectors, dots=grads, share=shares, d_nodes=[d_nodes])
        return d_nodes, *(shares if chunks == 1 else [t.sum(0, keepdim=True) for t in shares])


def _chunks(nodes: Tensor) -> int:
    return min(_MAX_CHUNKS, nodes.numel() // _CHUNK_SIZE + 1)


def _run(body: kernel, nodes: Tensor, **lists: Sequence[Tensor]) -> None:
    """The kernel finds the tensors of each list under its name and their place."""
    (rows, heads, channels), dtype = nodes.shape, nodes.dtype
    t: dict[str, Any] = dict(
        nodes=memory.contiguous(nodes, dtype), rows=rows, chunks=_chunks(nodes)
    )
    for name, tensors in lists.items():
        for place, tensor in enumerate(tensors):
            if name == "vector" and tensor.shape != (1, heads, channels):
                raise InputError(
                    f"An attention vector has shape {list(tensor.shape)}, but the nodes need "
                    f"{[1, heads, channels]}."
                )
            t[f"{name}{place}"] = memory.contiguous(tensor, dtype)
    body((len(lists["vector"]), dtype, heads, channels), t["chunks"], torch.get_num_threads(), t)


def _tables(t: Any, *names: str) -> list[list[Any]]:
    return [[getattr(t, f"{name}{place}") for name in names] for place in range(t.kind[0])]


def _rows(t: Any) -> Iterator[Value]:
    return loop(t.chunk * t.rows // t.chunks, (t.chunk + 1) * t.rows // t.chunks)


@kernel
def _forward(t: Any) -> None:
    for n in _rows(t):
        for vector, dots in _tables(t, "vector", "dots"):
            total = dots[n].fill(0)
            for tile in tiles(t.nodes[n]):
                total[tile] += (t.nodes[n][tile] * vector[0][tile]).sum_channels()


@kernel
def _backward(t: Any) -> None:
    """Each chunk sums its own share of the vectors' gradients."""
    for (share,) in _tables(t, "share"):
        share[t.chunk].fill(0)
    for n in _rows(t):
        d_node = t.d_nodes0[n].fill(0)
        for vector, grad, share in _tables(t, "vector", "dots", "share"):
            for tile in tiles(d_node):
                d_node[tile] += grad[n][tile] * vector[0][tile]
                share[t.chunk][tile] += grad[n][tile] * t.nodes[n][tile]
