"""The least fixpoint of a circuit, and its gradient.

The backward pass differentiates the fixpoint itself, not the rounds that led to it. So it needs
the nodes' final values and little else, however many rounds there were. Both passes are custom
ops, which ``torch.compile`` and ``torch.export`` take whole, however deep the circuit is.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from graphattn.errors import InputError
from graphattn.logic.layer.circuit import Circuit, Kind
from graphattn.logic.layer.semirings import SEMIRINGS, SUM_PRODUCT, best_by, per_row, sum_by, widest
from graphattn.ops.eager import exports_to_onnx, is_eager

MAX_SHIFT = 100  # A power of 2 that float32 holds, with room for the factors of a gradient.


def fixpoint(leaves: Tensor, circuit: Circuit, semiring: str) -> tuple[Tensor, Tensor | None]:
    """The ``[roots, batch]`` values, from ``[leaves, batch]`` truths.

    With scaled stages there are exponents too: a truth is then ``value * 2 ** exponent``.
    """
    if forward_ad.unpack_dual(leaves).tangent is not None:  # A custom op would return zeros.
        raise InputError("Rule layers have no forward-mode derivative. Use backward().")
    program = circuit.heads, circuit.bodies, circuit.stages, semiring
    if exports_to_onnx():
        values = leaves
        for step in _steps(circuit.num_leaves, *program):
            values = torch.cat([values, step.truths(values)])
        return values.index_select(0, circuit.roots), None
    # A traced program may be differentiated later, whatever it was traced with.
    values, exponents, _ = _forward(leaves, *program, leaves.requires_grad or not is_eager(leaves))
    scales = exponents.detach().index_select(0, circuit.roots) if exponents.size(0) else None
    return values.index_select(0, circuit.roots), scales


def _zeros(
    leaves: Tensor, heads: Tensor, bodies: Tensor, stages: list[int], semiring: str, track: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Room for each node's value, exponent and winner. What no stage needs has no rows.

    A winner is the rule that last raised a node. Round a cycle other rules tie with it, but only
    the winners are sure to lead back to the leaves.
    """
    kinds, size, batch = stages[::4], leaves.size(0) + sum(stages[1::4]), leaves.size(1)
    return (
        leaves.new_zeros(size, batch),
        leaves.new_zeros(size * (Kind.SCALED_SUM in kinds), batch),
        leaves.new_zeros(size * (track and Kind.CYCLIC in kinds), batch, dtype=torch.int32),
    )


@torch.library.custom_op("graphattn::fixpoint", mutates_args=())
def _forward(
    leaves: Tensor, heads: Tensor, bodies: Tensor, stages: list[int], semiring: str, track: bool
) -> tuple[Tensor, Tensor, Tensor]:
    state = _zeros(leaves, heads, bodies, stages, semiring, track)
    state[0][: len(leaves)] = leaves
    columns = [each.squeeze(1) for each in state]  # A vector is faster than a batch of one.
    with torch.autocast(leaves.device.type, enabled=False):
        for step in _steps(len(leaves), heads, bodies, stages, semiring):
            step.forward(*columns)
    return state


@torch.library.custom_op("graphattn::fixpoint_backward", mutates_args=())
def _backward(
    grad: Tensor, saved: list[Tensor], stages: list[int], semiring: str, num_leaves: int
) -> Tensor:
    # A weight's gradient is a sum over all its ground rules: too long a sum for float32.
    grads = grad.to(widest(grad), copy=True, memory_format=torch.contiguous_format)
    heads, bodies, *state = saved
    columns = [each.squeeze(1) for each in (grads, *state)]
    for step in reversed([*_steps(num_leaves, heads, bodies, stages, semiring)]):
        step.backward(*columns)
    return grads[:num_leaves].to(grad.dtype)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    leaves, heads, bodies, stages, semiring, _ = inputs
    ctx.options = stages, semiring, leaves.size(0)
    ctx.save_for_backward(heads, bodies, *output)


def _differentiate(ctx: Any, grad: Tensor, *_: Any) -> tuple[Tensor | None, ...]:
    return _backward(grad, list(ctx.saved_tensors), *ctx.options), *[None] * 5


_forward.register_fake(_zeros)
_forward.register_autograd(_differentiate, setup_context=_save)
_backward.register_fake(lambda grad, *others: grad.new_empty(others[-1], grad.size(1)))


def _steps(
    node: int, heads: Tensor, bodies: Tensor, stages: list[int], semiring: str
) -> Iterator["_Step"]:
    """The stages in order. ``node`` is the first that is no leaf."""
    rule = 0
    for place in range(0, len(stages), 4):
        kind, num_nodes, num_rules, width = stages[place : place + 4]
        nodes, rules = slice(node, node + num_nodes), slice(rule, rule + num_rules)
        yield _Step(kind, nodes, heads[rules], bodies[:width, rules], semiring)
        node, rule = nodes.stop, rules.stop


