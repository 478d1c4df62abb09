"""Residual branches and the norm after them, laid out as ``steps``."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.ops import memory
from graphattn.ops.cpu import steps
from graphattn.ops.cpu.linear import addresses, run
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
        # Where the input of each step but the first lies in one block of floats, or None for the
        # last sum. ADD and TIMES work in place.
        self.starts, self.floats = list[int | None]([None]), 0
        for place in range(len(names) - 2, 0, -1):
            is_own = self.sizes[place][0] < ADD
            self.starts.insert(0, self.floats if is_own else self.starts[0])
            self.floats += is_own * self.rows * self.sizes[place - 1][1]

    def forward(self, h: Tensor, x: Tensor, tensors: Sequence[Any]) -> list[Tensor]:
        """The last sum, its norm and the inner values. Each step has two contiguous ``tensors``."""
        h, x, given = memory.contiguous(h, _F32), memory.contiguous(x, _F32), addresses(*tensors)
        results = [memory.empty(*size, dtype=_F32) for size in (h.shape, h.shape, [self.floats])]
        total, normed, inner = addresses(*results)
        values, todo, skip = [*self._inputs(x, inner, total), normed], [], h.data_ptr()
        for place, sizes in enumerate(self.sizes):
            weight, bias = given[2 * place : 2 * place + 2]
            if sizes[0] == ADD:
                weight, skip = skip, values[place]
            todo.append(Step(*sizes, values[place], values[place + 1], weight, bias))
        run(steps.forward, self.rows, todo, (h, x, tensors, results))
        return results

    def backward(self, *tensors: Any) -> list[Any]:
        """The gradients of ``h`` and ``x``, and for each step those of its weight and its bias.

        It takes ``x``, the inner values, the last sum, the gradients of that sum (or ``None``) and
        of its norm, and the weights.
        """
        owners = [None if t is None else memory.contiguous(t, _F32) for t in tensors]
        _, inner, total, skipped, grad, *weights = addresses(*owners)
        values, todo, found = self._inputs(owners[0], inner, total), [], list[Any]()
        d_h, d_x = (memory.empty(*tensors[n].shape, dtype=_F32) for n in (2, 0))
        kinds = [kind for kind, _, _ in self.sizes]
        named = {0: d_x.data_ptr(), kinds.index(ADD) + 1: d_h.data_ptr()}
        scratch = memory.scratch(4 * self.rows * sum([width for _, width, _ in self.sizes]))
        free = scratch.data_ptr()
        for place in reversed(range(len(kinds))):
            (kind, width, channels), weight = self.sizes[place], weights[place]
            result, own = grad, [None, None]
            if kind <= NORM or (kind != ADD and grad == skipped):
                result = named.get(place, free)
                free += 4 * self.rows * (channels if kind == LINEAR else width) * (result == free)
            if kind <= NORM:
                own = [torch.empty_like(owners[5 + place]), d_h.new_empty(width)]  # type: ignore[arg-type,list-item]
                d_weight, d_bias = addresses(*own)
                known = values[place], grad, weight, d_bias, result, 0, d_weight
                todo.append(Step(kind, width, channels, *known))
            elif kind != ADD:
                todo.append(Step(TIMES, width, 1, grad, result, weight or values[place]))
            else:
                todo += [Step(ADD, width, 1, grad, grad, skipped)] if skipped else []
                skipped = grad
            found[:0], grad = own, result
        run(steps.backward, self.rows, todo, (owners, scratch, d_h, d_x, found))
        return [d_h, d_x, *found]

    def _inputs(self, x: Any, inner: int, total: int) -> list[int]:
        return [x.data_ptr(), *[total if at is None else inner + 4 * at for at in self.starts]]
