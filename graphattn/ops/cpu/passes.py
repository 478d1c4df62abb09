"""Prepares the tensors of a call and runs its kernels: the CPU side of ``contract.Kernels``."""

import torch
from torch import Tensor

from graphattn.ops import dropout, memory
from graphattn.ops.contract import Operands, Outputs, Settings, fold_heads, sum_dtype
from graphattn.ops.cpu import kernels
from graphattn.ops.cpu.compiler import Argument, Pack, kernel
from graphattn.ops.cpu.plan import SOURCE, TARGET, Plan, plans

_PARALLEL_WORK = 2**16  # Edges times channels below which waking a thread costs more than it saves.
_FEW = 1024  # Looking for masked edges among fewer scores costs more than allowing for them.
_FROM_SCORES = ("q", "edge_query", "edge_attr", "att", "edge_key")  # What backward_scores gives.
_SUMMED_PER_CHUNK = ("att", "edge_key", "relation_key", "relation_value")
_TABLES = Operands._fields[:-1]  # The plan holds edge_type.
_GRADIENTS = tuple(f"d_{name}" for name in _TABLES)


def forward(x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings) -> Outputs:
    (by_target,) = _plans(x, edge_index, settings, TARGET)
    call = _Call(x, edge_index, seed, settings, _reaches(x.bias, -torch.inf))
    out, edge_out, weights = call.empty(settings.num_targets, x.v.size(2)), None, None
    if x.edge_attr is not None and settings.sum_edges:
        edge_out = call.empty(settings.num_targets, x.edge_attr.size(1))
    if settings.keep_weights:
        weights = call.empty(edge_index.size(1))
    results = {"out": out, "edge_out": edge_out, "weights": weights}
    call.run(kernels.forward, by_target, Pack(**call.scratch(by_target), **results))
    if call.dtype is x.v.dtype:
        return Outputs(out, edge_out, weights)
    return Outputs(out.to(x.v.dtype), None if edge_out is None else edge_out.to(x.v.dtype), weights)


def backward(
    x: Operands,
    edge_index: Tensor,
    seed: Tensor | None,
    settings: Settings,
    weights: Tensor,
    grad: Outputs,
    wanted: frozenset[str],
) -> dict[str, Tensor]:
    by_source, by_target = _plans(x, edge_index, settings, SOURCE, TARGET)
    call = _Call(x._replace(bias=None), edge_index, seed, settings, _reaches(weights, 0))
    found = {
        name: call.gradient(name, by_target if name in _FROM_SCORES else by_source)
        for name in wanted - {"bias"}
    }
    d_score = call.empty(edge_index.size(1))
    weights = memory.contiguous(weights, call.dtype)
    only_values = wanted <= {"v", "relation_value"}

    tables = dict(zip(_GRADIENTS, map(found.get, _TABLES), strict=True))
    given = Pack(
        **tables,
        **call.scratch(by_target),
        weights=weights,
        d_out=call.readable(grad.out),
        d_edge_out=call.readable(grad.edge_out),
        d_weights=call.readable(grad.weights),
        d_score=None if only_values else d_score,
    )
    call.run(kernels.backward_values, by_source, given)
    if not only_values:
        call.run(kernels.backward_scores, by_target, given)
    if "k" in wanted or "relation_key" in wanted:
        call.run(kernels.backward_keys, by_source, given)
    found["bias"] = d_score
    return {name: _shaped_like(name, found[name], getattr(x, name)) for name in wanted}


def weighted_sum(weights: Tensor, v: Tensor, edge_index: Tensor, num_targets: int) -> Tensor:
    """See ``graphattn.ops.weighted_sum``."""
    (by_target,) = plans(edge_index, (v.size(0), num_targets), TARGET)
    call = _values_call(weights, v, edge_index, num_targets)
    out = call.empty(num_targets, v.size(2))
    call.run(
        kernels.sum_values, by_target, Pack(weights=call.readable(weights), out=out, scratch=None)
    )
    return out


