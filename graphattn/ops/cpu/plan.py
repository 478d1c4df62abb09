"""A graph's edges, grouped by target or by source: built by counting sort, cached by content."""

import ctypes
from array import array
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops import memory
from graphattn.ops.cache import PlanCache, digest
from graphattn.ops.cpu.compiler import Int32s, Pack, kernel
from graphattn.ops.cpu.language import Value, loop, where
from graphattn.ops.values import check_edges, checked_range

SOURCE, TARGET = 0, 1  # The rows of edge_index.
LOOK_AHEAD = 16  # How many edges before their use the kernels prefetch rows.
MAX_SIZE = 2**31 - 1 - LOOK_AHEAD
_OWN_PAGES = 2**17  # Bytes.
_MAX_CHUNKS, _CHUNK_WORK = 256, 512
_MIN_TYPED_CHUNKS, _EDGES_PER_RELATION = 8, 64


class Plan:
    """The edges of node ``n`` are ``links[start[n]:start[n + 1]]``, in the caller's order.

    Chunks are runs of nodes with about equal work. They depend on the graph alone, never on the
    number of threads, so sums that are kept per chunk come out the same everywhere.
    """

    def __init__(self, num_edges: int, num_nodes: int, num_chunks: int) -> None:
        self.num_chunks, self.max_degree = num_chunks, 0
        # links holds pairs: the node at the other end, and the edge's own number. Its end stays 0.
        self._sizes = {"links": 2 * (num_edges + LOOK_AHEAD), "start": num_nodes + 1}
        self._sizes["chunk_start"] = num_chunks + 1
        self.nbytes, parts = 4 * sum(self._sizes.values()), dict[str, Any]()
        # No tensor: whatever outlives a step in malloc's heap keeps the space around it from use.
        self._block = (memory.mapped if self.nbytes >= _OWN_PAGES else bytearray)(self.nbytes)
        address = ctypes.addressof(ctypes.c_char.from_buffer(self._block))
        for name, size in self._sizes.items():
            parts[name], address = Int32s(address), address + 4 * size
        self.pack = Pack(**parts, types=None)

    def parts(self) -> tuple[Tensor, ...]:
        """``links``, ``start`` and ``chunk_start``."""
        return torch.frombuffer(self._block, dtype=torch.int32).split(list(self._sizes.values()))

    def add_types(self, edge_type: Tensor, num_relations: int) -> None:
        """Each chunk sums a gradient for every relation, so many relations get fewer chunks."""
        checked_range(edge_type, 0, num_relations - 1, "edge_type", "which is not a relation.")
        links, start, chunk_start = self.parts()
        types = edge_type.index_select(0, links[1 : -2 * LOOK_AHEAD : 2]).int()
        worthwhile = max(types.size(0) // (_EDGES_PER_RELATION * num_relations), _MIN_TYPED_CHUNKS)
        chunks = min(self.num_chunks, worthwhile)
        chunk_start = chunk_start[[n * self.num_chunks // chunks for n in range(chunks + 1)]]
        self.num_chunks, self.nbytes = chunks, self.nbytes + types.nbytes
        self.pack = Pack(links=links, start=start, chunk_start=chunk_start, types=types)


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
                plan.add_types(edge_type, num_relations)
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
    plan, notes = Plan(num_edges, num_nodes, num_chunks), array("i", (0, 0, 0))
    counters = array("i", (0,)) * (slices * (num_nodes + 1))
    arguments = Pack(
        notes=Int32s(notes.buffer_info()[0]),
        counters=Int32s(counters.buffer_info()[0]),
        edge_index=edge_index,
        side=side,
        num_edges=num_edges,
        num_nodes=num_nodes,
        num_others=sizes[1 - side],
        num_chunks=num_chunks,
        slices=slices,
    )
    if slices == 1:
        _sort(1, 1, plan.pack, arguments)
    else:
        for step, count in (_count, slices), (_share_out, 1), (_place, slices):
            step(count, count, plan.pack, arguments, keep=(plan, counters))
    plan.max_degree, num_valid, _ = notes
    if num_valid != num_edges:
        check_edges(edge_index, *sizes)
    return plan


def _own_slice(t: Any) -> Iterator[tuple[Value, Value, Value]]:
    """Each edge, its other end and its counter. One with a node out of range gets a spare one."""
    for edge in loop(t.chunk * t.num_edges // t.slices, (t.chunk + 1) * t.num_edges // t.slices):
        own = t.edge_index[t.side * t.num_edges + edge]
        other = t.edge_index[(t.side ^ 1) * t.num_edges + edge]
        own = where(own < t.num_nodes, where(other < t.num_others, own, t.num_nodes), t.num_nodes)
        yield edge, other, t.chunk * (t.num_nodes + 1) + own


@kernel
def _count(t: Any) -> None:
    for _, _, counter in _own_slice(t):
        t.counters[counter] += 1


@kernel
def _share_out(t: Any) -> None:
    """Turn each count into the place of its first edge, and cut the nodes into chunks."""
    max_degree, num_valid, next_chunk = range(3)  # The places in t.notes.
    t.notes[max_degree] = t.notes[num_valid] = t.notes[next_chunk] = t.chunk.like(0)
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
