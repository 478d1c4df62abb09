"""Residual branches and the norm after them, laid out as ``steps``."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu import steps
from graphattn.ops.cpu.linear import addresses, run, scratch_rows
from graphattn.ops.cpu.steps import ADD, GELU, LINEAR, NORM, RELU, TIMES, Step

_KINDS = dict(linear=LINEAR, norm=NORM, gelu=GELU, relu=RELU, add=ADD, times=TIMES)
_F32 = torch.float32


class Chain:
    """Steps with these ``names`` and ``weights``, from an ``x`` of this ``shape``.

    Each branch starts with a linear map or a norm, and ends with ``"add"``. One norm comes last.
    An activation follows a step with parameters, whose result it overwrites with its slope. The
    weight of ``"times"`` is a factor for each number.
    """

    def __init__(self, names: Sequence[str], weights: Sequence[Any], shape: torch.Size) -> None:
        self.rows, width, self.sizes = math.prod(shape[:-1]), shape[-1], []
        for name, weight in zip(names, weights, strict=True):
            width, channels = weight.shape if name == "linear" else (width, 1)
            self.sizes.append((_KINDS[name], width, channels))
        # The inner values are the inputs of the later steps. They are matrices in one block, each
        # after so many columns of others, but for the last sum. ADD and TIMES work in place.
        self.starts, self.columns = list[int | None]([None]), 0
        for place in range(len(names) - 2, 0, -1):
            is_own = self.sizes[place][0] < ADD
            self.starts.insert(0, self.columns if is_own else self.starts[0])
            self.columns += is_own * self.sizes[place - 1][1]

    def forward(self, h: Tensor, x: Tensor, tensors: Sequence[Any], keeps: bool) -> list[Tensor]:
        """The last sum, its norm, and the inner values, which are whole if it ``keeps`` them.

        Each step has two contiguous ``tensors``: its weight and its bias.
        """
        h, x, given = memory.contiguous(h, _F32), memory.contiguous(x, _F32), addresses(*tensors)
        shapes = h.shape, h.shape, (self.rows if keeps else scratch_rows(self.rows), self.columns)
        total, normed, inner = results = [memory.empty(*shape, dtype=_F32) for shape in shapes]
        values, skip, todo = [*self._inputs(x, inner, total), normed.data_ptr()], h.data_ptr(), []
        for place, sizes in enumerate(self.sizes):
            weight, bias = given[2 * place : 2 * place + 2]
            if sizes[0] == ADD:
                weight, skip = skip, values[place]
            todo.append(Step(*sizes, values[place], values[place + 1], weight, bias))
        owners = h, x, tensors, results
        run(steps.forward, self.rows, todo, owners, scratch=None if keeps else inner)
        return results

    def backward(self, *tensors: Any) -> list[Any]:
        """The gradients of ``h`` and ``x``, and for each step those of its weight and its bias.

        It takes ``x``, the inner values, the last sum, the gradients of that sum (or ``None``) and
        of its norm, and the weights.
        """
        owners: list[Any] = [None if t is None else memory.contiguous(t, _F32) for t in tensors]
        (x, inner, total, _, _, *weights), rows = owners, scratch_rows(self.rows)
        values, (skipped, grad) = self._inputs(x, inner, total), addresses(*owners[3:5])
        d_h, d_x = (memory.empty(*t.shape, dtype=_F32) for t in (total, x))
        second_branch = [kind for kind, _, _ in self.sizes].index(ADD) + 1
        returned = {0: d_x.data_ptr(), second_branch: d_h.data_ptr()}
        scratch = memory.empty(rows, sum([width for _, width, _ in self.sizes]), dtype=_F32)
        free, todo, found = scratch.data_ptr(), [], list[Any]()
        for place in reversed(range(len(values))):
            (kind, width, channels), weight = self.sizes[place], weights[place]
            result, own = returned.get(place, grad), list[Any]([None, None])
            # A step without parameters works in place, unless the skip connection needs grad too.
            if result == grad and (kind <= NORM or grad == skipped):
                result, free = free, free + 4 * rows * self.sizes[place - 1][1]
            if kind <= NORM:
                own = [torch.empty_like(weight), weight.new_empty(width)]
                weight, d_weight, d_bias = addresses(weight, *own)
                known = values[place], grad, weight, d_bias, result, d_weight
                todo.append(Step(kind, width, channels, *known))
            elif kind == ADD:
                todo += [Step(ADD, width, 1, grad, grad, skipped)] if skipped else []
                skipped = grad
            else:
                factors = weight.data_ptr() if kind == TIMES else values[place]
                todo.append(Step(TIMES, width, 1, grad, result, factors))
            found[:0], grad = own, result
        run(steps.backward, self.rows, todo, (owners, d_h, d_x, found), scratch=scratch)
        return [d_h, d_x, *found]

    def _inputs(self, x: Tensor, inner: Tensor, total: Tensor) -> list[int]:
        """The address of each step's input."""
        (first, start, last), size = addresses(x, inner, total), 4 * inner.shape[0]
        return [first, *[last if at is None else start + size * at for at in self.starts]]
