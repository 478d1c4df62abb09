"""Finding a graph's plan again.

A plan is filed under its tensor's place in memory, and goes when that memory is freed. Ordinary
code rewrites a tensor without raising its version, so each call compares the graph with the plan.
Where the host may not wait for that (see ``graphattn.ops.sync``), the version decides, and the
device compares: a difference turns the results into NaN, and sets an alarm for the next call.
"""

import warnings
import weakref
from dataclasses import dataclass, field
from functools import cache

import torch
import triton
import triton.language as tl
from torch import Tensor

from graphattn.ops.cache import Attached, PlanCache
from graphattn.ops.contract import Settings
from graphattn.ops.cuda.plan import Plan
from graphattn.ops.cuda.tiles import Pointer, flat_block, flat_grid
from graphattn.ops.sync import is_capturing, may_read


@dataclass
class _Entry:
    plan: Plan
    version: int | None  # None for an inference tensor, which has no counter.
    storage: weakref.ref  # Its callback discards the entry.
    streams: set[torch.cuda.Stream] = field(default_factory=set)  # All that have used the plan.

    @property
    def nbytes(self) -> int:
        return self.plan.nbytes


_entries: PlanCache[_Entry] = PlanCache(max_plans=256, max_bytes=2**31)
# A CUDA graph reads its plans at each replay, so they live as long as its edge_index does.
_captured = Attached()


def plan_for(edge_index: Tensor, num_sources: int, settings: Settings) -> Plan:
    """The plan of this graph, cached or new."""
    _report_alarm(edge_index)
    sizes = (num_sources, settings.num_targets)
    place = (edge_index.device, edge_index.data_ptr(), edge_index.stride(), edge_index.dtype)
    key = (*place, edge_index.size(1), *sizes)
    version = None if edge_index.is_inference() else edge_index._version
    storage = edge_index.untyped_storage()

    entry = _entries.get(key)
    if entry is None or entry.storage() is not storage:
        entry = None
    elif entry.version != version or _must_compare(edge_index, settings):
        unchanged = not is_capturing(edge_index) and entry.plan.describes(edge_index)
        entry = entry if unchanged else None
    if entry is None:
        entry = _Entry(Plan(edge_index, *sizes), version, _entries.discard_with(storage, key))
        _entries.put(key, entry)
    entry.version = version
    _keep_while_in_use(entry, edge_index)
    return entry.plan


def watch(plan: Plan, edge_index: Tensor) -> None:
    """Have the device mark the plan as stale, and set the alarm, if the graph differs from it."""
    num_edges = edge_index.size(1)
    _compare[flat_grid(num_edges)](
        edge_index, *edge_index.stride(), num_edges,
        plan.sources, plan.targets, plan.stale, _alarm(edge_index.is_cuda),
    )  # fmt: skip


def _must_compare(edge_index: Tensor, settings: Settings) -> bool:
    """Whether to look at the content although the version is the same.

    No promise covers inference tensors, which have no counter, or compiled code's own buffers.
    """
    wanted = may_read(edge_index) or edge_index.is_inference() or settings.compiled
    return wanted and not is_capturing(edge_index)


def _keep_while_in_use(entry: _Entry, edge_index: Tensor) -> None:
    """Keep eviction from handing out the plan's memory while queued work still reads it."""
    if is_capturing(edge_index):
        _captured.setdefault(edge_index.untyped_storage(), set()).add(entry.plan)
    elif edge_index.is_cuda:
        entry.streams.add(stream := torch.cuda.current_stream())
        if len(entry.streams) > 1:
            for tensor in entry.plan.tensors():
                tensor.record_stream(stream)


@cache
def _alarm(pinned: bool) -> Tensor:
    """A flag in host memory that a kernel can set, and the host can read without a wait."""
    with torch.inference_mode(False):
        return torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=pinned)


def _report_alarm(edge_index: Tensor) -> None:
    if is_capturing(edge_index) or not (alarm := _alarm(edge_index.is_cuda)).item():
        return
    alarm.zero_()
    _entries.clear()
    warnings.warn(
        "An earlier attention call gave NaN, because its edge_index was changed in a way that "
        "torch does not record: under assume_static_graphs(), or between replays of a CUDA graph. "
        "Make such changes outside that block, and capture a new graph anew.",
        RuntimeWarning,
        stacklevel=2,
    )


@triton.jit(do_not_specialize=["edge_index", "row_stride", "edge_stride", "num_edges"])
def _compare(
    edge_index: Pointer, row_stride: tl.int64, edge_stride: tl.int64, num_edges: tl.int64,
    sources: Pointer, targets: Pointer, stale: Pointer, alarm: Pointer,
) -> None:  # fmt: skip
    edge, real = flat_block(num_edges)
    given = edge_index + edge * edge_stride
    differs = tl.load(given, real, 0) != tl.load(sources + edge, real, 0)
    differs |= tl.load(given + row_stride, real, 0) != tl.load(targets + edge, real, 0)
    if tl.max(differs.to(tl.int32)) > 0:  # Every writer stores the same value.
        tl.store(stale, 1)
        tl.store(alarm, 1)
