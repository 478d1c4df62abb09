"""A graph's edges, grouped by target and by source: built by counting sort, cached by content."""

import sys
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops import memory
from graphattn.ops.cache import PlanCache, digest
from graphattn.ops.cpu.compiler import kernel
from graphattn.ops.cpu.language import I64, Value, loop, only_if, where
from graphattn.ops.cpu.tables import Integers, local
from graphattn.ops.values import check_edges, checked_range

BY_TARGET, BY_SOURCE = 0, 1  # The sides of a plan, in their order.
LOOK_AHEAD = 16  # How many edges before their use the kernels prefetch rows.
MAX_SIZE = 2**31 - 1 - LOOK_AHEAD
_FEW = 4096  # Fewer edges and nodes are sorted in less time than a look into the cache takes.
_OWN_PAGES = 2**17  # Bytes.
_MAX_CHUNKS, _CHUNK_WORK = 256, 512
_MIN_TYPED_CHUNKS, _EDGES_PER_RELATION = 8, 64


class Plan(NamedTuple):
    """``block`` holds 32-bit integers: the number of valid edges, and then each ``Side``.

    It is no tensor: whatever outlives a step in malloc's heap keeps the space around it from use.
    """

    block: Any
    sides: int
    num_chunks: int

    @property
    def nbytes(self) -> int:
        return len(self.block)


class Side(NamedTuple):
    """A kernel's view of a plan. Node ``n`` has the links ``start[n]`` to ``start[n + 1]``.

    A link is ``width`` numbers: the node at the other end, the edge, and its relation if it has
    one. A node's links are in the caller's order, and ``LOOK_AHEAD`` links of zeros end them all.

    Chunks are runs of nodes with about equal work. They depend on the graph alone, never on the
    number of threads, so sums that are kept per chunk come out the same everywhere.
    """

    chunk_start: Integers
    links: Integers
    start: Integers
    width: int

    @classmethod
    def of(cls, t: Any, side: Value | int) -> "Side":
        width = 2 if t.num_relations is None else 3
        chunks, links = t.num_chunks + 1, width * (t.num_edges + LOOK_AHEAD)
        at = t.plan.after(side * (chunks + links + t.num_targets + 1) + 1)
        return cls(at, at.after(chunks), at.after(chunks + links), width)


_plans: PlanCache[Plan] = PlanCache()


def find_plan(
    edge_index: Tensor,
    sizes: tuple[int, int],
    sides: int,
    edge_type: Tensor | None = None,
    num_relations: int = 0,
) -> Plan:
    """A plan with at least the first ``sides`` sides. ``sizes`` counts the sources and targets."""
    graph: dict[str, Tensor] = {"edge_index": edge_index.contiguous()}
    if edge_type is not None:
        graph["edge_type"] = edge_type.to(torch.int32).contiguous()
    if edge_index.shape[1] + max(sizes) < _FEW:
        return _build(graph, sizes, sides, num_relations)
    key = *map(digest, graph.values()), edge_index.dtype, sizes, num_relations
    plan = _plans.get(key)
    if plan is None or plan.sides < sides:
        _plans.put(key, plan := _build(graph, sizes, sides, num_relations))
    return plan


def try_compiler() -> None:
    """Compile and run the smallest kernel, which nearly every call needs anyway."""
    find_plan(torch.zeros(2, 1, dtype=torch.long, device="cpu"), (1, 1), 1)


