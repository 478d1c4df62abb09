"""A graph's edges, grouped by target or by source: built by counting sort, cached by content."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops import memory
from graphattn.ops.cache import PlanCache, digest
from graphattn.ops.cpu.compiler import Pack, kernel
from graphattn.ops.cpu.language import loop
from graphattn.ops.values import check_edges, checked_range

SOURCE, TARGET = 0, 1  # The rows of edge_index.
LOOK_AHEAD = 16  # How many edges before their use the kernels prefetch rows.
MAX_SIZE = 2**31 - 1 - LOOK_AHEAD
_MAX_CHUNKS, _CHUNK_WORK = 256, 512
_MIN_TYPED_CHUNKS, _EDGES_PER_RELATION = 8, 64


@dataclass(frozen=True)
class Plan:
    """The edges of node ``n`` are ``links[start[n]:start[n + 1]]``, in the caller's order.

    Chunks are runs of nodes with about equal work. They depend on the graph alone, never on the
    number of threads, so sums that are kept per chunk come out the same everywhere.
    """

    start: Tensor  # [N + 1]
    links: Tensor  # [E + LOOK_AHEAD, 2]: the node at the other end, and the edge's own number
    chunk_start: Tensor  # [num_chunks + 1]
    max_degree: int
    types: Tensor | None = None  # [E]: the relation of each link

    @cached_property
    def pack(self) -> Pack:
        return Pack(
            start=self.start, links=self.links, chunk_start=self.chunk_start, types=self.types
        )

    @cached_property
    def num_chunks(self) -> int:
        return self.chunk_start.size(0) - 1

    @property
    def nbytes(self) -> int:
        return (
            self.start.nbytes + self.links.nbytes + (0 if self.types is None else self.types.nbytes)
        )


_plans: PlanCache[Plan] = PlanCache()


def plans(
    edge_index: Tensor,
    sizes: tuple[int, int],
    *sides: int,
    edge_type: Tensor | None = None,
    num_relations: int = 0,
) -> list[Plan]:
    """The plan for each side, ``SOURCE`` or ``TARGET``. ``sizes`` counts the nodes of both."""
    edge_index = edge_index.contiguous()
    content: tuple = (digest(edge_index), edge_index.dtype, sizes)
    if edge_type is not None:
        content += (digest(edge_type.contiguous()), edge_type.dtype, num_relations)
    found = [_plans.get((content, side)) for side in sides]
    if None in found:
        _check_size(edge_index.size(1), sizes)
        check_edges(edge_index, *sizes)
    for place, side in enumerate(sides):
        if found[place] is None:
            plan = _build(edge_index[side], edge_index[1 - side], sizes[side])
            if edge_type is not None:
                plan = _typed(plan, edge_type, num_relations)
            found[place] = plan
            _plans.put((content, side), plan)
    return [plan for plan in found if plan is not None]


def try_compiler() -> None:
    """Compile and run the smallest kernels, which every call needs anyway."""
    nodes = torch.zeros(1, dtype=torch.long, device="cpu")
    _build(nodes, nodes, 1)


def _check_size(num_edges: int, sizes: tuple[int, int]) -> None:
    if max(num_edges, *sizes) > MAX_SIZE:
        raise InputError(
            f"The graph has {max(sizes):,} nodes and {num_edges:,} edges, but the CPU kernel "
            f"takes at most {MAX_SIZE:,} of each. Split it into batches."
        )


def _build(own: Tensor, other: Tensor, num_nodes: int) -> Plan:
    num_edges = own.size(0)
    # Each thread sorts one slice of the edges, with a row of counters of its own.
    slices = max(1, min(torch.get_num_threads(), num_edges // max(num_nodes, 2**15)))
    counts = np.zeros((slices, num_nodes), np.int32)
    sliced = Pack(own=own, num_edges=num_edges, num_nodes=num_nodes, slices=slices)
    _count(slices, slices, sliced, counts=torch.from_numpy(counts))

    degree = counts.sum(0, dtype=np.int32)
    start = np.zeros(num_nodes + 1, np.int32)
    np.cumsum(degree, out=start[1:])
    cursors = np.empty_like(counts)
    cursors[0] = start[:-1]
    for row in range(1, slices):
        cursors[row] = cursors[row - 1] + counts[row - 1]
    links = memory.empty(num_edges + LOOK_AHEAD, 2, dtype=torch.int32)
    links.numpy()[num_edges:] = 0
    _place(slices, slices, sliced, cursors=torch.from_numpy(cursors), other=other, links=links)

    work = start + np.arange(num_nodes + 1)
    num_chunks = min(_MAX_CHUNKS, work[-1] // _CHUNK_WORK + 1)
    chunk_start = work.searchsorted(np.arange(num_chunks + 1) * work[-1] // num_chunks)
    return Plan(torch.from_numpy(start), links, torch.from_numpy(chunk_start), int(degree.max()))


def _typed(plan: Plan, edge_type: Tensor, num_relations: int) -> Plan:
    """Each chunk sums a gradient for every relation, so many relations get fewer chunks."""
    checked_range(edge_type, 0, num_relations - 1, "edge_type", "which is not a relation.")
    types = edge_type.index_select(0, plan.links[:-LOOK_AHEAD, 1]).int()
    worthwhile = max(types.size(0) // (_EDGES_PER_RELATION * num_relations), _MIN_TYPED_CHUNKS)
    chunks = min(plan.num_chunks, worthwhile)
    chunk_start = plan.chunk_start.numpy()[np.arange(chunks + 1) * plan.num_chunks // chunks]
    return replace(plan, types=types, chunk_start=torch.from_numpy(chunk_start))


def _own_slice(t: Any) -> Any:
    return loop(t.chunk * t.num_edges // t.slices, (t.chunk + 1) * t.num_edges // t.slices)


@kernel
def _count(t: Any) -> None:
    for edge in _own_slice(t):
        t.counts[t.chunk * t.num_nodes + t.own[edge]] += 1


@kernel
def _place(t: Any) -> None:
    for edge in _own_slice(t):
        cursor = t.chunk * t.num_nodes + t.own[edge]
        place = t.cursors[cursor]
        t.cursors[cursor] = place + 1
        t.links[2 * place] = t.other[edge]
        t.links[2 * place + 1] = edge
