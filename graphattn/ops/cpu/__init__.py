"""The fused CPU backend: prepares the tensors and runs the passes of ``kernels``.

``language`` and ``tables`` are what those are written in, ``compiler`` turns them into machine
code, and ``threads`` runs that over the chunks of a ``plan``.
"""

from typing import Any

import torch
from torch import Tensor

from graphattn.ops import dropout, memory
from graphattn.ops.contract import Operands, Outputs, Settings, fold_heads, sum_dtype
from graphattn.ops.cpu import kernels
from graphattn.ops.cpu.compiler import Argument, kernel
from graphattn.ops.cpu.plan import SOURCE, TARGET, Plan, plans

_PARALLEL_WORK = 2**16  # Edges times channels below which waking a thread costs more than it saves.


def forward(x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings) -> Outputs:
    """See :class:`graphattn.ops.contract.Kernels`."""
    (by_target,) = plans(edge_index, (x.v.size(0), settings.num_targets), TARGET)
    dtype, rows = sum_dtype(x.v.dtype), (settings.num_targets, settings.heads)
    out, edge_out, weights = memory.empty(*rows, x.v.size(2), dtype=dtype), None, None
    if x.edge_attr is not None and settings.sum_edges:
        edge_out = memory.empty(*rows, x.edge_attr.size(1), dtype=dtype)
    if settings.keep_weights:
        weights = memory.empty(edge_index.size(1), settings.heads, dtype=dtype)

    run = _Runner(x, edge_index, seed, settings)
    run(kernels.forward, by_target, scratch=True, out=out, edge_out=edge_out, weights=weights)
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
    """See :class:`graphattn.ops.contract.Kernels`."""
    sizes, heads, dtype = (x.v.size(0), settings.num_targets), settings.heads, weights.dtype
    by_source, by_target = plans(edge_index, sizes, SOURCE, TARGET)
    d_out, d_edge_out, d_weights = (_readable(t, dtype) for t in grad)
    weights = memory.contiguous(weights, dtype)
    run = _Runner(x._replace(bias=None), edge_index, seed, settings)
    found: dict[str, Tensor] = {}

    def gradient(name: str) -> Tensor | None:
        """Room for a gradient, with a head for each query head."""
        if name in wanted:
            table = run.tables[name]
            rows, columns = table.size(0), (1 if name == "edge_attr" else heads, table.size(2))
            if name in ("att", "edge_key"):
                found[name] = torch.zeros(
                    by_target.num_chunks * rows, *columns, dtype=dtype, device="cpu"
                )
            else:
                found[name] = memory.empty(rows, *columns, dtype=dtype)
        return found.get(name)

    d_score = memory.empty(*weights.shape, dtype=dtype) if wanted != {"v"} else None
    run(
        kernels.backward_values,
        by_source,
        weights=weights,
        d_out=d_out,
        d_kept=d_score,
        d_v=gradient("v"),
    )
    del d_out
    if d_score is not None:
        found["bias"] = d_score
        run(
            kernels.backward_scores,
            by_target,
            scratch=True,
            weights=weights,
            d_edge_out=d_edge_out,
            d_weights=d_weights,
            d_score=d_score,
            **{
                f"d_{name}": gradient(name)
                for name in ("q", "edge_query", "edge_attr", "att", "edge_key")
            },
        )
    if "k" in wanted:
        run(kernels.backward_keys, by_source, d_score=d_score, d_k=gradient("k"))
    return {name: _shaped_like(name, found[name], getattr(x, name)) for name in wanted}


class _Runner:
    """Runs kernels with the arguments that all of them share."""

    def __init__(
        self, x: Operands, edge_index: Tensor, seed: Tensor | None, settings: Settings
    ) -> None:
        self.heads, self.dtype = settings.heads, sum_dtype(x.v.dtype)
        as_rows = x._replace(
            edge_attr=None if x.edge_attr is None else x.edge_attr.unsqueeze(1),
            att=None if x.att is None else x.att.unsqueeze(0),
            edge_key=None if x.edge_key is None else x.edge_key.permute(2, 0, 1),
        )
        self.tables = {name: _readable(t, self.dtype) for name, t in as_rows._asdict().items()}
        self.options: dict[str, Argument] = {
            "scale": settings.scale,
            "negative_slope": settings.negative_slope,
            "seed": _readable(seed, torch.int64),
            "threshold": dropout.threshold(settings.dropout),
            "gain": dropout.gain(settings.dropout),
        }
        work = edge_index.size(1) * settings.heads * x.v.size(2)
        self.threads = torch.get_num_threads() if work >= _PARALLEL_WORK else 1

    def __call__(
        self, run: kernel, plan: Plan, scratch: bool = False, **tensors: Tensor | None
    ) -> None:
        # Room for one node's edges per thread, padded so that no two threads share a cache line.
        rows = plan.max_degree + 32
        space = (
            torch.empty(self.threads * rows, self.heads, dtype=self.dtype, device="cpu")
            if scratch
            else None
        )
        run(
            plan.num_chunks,
            self.threads,
            start=plan.start,
            links=plan.links,
            chunk_start=plan.chunk_start,
            scratch=space,
            scratch_rows=rows,
            **self.tables,
            **self.options,
            **tensors,
        )


def _readable(tensor: Tensor | None, dtype: torch.dtype) -> Any:
    return None if tensor is None else memory.contiguous(tensor, dtype)


def _shaped_like(name: str, grad: Tensor, operand: Tensor) -> Tensor:
    """A gradient from the kernels' layout to its operand's."""
    if name == "att":
        grad = grad.sum(0)
    elif name == "edge_key":
        grad = grad.unflatten(0, (-1, operand.size(2))).sum(0).permute(1, 2, 0).contiguous()
    elif name == "edge_attr":
        grad = grad.squeeze(1)
    else:
        grad = fold_heads(grad, operand.size(1))
    return grad.to(operand.dtype)
