"""A graph's edges, grouped by target or by source: built by counting sort, cached by content."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops import memory
from graphattn.ops.cache import PlanCache, digest
from graphattn.ops.cpu.compiler import Pack, kernel
from graphattn.ops.cpu.language import Value, loop, where
from graphattn.ops.values import check_edges, checked_range

SOURCE, TARGET = 0, 1  # The rows of edge_index.
LOOK_AHEAD = 16  # How many edges before their use the kernels prefetch rows.
MAX_SIZE = 2**31 - 1 - LOOK_AHEAD
_MAX_CHUNKS, _CHUNK_WORK = 256, 512
_MIN_TYPED_CHUNKS, _EDGES_PER_RELATION = 8, 64


class Plan:
    """The edges of node ``n`` are ``links[start[n]:start[n + 1]]``, in the caller's order.

    Chunks are runs of nodes with about equal work. They depend on the graph alone, never on the
    number of threads, so sums that are kept per chunk come out the same everywhere.
    """

    def __init__(
        self,
        start: Tensor,  # [N + 1]
        links: Tensor,  # E + LOOK_AHEAD pairs: the node at the other end, and the edge's number
        chunk_start: Tensor,  # [num_chunks + 1]
        max_degree: int,
        types: Tensor | None = None,  # [E]: the relation of each link
    ) -> None:
        self.start, self.links, self.chunk_start = start, links, chunk_start
        self.max_degree, self.num_chunks = max_degree, chunk_start.numel() - 1
        self.pack = Pack(start=start, links=links, chunk_start=chunk_start, types=types)
        self.nbytes = start.nbytes + links.nbytes + (0 if types is None else types.nbytes)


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
    found = []
    for side in sides:
        plan = _plans.get((content, side))
        if plan is None:
            plan = _build(edge_index, sizes, side)
            if edge_type is not None:
                plan = _typed(plan, edge_type, num_relations)
            _plans.put((content, side), plan)
        found.append(plan)
    return found


def try_compiler() -> None:
    """Compile and run the smallest kernels, which every call needs anyway."""
    _build(torch.zeros(2, 1, dtype=torch.long, device="cpu"), (1, 1), TARGET)


def _build(edge_index: Tensor, sizes: tuple[int, int], side: int) -> Plan:
    num_edges, num_nodes = edge_index.size(1), sizes[side]
    if max(num_edges, *sizes) > MAX_SIZE:
        raise InputError(
            f"The graph has {max(sizes):,} nodes and {num_edges:,} edges, but the CPU kernel "
            f"takes at most {MAX_SIZE:,} of each. Split it into batches."
        )
    # Each thread sorts one slice of the edges, with a row of counters of its own.
    slices = max(1, min(torch.get_num_threads(), num_edges // max(num_nodes, 2**15)))
    num_chunks = min(_MAX_CHUNKS, (num_edges + num_nodes) // _CHUNK_WORK + 1)
    # In one block: small allocations that outlive a step would fragment the heap.
    parts = 2 * (num_edges + LOOK_AHEAD), num_nodes + 1, num_chunks + 1, 3
    block = memory.empty(sum(parts), dtype=torch.int32)
    links, start, chunk_start, notes = block.split_with_sizes(parts)
    counters = memory.empty(slices * (num_nodes + 1), dtype=torch.int32)
    tensors = dict(links=links, start=start, chunk_start=chunk_start, notes=notes)
    arguments = Pack(
        **tensors,
        counters=counters,
        edge_index=edge_index,
        side=side,
        num_edges=num_edges,
        num_nodes=num_nodes,
        num_others=sizes[1 - side],
        num_chunks=num_chunks,
        slices=slices,
    )
    if slices == 1:
        _sort(1, 1, arguments)
    else:
        for step, count in (_count, slices), (_share_out, 1), (_place, slices):
            step(count, count, arguments)
    max_degree, num_valid, _ = notes.tolist()
    if num_valid != num_edges:
        check_edges(edge_index, *sizes)
    return Plan(start, links, chunk_start, max_degree)


def _typed(plan: Plan, edge_type: Tensor, num_relations: int) -> Plan:
    """Each chunk sums a gradient for every relation, so many relations get fewer chunks."""
    checked_range(edge_type, 0, num_relations - 1, "edge_type", "which is not a relation.")
    types = edge_type.index_select(0, plan.links[1 : -2 * LOOK_AHEAD : 2]).int()
    worthwhile = max(types.size(0) // (_EDGES_PER_RELATION * num_relations), _MIN_TYPED_CHUNKS)
    chunks = min(plan.num_chunks, worthwhile)
    chunk_start = plan.chunk_start[[n * plan.num_chunks // chunks for n in range(chunks + 1)]]
    return Plan(plan.start, plan.links, chunk_start, plan.max_degree, types)


def _own_slice(t: Any) -> Iterator[tuple[Value, Value, Value]]:
    """Each edge, its other end and its counter. One with a node out of range gets a spare one."""
    for edge in loop(t.chunk * t.num_edges // t.slices, (t.chunk + 1) * t.num_edges // t.slices):
        own = t.edge_index[t.side * t.num_edges + edge]
        other = t.edge_index[(t.side ^ 1) * t.num_edges + edge]
        own = where(own < t.num_nodes, where(other < t.num_others, own, t.num_nodes), t.num_nodes)
        yield edge, other, t.chunk * (t.num_nodes + 1) + own


@kernel
def _count(t: Any) -> None:
    for counter in loop(t.chunk * (t.num_nodes + 1), (t.chunk + 1) * (t.num_nodes + 1)):
        t.counters[counter] = counter.like(0)
    for _, _, counter in _own_slice(t):
        t.counters[counter] += 1


@kernel
def _share_out(t: Any) -> None:
    """Turn each count into the place of its first edge, and cut the nodes into chunks."""
    max_degree, num_valid, next_chunk = range(3)  # The places in t.notes.
    t.notes[max_degree] = t.notes[num_valid] = t.notes[next_chunk] = zero = t.chunk.like(0)
    for node in loop(0, t.num_nodes + 1):
        t.start[node] = first = t.notes[num_valid]
        for counter in loop(0, t.slices):
            counter = counter * (t.num_nodes + 1) + node
            count, t.counters[counter] = t.counters[counter], t.notes[num_valid]
            t.notes[num_valid] += count
        degree = t.notes[num_valid] - first
        t.notes[max_degree] = where(degree > t.notes[max_degree], degree, t.notes[max_degree])
        reached = ((first + node + 1) * t.num_chunks - 1) // (t.num_edges + t.num_nodes) + 1
        for chunk in loop(t.notes[next_chunk], reached):
            t.chunk_start[chunk] = node
        t.notes[next_chunk] = reached
    t.notes[num_valid] = t.start[t.num_nodes]
    for place in loop(2 * t.num_edges, 2 * (t.num_edges + LOOK_AHEAD)):
        t.links[place] = zero


@kernel
def _place(t: Any) -> None:
    for edge, other, counter in _own_slice(t):
        place = t.counters[counter]
        t.counters[counter] = place + 1
        t.links[2 * place] = other
        t.links[2 * place + 1] = edge


@kernel
def _sort(t: Any) -> None:
    for step in _count, _share_out, _place:
        step.body(t)