def weighted_sum_backward(
    weights: Tensor, v: Tensor, edge_index: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of ``weights`` and of ``v``."""
    (by_source,) = plans(edge_index, (v.size(0), grad.size(0)), SOURCE)
    call = _values_call(weights, v, edge_index, grad.size(0))
    d_weights, d_v = call.empty(weights.size(0)), call.gradient("v", by_source)
    given = {"weights": call.readable(weights), "d_out": call.readable(grad), "scratch": None}
    found = {"d_v": d_v, "d_score": d_weights, "d_relation_value": None}
    call.run(kernels.backward_values, by_source, Pack(**given, **found))
    return d_weights, _shaped_like("v", d_v, v)


def _plans(x: Operands, edge_index: Tensor, settings: Settings, *sides: int) -> list[Plan]:
    sizes = x.v.size(0), settings.num_targets
    if x.edge_type is None:
        return plans(edge_index, sizes, *sides)
    return plans(edge_index, sizes, *sides, edge_type=x.edge_type, num_relations=x.num_relations)


def _values_call(weights: Tensor, v: Tensor, edge_index: Tensor, num_targets: int) -> "_Call":
    settings = Settings(num_targets, weights.size(1), 1.0, 0.0, 0.0, False, False)
    return _Call(Operands(v), edge_index, None, settings, _reaches(weights, 0))


def _reaches(values: Tensor | None, floor: float) -> bool:
    """Whether any of the values may be at ``floor``. A NaN among them hides the least."""
    return values is not None and (values.numel() < _FEW or not values.min().item() > floor)


class _Call:
    """The arguments that all kernels of a call share, with each operand as a table of rows."""

    def __init__(
        self,
        x: Operands,
        edge_index: Tensor,
        seed: Tensor | None,
        settings: Settings,
        may_mask: bool,
    ) -> None:
        self.heads, self.dtype = settings.heads, sum_dtype(x.v.dtype)
        self.tables: dict[str, Tensor | None] = dict.fromkeys(_TABLES)
        for name, operand in zip(_TABLES, x, strict=False):
            if operand is not None:
                self.tables[name] = memory.contiguous(_as_rows(name, operand), self.dtype)
        self.shared = Pack(
            **self.tables,
            may_mask=1 if may_mask else None,  # Only None is known while a kernel is written.
            num_relations=None if x.edge_type is None else x.num_relations,
            scale=settings.scale,
            negative_slope=settings.negative_slope,
            seed=None if seed is None else seed.contiguous(),
            threshold=dropout.threshold(settings.dropout),
            gain=dropout.gain(settings.dropout),
        )
        work = edge_index.size(1) * settings.heads * max(x.v.size(2), 8)
        self.threads = torch.get_num_threads() if work >= _PARALLEL_WORK else 1

    def run(self, body: kernel, plan: Plan, more: Pack) -> None:
        body(plan.num_chunks, self.threads, plan.pack, self.shared, more, keep=plan)

    def readable(self, tensor: Tensor | None) -> Tensor | None:
        return None if tensor is None else memory.contiguous(tensor, self.dtype)

    def empty(self, rows: int, *channels: int) -> Tensor:
        return memory.empty(rows, self.heads, *channels, dtype=self.dtype)

    def scratch(self, plan: Plan) -> dict[str, Argument]:
        """Room for one node's edges per thread, padded so that no two share a cache line."""
        rows = plan.max_degree + 32
        return {"scratch": self.empty(self.threads * rows), "scratch_rows": rows}

    def gradient(self, name: str, plan: Plan) -> Tensor:
        """Room for an operand's gradient. Grouped heads get one per query head, summed later."""
        table = self.tables[name]
        assert table is not None
        if name == "edge_attr":
            return memory.empty(*table.shape, dtype=self.dtype)
        if name in _SUMMED_PER_CHUNK:
            return self.empty(plan.num_chunks * table.size(0), table.size(2)).zero_()
        rows, _, channels = table.shape
        return memory.empty(rows, self.heads, channels, dtype=self.dtype)


def _as_rows(name: str, operand: Tensor) -> Tensor:
    """An operand as ``[rows, heads, channels]``."""
    if name == "edge_attr":
        return operand.unsqueeze(1)
    if name == "att":
        return operand.unsqueeze(0)
    return operand.permute(2, 0, 1) if name == "edge_key" else operand


def _shaped_like(name: str, grad: Tensor, operand: Tensor) -> Tensor:
    """The way back, for a gradient."""
    if name == "edge_attr":
        grad = grad.squeeze(1)
    elif name == "att":
        grad = grad.sum(0)
    elif name == "edge_key":
        grad = grad.unflatten(0, (-1, operand.size(2))).sum(0).permute(1, 2, 0).contiguous()
    elif name in _SUMMED_PER_CHUNK:
        grad = grad.view(-1, *operand.shape).sum(0)
    else:
        grad = fold_heads(grad, operand.size(1))
    return grad if grad.dtype is operand.dtype else grad.to(operand.dtype)
