"""A graph in the form that the kernels walk: sorted by node, and cut into bounded segments."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from graphattn.errors import InputError
from graphattn.ops.sync import is_capturing
from graphattn.ops.values import check_edges

MAX_SIZE = 2**31 - 2  # Of edges and of nodes: a plan holds int32.
SEGMENT_EDGES = 128  # A node with more edges is a hub, and is split across programs.


class Side(NamedTuple):
    """The edges grouped by one of their ends. Every tensor is int32.

    A segment is a run of one node's edges. Each node has at least one, so that every row of a
    result is written. The longest come first: the segments of a program then end together, and
    the last programs to start are short. A hub's segments write partial results to consecutive
    slots, which are merged in order; any other segment has the slot -1.
    """

    edges: Tensor  # [E]: each edge's place in the caller's order
    neighbours: Tensor  # [E]: the node at its other end
    segments: Tensor  # [S, 4]: node, start in `edges`, length, slot
    hubs: Tensor  # [hubs, 3]: node, first slot, number of slots
    num_nodes: int
    num_slots: int


class Plan:
    """A checked copy of a graph. The kernels take their indices from here alone."""

    def __init__(self, edge_index: Tensor, num_sources: int, num_targets: int) -> None:
        _refuse_during_capture(edge_index)
        if (size := max(edge_index.size(1), num_sources, num_targets)) > MAX_SIZE:
            raise InputError(
                f"The graph has {size} edges or nodes, and the Triton kernels take at most "
                f"{MAX_SIZE}. Split it by target node."
            )
        least, most = torch.stack(torch.aminmax(edge_index, dim=1)).tolist()
        if min(least) < 0 or most[0] >= num_sources or most[1] >= num_targets:
            check_edges(edge_index.cpu(), num_sources, num_targets)  # Raises, naming the edge.
        self.sources, self.targets = (row.to(torch.int32, copy=True) for row in edge_index)
        self.stale = self.sources.new_zeros(1)  # Set on the device when the original differs.
        self.by_target = _group(self.targets, self.sources, num_targets)
        self.nbytes = 24 * edge_index.size(1) + 16 * (num_sources + num_targets)
        self._num_sources = num_sources

    @cached_property
    def by_source(self) -> Side:
        """Built on demand: only the backward pass needs it."""
        _refuse_during_capture(self.sources)
        return _group(self.sources, self.targets, self._num_sources)

    def tensors(self) -> list[Tensor]:
        """All the device memory that the plan holds so far."""
        sides = [side for side in vars(self).values() if isinstance(side, Side)]
        return [self.sources, self.targets, self.stale, *(t for side in sides for t in side[:4])]

    def describes(self, edge_index: Tensor) -> bool:
        """Whether ``edge_index``, of the same shape, holds this graph. It waits for the device."""
        differs = (edge_index[0] != self.sources) | (edge_index[1] != self.targets)
        return not (differs.any() | self.stale.bool())


def _refuse_during_capture(tensor: Tensor) -> None:
    if is_capturing(tensor):
        raise InputError(
            "This edge_index has no plan yet, and none can be built while a CUDA graph is "
            "captured. Run the same step once before the capture, with the same edge_index tensor."
        )


def _group(nodes: Tensor, neighbours: Tensor, num_nodes: int) -> Side:
    nodes, edges = nodes.sort(stable=True)
    every_node = torch.arange(num_nodes + 1, dtype=torch.int32, device=nodes.device)
    starts = torch.searchsorted(nodes, every_node, out_int32=True)
    degree = starts.diff()
    segments = torch.stack([every_node[:-1], starts[:-1], degree, torch.full_like(degree, -1)], 1)
    hubs, num_slots = segments.new_empty(0, 3), 0
    if int(degree.max()) > SEGMENT_EDGES:
        is_hub = degree > SEGMENT_EDGES
        pieces, hubs = _split(segments[is_hub])
        segments, num_slots = torch.cat([pieces, segments[~is_hub]]), len(pieces)
    segments = segments[segments[:, 2].argsort(descending=True, stable=True)]
    side = Side(edges.int(), neighbours[edges], segments, hubs, num_nodes, num_slots)
    if nodes.is_cuda:  # A later call may read the side from another stream.
        torch.cuda.current_stream().synchronize()
    return side


def _split(whole: Tensor) -> tuple[Tensor, Tensor]:
    """Cut one long segment per hub into pieces. Returns the pieces and the table of hubs."""
    node, start, length, _ = whole.long().unbind(1)
    count = (length + SEGMENT_EDGES - 1) // SEGMENT_EDGES
    first_slot = count.cumsum(0) - count
    hub = torch.repeat_interleave(count)
    slot = torch.arange(len(hub), device=whole.device)
    offset = (slot - first_slot[hub]) * SEGMENT_EDGES
    piece_length = (length[hub] - offset).clamp(max=SEGMENT_EDGES)
    pieces = torch.stack([node[hub], start[hub] + offset, piece_length, slot], 1)
    return pieces.int(), torch.stack([node, first_slot, count], 1).int()