class _Step:
    """One stage: nodes that need only earlier stages and, if it is cyclic, one another."""

    def __init__(self, kind: int, nodes: slice, heads: Tensor, bodies: Tensor, semiring: str):
        self._kind, self._nodes, self._heads = kind, nodes, heads
        self._bodies, self._shape = bodies.flatten(), bodies.shape
        self._semiring = SUM_PRODUCT if kind >= Kind.SUM else SEMIRINGS[semiring]

    def _parts(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._bodies).view(*self._shape, *values.shape[1:])

    def forward(self, values: Tensor, exponents: Tensor, winners: Tensor) -> None:
        own = values[self._nodes]
        if self._kind == Kind.CYCLIC:
            self._iterate(values, own, winners[self._nodes])
        elif self._kind == Kind.SCALED_SUM:
            truths = self._semiring.conjoin(parts := self._parts(values))
            self._set_exponents(parts, truths, exponents)
            own.copy_(sum_by(self._heads, truths * self._scales(exponents), len(own)))
        else:
            own.copy_(self.truths(values))

    def truths(self, values: Tensor) -> Tensor:
        """The values of a stage that takes one pass and has no exponents."""
        if self._kind in (Kind.CYCLIC, Kind.SCALED_SUM):
            raise InputError("ONNX cannot hold a cycle of rules, nor evidence. Use torch.export.")
        parts, size = self._parts(values), self._nodes.stop - self._nodes.start
        if self._kind == Kind.NEGATION:
            return 1 - parts[0]
        return self._semiring.disjoin(self._heads, self._semiring.conjoin(parts), size)

    def _set_exponents(self, parts: Tensor, truths: Tensor, exponents: Tensor) -> None:
        """Give each head the exponent of its greatest term, so that no long product underflows.

        A head of 0 still has a slope by its factors of 0, and takes the exponent of that.
        """
        heads, below, own = self._heads, self._parts(exponents).sum(dim=0), exponents[self._nodes]
        is_zero = best_by(heads, truths.abs(), len(own)) == 0  # Rounding can make a truth negative.
        slopes = (self._semiring.conjoin_slopes(parts, truths) * (parts == 0)).sum(dim=0)
        logs = torch.where(is_zero[heads], slopes.abs().log2(), truths.abs().log2().floor())
        is_left_out = (truths == 0) & ~is_zero[heads]
        sizes = (below + logs.clamp(min=-MAX_SHIFT)).masked_fill(is_left_out, -torch.inf)
        own.scatter_reduce_(0, per_row(heads, truths), sizes, "amax", include_self=False)
        own += is_zero * sum_by(heads, (sizes - own[heads]).exp2(), len(own)).log2()

    def _scales(self, exponents: Tensor) -> Tensor:
        """What each rule's truth is multiplied by, to have the exponent of its head."""
        shifts = self._parts(exponents).sum(dim=0) - exponents[self._nodes][self._heads]
        return shifts.clamp(max=MAX_SHIFT).exp2()

    def _iterate(self, values: Tensor, own: Tensor, winners: Tensor) -> None:
        """Raise ``own`` from zero until it rests. A best proof is no longer than the stage."""
        semiring = self._semiring
        while True:
            truths = semiring.conjoin(self._parts(values))
            new = semiring.disjoin(self._heads, truths, len(own))
            raised = new > own
            if len(winners):
                torch.where(raised, self._best_rules(truths, new), winners, out=winners)
            own.clamp_(min=new)
            if not raised.any():
                return

    def _rule_numbers(self, like: Tensor) -> Tensor:
        return per_row(torch.arange(len(self._heads), dtype=torch.int32, device=like.device), like)

    def _best_rules(self, truths: Tensor, best: Tensor) -> Tensor:
        is_best = truths == best.index_select(0, self._heads)
        return best_by(self._heads, self._rule_numbers(truths) * is_best, len(best))

    def backward(self, grads: Tensor, values: Tensor, exponents: Tensor, winners: Tensor) -> None:
        semiring, incoming, own = self._semiring, grads[self._nodes], values[self._nodes]
        if self._kind == Kind.NEGATION:
            grads.index_add_(0, self._bodies, -incoming)
            return
        truths = semiring.conjoin(parts := self._parts(values))
        shares = semiring.disjoin_slopes(self._heads, truths, own)
        if self._kind == Kind.CYCLIC:
            won = winners[self._nodes].index_select(0, self._heads) == self._rule_numbers(truths)
            shares = torch.where(own.index_select(0, self._heads) > 0, won.to(own.dtype), shares)
        elif self._kind == Kind.SCALED_SUM:
            shares = self._scales(exponents)
        # [K, G]: the slope of each rule's head with respect to each of its parts.
        slopes = semiring.conjoin_slopes(parts, truths) * shares
        if self._kind == Kind.CYCLIC:
            incoming = self._circulate(incoming, slopes, own)
        passed = slopes * incoming.index_select(0, self._heads)
        grads.index_add_(0, self._bodies, passed.flatten(0, 1))

    def _circulate(self, incoming: Tensor, slopes: Tensor, own: Tensor) -> Tensor:
        """Solve ``total = incoming + J^T total``, where ``J`` holds the slopes inside the stage.

        A node at exactly 0 passes nothing on round its cycle: there the true slope can be infinite.
        """
        inside = (self._bodies >= self._nodes.start).nonzero().squeeze(1)
        heads = self._heads[inside % len(self._heads)]
        slopes = slopes.flatten(0, 1)[inside] * (own[heads] > 0)
        carrying = (slopes != 0).reshape(len(slopes), -1).any(dim=1).nonzero().squeeze(1)
        heads, slopes = heads[carrying], slopes[carrying].to(incoming.dtype)
        parts = self._bodies[inside[carrying]] - self._nodes.start

        total, passed = incoming.clone(), incoming
        for _ in range(len(own)):  # The winners never lead round a cycle.
            passed = sum_by(parts, slopes * passed.index_select(0, heads), len(own))
            total += passed
            if not passed.any():
                break
        return total
