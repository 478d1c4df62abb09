"""Prepares the tensors of a call and runs its kernels: the CPU side of ``contract.Kernels``."""

from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import dropout, memory, reference
from graphattn.ops.contract import Operands, Outputs, Settings, fold_heads, sum_dtype
from graphattn.ops.cpu import kernels
from graphattn.ops.cpu.plan import find_plan
from graphattn.ops.eager import EagerFunction, is_plain_cpu
from graphattn.ops.values import FEW, may_reach

_PARALLEL_WORK = 2**15  # Rows times channels below which waking a thread costs more than it saves.
_FROM_SCORES = ("q", "edge_query", "edge_attr", "edge_k", "edge_v", "att", "edge_key")
_SUMMED_PER_CHUNK = ("att", "edge_key", "relation_key", "relation_value")
_AS_ROWS = {  # Every table is [rows, heads, channels].
    "edge_attr": lambda t: t.unsqueeze(1),
    "att": lambda t: t.unsqueeze(0),
    "edge_key": lambda t: t.permute(2, 0, 1),
}
Arguments = dict[str, Any]


def planned(
    x: Operands, edge_index: Tensor, settings: Settings, sides: int
) -> tuple["Call", Tensor]:
    """A call and its graph's plan. ``sides`` is 2 if there may be a backward pass."""
    sizes = x.v.shape[0], settings.num_targets
    block, _, chunks = find_plan(edge_index, sizes, sides, x.edge_type, x.num_relations)
    call = Call(x, edge_index.shape[1], settings, chunks)
    return call, torch.frombuffer(block, dtype=torch.int32)


class Call:
    """What is decided once for a call's passes. It holds no tensor, and so may outlive them."""

    def __init__(self, x: Operands, edges: int, settings: Settings, chunks: int) -> None:
        (sources, _, channels), targets, self.chunks = x.v.shape, settings.num_targets, chunks
        self.settings, self.dtype = settings, sum_dtype(x.v.dtype)
        self.shapes = {n: t.shape for n, t in zip(x._fields, x, strict=True) if t is not None}
        self.kind = self.dtype, settings.heads, *[shape[1:] for shape in self.shapes.values()]
        self.numbers: Arguments = {"scale": settings.scale, "slope": settings.negative_slope}
        if x.edge_type is not None:
            self.numbers["num_relations"] = x.num_relations
        if settings.dropout:
            self.numbers["threshold"] = dropout.threshold(settings.dropout)
            self.numbers["gain"] = dropout.gain(settings.dropout)
        if x.bias is not None and (x.bias.numel() < 4 * FEW or may_reach(x.bias, -torch.inf)):
            self.numbers["may_mask"] = 1  # For few scores, looking costs more than allowing for it.
        self.numbers.update(num_edges=edges, num_targets=targets, num_chunks=chunks)
        work = (edges + max(sources, targets)) * settings.heads * max(channels, 8)
        self.threads = torch.get_num_threads() if work >= _PARALLEL_WORK else 1

    def arguments(self, x: Sequence[Any], plan: Tensor, seed: Tensor | None) -> Arguments:
        """The operands ``x`` as tables, and the numbers."""
        t, dtype = dict(self.numbers, plan=plan), self.dtype
        for name, operand in zip(Operands._fields, x, strict=True):
            if name == "edge_v" and "is_tied" in t:
                t[name] = t["edge_k"]
            elif operand is not None and name != "edge_type":  # The plan holds the types.
                table = _AS_ROWS[name](operand) if name in _AS_ROWS else operand
                t[name] = memory.contiguous(table, dtype)
        if seed is not None:
            t["seed"] = seed.contiguous()
        return t

    def forward(self, t: Arguments, skip: Tensor | None = None) -> Outputs:
        """The results, in ``sum_dtype``. ``out`` starts from ``skip``: all its rows, or one."""
        settings, dtype, channels = self.settings, self.dtype, self.shapes["v"][2]
        targets, heads = settings.num_targets, settings.heads
        t["out"] = memory.empty(targets, heads, channels, dtype=dtype)
        if skip is not None:
            t["skip"] = skip = memory.contiguous(skip, dtype).view(-1, heads, channels)
            t["skip_rows"] = skip.shape[0]
        if settings.sum_edges:
            t["edge_out"] = memory.empty(targets, heads, self.shapes["edge_attr"][1], dtype=dtype)
        t["weights"] = memory.empty(t["num_edges"], heads, dtype=dtype)
        for step in kernels.softmax, kernels.sum_values:
            step(self.kind, self.chunks, self.threads, t)
        return Outputs(t["out"], t.get("edge_out"), t["weights"])

    def backward(
        self, t: Arguments, weights: Tensor, grad: Sequence[Any], wanted: Collection[str]
    ) -> dict[str, Tensor]:
        """The gradients, in ``sum_dtype``. Each table leaves ``t`` after its last pass, so that
        the next gradient can have its memory."""
        dtype, launch = self.dtype, (self.kind, self.chunks, self.threads, t)
        t.pop("bias", None)
        if "is_tied" in t:
            wanted = [name for name in wanted if name != "edge_v"]
        names = "weights", "d_out", "d_edge_out", "d_weights"
        for name, tensor in zip(names, (weights, *grad), strict=False):
            if tensor is not None:
                t[name] = memory.contiguous(tensor, dtype)
        if any(name not in ("v", "relation_value") for name in wanted):
            t["d_score"] = memory.empty(*weights.shape, dtype=dtype)

        self._make_room(t, wanted, ("v", "relation_value"))
        kernels.backward_values(*launch)
        del t["v"]
        if "d_score" in t:
            self._make_room(t, wanted, _FROM_SCORES)
            kernels.backward_scores(*launch)
        if "k" in wanted or "relation_key" in wanted:
            if "att" not in t and "relation_key" not in t:
                del t["k"]
            self._make_room(t, wanted, ("k", "relation_key"))
            kernels.backward_keys(*launch)

        found = {}
        for name in wanted:
            table, shape = t["d_score" if name == "bias" else "d_" + name], self.shapes[name]
            is_ready = table.shape == shape and name not in _AS_ROWS
            found[name] = table if is_ready else _folded(name, table, shape)
        return found

    def _make_room(self, t: Arguments, wanted: Collection[str], names: Sequence[str]) -> None:
        """Grouped heads get a gradient per query head, and some tables one per chunk."""
        for name in names:
            if name in wanted:
                rows, heads, channels = t[name].shape if name in t else self.shapes[name]
                rows *= self.chunks if name in _SUMMED_PER_CHUNK else 1
                is_shared = heads == 1 and name in ("edge_attr", "edge_k", "edge_v")
                heads = 1 if is_shared else self.settings.heads
                t["d_" + name] = memory.empty(rows, heads, channels, dtype=self.dtype)