def _build(graph: dict[str, Tensor], sizes: tuple[int, int], sides: int, relations: int) -> Plan:
    edge_index, (sources, targets), nodes = graph["edge_index"], sizes, max(sizes)
    edges = edge_index.shape[1]
    if max(edges, nodes) > MAX_SIZE:
        raise InputError(
            f"The graph has {nodes:,} nodes and {edges:,} edges, but the CPU kernel "
            f"takes at most {MAX_SIZE:,} of each. Split it into batches."
        )
    t: dict[str, Any] = dict(graph, num_edges=edges, num_sources=sources, num_targets=targets)
    chunks, width = min(_MAX_CHUNKS, (edges + nodes) // _CHUNK_WORK + 1), 2
    if relations:  # Each chunk sums a gradient for every relation, so many get fewer chunks.
        chunks = min(chunks, max(edges // (_EDGES_PER_RELATION * relations), _MIN_TYPED_CHUNKS))
        t["num_relations"], width = relations, 3
    per_side = chunks + width * (edges + LOOK_AHEAD) + 2
    size = 4 * (1 + sides * per_side + targets + (sides - 1) * sources)
    block = memory.mapped(size) if size >= _OWN_PAGES else bytearray(size)

    # Each thread sorts one slice of the edges for one side, with a row of counters of its own.
    threads = torch.get_num_threads() if edges + nodes >= _FEW else 1
    slices = max(1, min(threads // sides, edges // max(nodes, 2**15)))
    t["counters"] = memory.empty(sides * slices * (nodes + 1), dtype=torch.int32)
    t.update(plan=torch.frombuffer(block, dtype=torch.int32), num_chunks=chunks, slices=slices)
    if slices == 1:
        _sort(edge_index.dtype, sides, threads, t)
    else:
        for step, count in (_count, sides * slices), (_share_out, sides), (_place, sides * slices):
            step(edge_index.dtype, count, threads, t)

    if int.from_bytes(block[:4], sys.byteorder) != edges:
        check_edges(edge_index, *sizes)
        checked_range(graph["edge_type"], 0, relations - 1, "edge_type", "which is not a relation.")
    return Plan(block, sides, chunks)


def _size_and_counters(t: Any, side: Value, row: Value) -> tuple[Value, Integers]:
    """The number of a side's nodes, and a row of counters. The last one counts invalid edges."""
    most = where(t.num_sources > t.num_targets, t.num_sources, t.num_targets)
    size = where(side.equals(BY_TARGET), t.num_targets, t.num_sources)
    return size, t.counters.after(row * (most + 1))


def _own_slice(t: Any, side: Value, size: Value) -> Iterator[tuple[Value, Value, Value]]:
    """Each edge of the chunk's slice, its own node (``size`` if it is invalid) and the other."""
    part, others = t.chunk - side * t.slices, t.num_sources + t.num_targets - size
    for edge in loop(part * t.num_edges // t.slices, (part + 1) * t.num_edges // t.slices):
        own, other = (t.edge_index[row * t.num_edges + edge] for row in (side ^ 1, side))
        own = where(own < size, where(other < others, own, size), size)
        if t.edge_type:
            own = where(t.edge_type[edge] < t.num_relations, own, size)
        yield edge, own, other


@kernel
def _count(t: Any) -> None:
    side = t.chunk // t.slices
    size, counters = _size_and_counters(t, side, t.chunk)
    for node in loop(0, size + 1):
        counters[node] = node.like(0)
    for _, own, _ in _own_slice(t, side, size):
        counters[own] += 1


@kernel
def _share_out(t: Any) -> None:
    """Turn each count into the place of its first edge, and cut the nodes into chunks."""
    side, (size, _) = Side.of(t, t.chunk), _size_and_counters(t, t.chunk, t.chunk)
    state, (placed, next_chunk) = Integers(local(I64, (2, 1)).pointer, I64), range(2)
    state[placed] = state[next_chunk] = size.like(0)
    for node in loop(0, size + 1):
        side.start[node] = first = state[placed]
        for row in loop(t.chunk * t.slices, (t.chunk + 1) * t.slices):
            counters = _size_and_counters(t, t.chunk, row)[1]
            count, counters[node] = counters[node], state[placed]
            state[placed] += count
        reached = ((first + node + 1) * t.num_chunks - 1) // (t.num_edges + size + 1) + 1
        for chunk in loop(state[next_chunk], reached):
            side.chunk_start[chunk] = node
        state[next_chunk] = reached
    side.chunk_start[t.num_chunks] = size
    for _ in only_if(t.chunk.equals(BY_TARGET)):
        t.plan[0] = side.start[size]


@kernel
def _place(t: Any) -> None:
    which = t.chunk // t.slices
    side, (size, counters) = Side.of(t, which), _size_and_counters(t, which, t.chunk)
    for edge, own, other in _own_slice(t, which, size):
        place = counters[own]
        counters[own] = place + 1
        link = side.links.after(side.width * place)
        link[0], link[1] = other, edge
        if t.edge_type:
            link[2] = t.edge_type[edge]


@kernel
def _sort(t: Any) -> None:
    for step in _count, _share_out, _place:
        step.body(t)
