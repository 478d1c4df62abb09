"""``B`` samples on one graph, run as one call with ``B`` times the heads.

So the kernels walk each edge once for all samples. Between the layer's input and its output the
rows are ordered by node, then by sample: a node's heads are sample 0's, sample 1's, and so on.
"""

from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import torch
from torch import Tensor

from graphattn.bias.inputs import BiasList, Edges, is_absent
from graphattn.errors import InputError
from graphattn.nn.core.features import source_and_target
from graphattn.nn.core.operation import Operation
from graphattn.nn.core.projection import swapped
from graphattn.nn.core.relations import Relations
from graphattn.nn.core.scores import Terms, bias_terms
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import refuse_onnx_tracer

_VARYING = ("x", "query", "key")
_GROUP_ELEMENTS = 2**21  # Numbers in the keys of one call that still fit in the CPU's caches.


def has_samples(x: Any) -> bool:
    """Whether ``x``, or the first of a pair, is ``[B, N, F]``."""
    first = x[0] if isinstance(x, (tuple, list)) and x else x
    return isinstance(first, Tensor) and first.dim() == 3


class Samples:
    """A call's ``x``, and its inputs that have a first dimension of ``B`` too."""

    def __init__(self, x: Any, per_sample: Any, shared: Mapping[str, Any]) -> None:
        refuse_onnx_tracer("samples on one graph")
        self.x, (source, target) = x, source_and_target(x)
        self.count = source.size(0)
        if source.dim() != 3 or target.dim() != 3 or target.size(0) != self.count or not self.count:
            shapes = [list(side.shape) for side in ((x,) if source is target else x)]
            raise InputError(
                f"x has shape {' and '.join(map(str, shapes))}, but samples on one graph are "
                "[B, N, F], with one B of at least 1."
            )
        self._shared_terms: list[Terms] = []  # Once they are computed, for all groups.
        self.sizes = source.size(1), target.size(1)
        if not isinstance(per_sample, Mapping | None):
            raise InputError("per_sample must map names to inputs, as in per_sample={'wind': w}.")
        self.inputs = {name: t for name, t in (per_sample or {}).items() if not is_absent(t)}
        for name, value in self.inputs.items():
            if name in _VARYING or not is_absent(shared.get(name)):
                raise InputError(
                    f"{name} is in per_sample, and the layer has it too. Pass it once."
                )
            for side in value if isinstance(value, (tuple, list)) else (value,):
                if not isinstance(side, Tensor) or side.shape[:1] != (self.count,):
                    kind = list(side.shape) if isinstance(side, Tensor) else type(side).__name__
                    raise InputError(
                        f"per_sample[{name!r}] is {kind}, but x has {self.count} samples. Give it "
                        f"the shape [{self.count}, ...], or pass it as {name}=... for all of them."
                    )

    def groups(self, width: int) -> list["Samples"]:
        """The samples in groups that run as one call each, for keys of this ``width``."""
        if torch.compiler.is_compiling() or not source_and_target(self.x)[0].is_cpu:
            return [self]
        size = max(_GROUP_ELEMENTS // max(*self.sizes, 1) // width, 1)
        if size >= self.count:
            return [self]
        inputs = {name: _parts(t, Tensor.split, size) for name, t in self.inputs.items()}
        groups = []
        for place, x in enumerate(_parts(self.x, Tensor.split, size)):
            groups.append(Samples(x, {name: parts[place] for name, parts in inputs.items()}, {}))
            groups[-1]._shared_terms = self._shared_terms
        return groups

    def each(self, **more: Tensor) -> Iterator[dict[str, Any]]:
        """``x``, the inputs and ``more``, sample by sample."""
        split = {
            name: _parts(t, Tensor.unbind)
            for name, t in {"x": self.x, **self.inputs, **more}.items()
        }
        return ({name: parts[b] for name, parts in split.items()} for b in range(self.count))

    def rows(self) -> Any:
        """``x`` as ``[N * B, F]``."""
        if isinstance(self.x, Tensor):
            return swapped(self.x).flatten(0, 1)
        return tuple(swapped(side).flatten(0, 1) for side in self.x)

    def by_node(self, rows: Tensor) -> Tensor:
        """``[N * B, ...]`` as ``[N, B, ...]``."""
        return rows.unflatten(0, (rows.size(0) // self.count, self.count))

    def terms(
        self,
        biases: BiasList,
        edges: Edges,
        given: Mapping[str, Any],
        offered: Mapping[str, Any],
        strict: bool,
    ) -> Terms:
        """The biases' sum for ``B * H`` heads. One that reads nothing of a sample runs once."""
        query, key = (self.by_node(offered[name]).transpose(0, 1) for name in ("query", "key"))
        heads, dtype = query.size(2), sum_dtype(query.dtype)
        own = biases.readers_of({*_VARYING, *self.inputs})
        shared = [place for place in range(len(biases)) if place not in own]
        samples = list(self.each(query=query, key=key)) if own or self.inputs else []
        if not self._shared_terms:
            checked = {**given, **{name: samples[0][name] for name in self.inputs}}
            terms = bias_terms(biases, edges, heads, checked, offered, strict, shared)
            self._shared_terms.append(terms)
        (terms,) = self._shared_terms
        total = terms._replace(keep=None).total(dtype)
        if own:
            per_sample = {*self.inputs, "shared_terms"}  # No sample may reuse another's term.
            given = {name: value for name, value in given.items() if name not in per_sample}
            sums = []
            for sample in samples:
                values = biases.terms(
                    edges, heads, given, {**offered, **sample}, False, terms.keep, own
                )
                sums.append(reduce(torch.add, (t.to(dtype) for t in values)))
            by_sample = torch.stack(sums, 1)
            by_sample = by_sample if total is None else by_sample + total.unsqueeze(1)
            total = by_sample.expand(-1, -1, heads).flatten(1)
        elif total is not None and total.size(1) > 1:
            total = total.unsqueeze(1).expand(-1, self.count, -1).flatten(1)
        return (
            Terms([], [], terms.keep) if total is None else Terms(["biases"], [total], terms.keep)
        )

    def as_heads(self, op: Operation) -> Operation:
        """``op``, whose rows are (node, sample) pairs, with a row for each node."""
        query, key, value = (self.by_node(t).flatten(1, 2) for t in op[:3])
        relations = op.relations
        if relations is not None:
            tables = (torch.cat([table] * self.count, 1) for table in relations[1:])
            relations = Relations(relations.edge_type, *tables)
        return op._replace(
            query=query,
            key=key,
            value=value,
            lin_edge=lambda features: op.lin_edge(features).repeat(1, self.count, 1),
            relations=relations,
            samples=self.count,
        )


def _parts(value: Any, divide: Callable[..., Any], *args: int) -> Any:
    """A tensor's parts, or a pair's as pairs."""
    if isinstance(value, Tensor):
        return divide(value, *args)
    return list(zip(*(divide(side, *args) for side in value), strict=True))