def forward(x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings) -> Outputs:
    call, plan = planned(x, edge_index, settings, 1 + settings.keep_weights)
    out, edge_out, weights = call.forward(call.arguments(x, plan, seed))
    edge_out = None if edge_out is None else edge_out.to(x.v.dtype)
    return Outputs(out.to(x.v.dtype), edge_out, weights if settings.keep_weights else None)


def backward(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    weights: Tensor,
    grad: Outputs,
    wanted: frozenset[str],
) -> dict[str, Tensor]:
    call, plan = planned(x, edge_index, settings, 2)
    found = call.backward(call.arguments(x, plan, seed), weights, grad, wanted)
    return {name: t.to(getattr(x, name).dtype) for name, t in found.items()}


class _WeightedSum(EagerFunction):
    """The passes over the values alone, for ``graphattn.ops.attention.weighted_sum``."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, v: Tensor, edge_index: Tensor, targets: int) -> Tensor:
        ctx.save_for_backward(weights, v, edge_index)
        call, t = _values_call(weights, v, edge_index, targets)
        t["out"] = memory.empty(targets, weights.size(1), v.size(2), dtype=call.dtype)
        kernels.sum_values(call.kind, call.chunks, call.threads, t)
        return t["out"]

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        weights, v, edge_index = ctx.saved_tensors
        if torch.is_grad_enabled() or not is_plain_cpu(grad):
            run = partial(reference.weighted_sum, edge_index=edge_index, num_targets=grad.size(0))
            return *torch.func.vjp(run, weights, v)[1](grad), None, None
        call, t = _values_call(weights, v, edge_index, grad.size(0))
        t["d_out"] = memory.contiguous(grad, call.dtype)
        t["d_score"] = memory.empty(*weights.shape, dtype=call.dtype)
        t["d_v"] = memory.empty(v.size(0), *grad.shape[1:], dtype=call.dtype)
        kernels.backward_values(call.kind, call.chunks, call.threads, t)
        return t["d_score"], fold_heads(t["d_v"], v.size(1)), None, None


weighted_sum = _WeightedSum.apply


def _values_call(
    weights: Tensor, v: Tensor, edge_index: Tensor, num_targets: int
) -> tuple[Call, Arguments]:
    x, settings = Operands(v), Settings(num_targets, weights.size(1), 1.0, 0.0, 0.0, False, False)
    call, plan = planned(x, edge_index, settings, 2)
    t = call.arguments(x, plan, None) | {"weights": memory.contiguous(weights, call.dtype)}
    return call, t | {"may_mask": 1} if may_reach(weights, 0) else t


def _folded(name: str, table: Tensor, shape: torch.Size) -> Tensor:
    """A gradient's table, in the shape of its operand."""
    if name == "edge_attr":
        return table.squeeze(1)
    if name == "edge_key":
        return table.unflatten(0, (-1, shape[2])).sum(0).permute(1, 2, 0).contiguous()
    if name in _SUMMED_PER_CHUNK:
        return table.view(-1, *shape).sum(0)
    return fold_heads(table, shape[1])
