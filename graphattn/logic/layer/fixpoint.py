"""The least fixpoint of a circuit, and its gradient.

The backward pass differentiates the fixpoint itself, not the rounds that led to it. So it needs
the nodes' final values and little else, however many rounds there were.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from graphattn.logic.layer.circuit import Circuit, Kind, Stage
from graphattn.logic.layer.semirings import (
    SEMIRINGS,
    SUM_PRODUCT,
    Semiring,
    best_by,
    per_row,
    sum_by,
    widest,
)

MAX_SHIFT = 100  # A power of 2 that float32 holds, with room for the factors of a gradient.


def fixpoint(leaves: Tensor, circuit: Circuit, semiring: str, exponents: Tensor | None) -> Tensor:
    """The values of all nodes, from ``[leaves]`` or ``[leaves, batch]`` truths.

    Scaled stages write into the zeros ``exponents``: a truth is then ``value * 2 ** exponent``.
    """
    with torch.autocast(leaves.device.type, enabled=False):
        return _Fixpoint.apply(leaves, circuit, SEMIRINGS[semiring], exponents)


class _Fixpoint(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, leaves: Tensor, circuit: Circuit, semiring: Semiring, exponents: Tensor | None
    ) -> Tensor:
        values = leaves.new_zeros(circuit.num_nodes, *leaves.shape[1:])
        values[: len(leaves)] = leaves
        ctx.steps = []
        for stage in circuit.stages:
            step = _Step(stage, circuit, semiring)
            step.forward(values, exponents, ctx.needs_input_grad[0])
            ctx.steps.append(step)
        ctx.num_leaves = len(leaves)
        ctx.save_for_backward(values)
        return values

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        (values,) = ctx.saved_tensors
        # A weight's gradient is a sum over all its ground rules: too long a sum for float32.
        grads = grad.to(widest(grad), copy=True, memory_format=torch.contiguous_format)
        for step in reversed(ctx.steps):
            step.backward(values, grads)
        return grads[: ctx.num_leaves].to(values.dtype), None, None, None


class _Step:
    """One stage in one call."""

    def __init__(self, stage: Stage, circuit: Circuit, semiring: Semiring):
        self._kind = stage.kind
        self._nodes = stage.nodes
        self._heads = circuit.heads[stage.rules]
        self._bodies = circuit.bodies[: stage.width, stage.rules].flatten()
        self._shape = (stage.width, len(self._heads))
        self._semiring = SUM_PRODUCT if stage.kind >= Kind.SUM else semiring
        self._scales: Tensor | float = 1.0  # What each rule's truth is multiplied by.
        # The rule that last raised each node. Round a cycle other rules tie with it, but only the
        # winners are sure to lead back to the leaves.
        self._winners: Tensor | None = None

    def _parts(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._bodies).unflatten(0, self._shape)

    def forward(self, values: Tensor, exponents: Tensor | None, track_winners: bool) -> None:
        own = values[self._nodes]
        if self._kind == Kind.CYCLIC:
            self._winners = torch.zeros_like(own, dtype=torch.int32) if track_winners else None
            self._iterate(values, own)
        elif self._kind == Kind.NEGATION:
            own.copy_(1 - self._parts(values)[0])
        else:
            truths = self._semiring.conjoin(parts := self._parts(values))
            if self._kind == Kind.SCALED_SUM and exponents is not None:
                self._scales = self._rescale(parts, truths, exponents)
                truths = truths * self._scales
            own.copy_(self._semiring.disjoin(self._heads, truths, len(own)))

    def _rescale(self, parts: Tensor, truths: Tensor, exponents: Tensor) -> Tensor:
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
        return (below - own[heads]).clamp(max=MAX_SHIFT).exp2()

    def _iterate(self, values: Tensor, own: Tensor) -> None:
        """Raise ``own`` from zero until it rests. A best proof is no longer than the stage."""
        semiring = self._semiring
        while True:
            truths = semiring.conjoin(self._parts(values))
            new = semiring.disjoin(self._heads, truths, len(own))
            raised = new > own
            if self._winners is not None:
                self._winners = torch.where(raised, self._best_rules(truths, new), self._winners)
            own.clamp_(min=new)
            if not raised.any():
                return

    def _rule_numbers(self, like: Tensor) -> Tensor:
        return per_row(torch.arange(len(self._heads), dtype=torch.int32, device=like.device), like)

    def _best_rules(self, truths: Tensor, best: Tensor) -> Tensor:
        is_best = truths == best.index_select(0, self._heads)
        return best_by(self._heads, self._rule_numbers(truths) * is_best, len(best))

    def backward(self, values: Tensor, grads: Tensor) -> None:
        incoming = grads[self._nodes]
        if self._kind == Kind.NEGATION:
            grads.index_add_(0, self._bodies, -incoming)
            return
        slopes = self._slopes(values)
        if self._kind == Kind.CYCLIC:
            incoming = self._circulate(incoming, slopes, values[self._nodes])
        grads.index_add_(0, self._bodies, (slopes * incoming[self._heads]).flatten(0, 1))

    def _slopes(self, values: Tensor) -> Tensor:
        """``[K, G]``: the slope of each rule's head with respect to each of its parts."""
        semiring, own = self._semiring, values[self._nodes]
        parts = self._parts(values)
        truths = semiring.conjoin(parts)
        shares = semiring.disjoin_slopes(self._heads, truths, own)
        if self._winners is not None:
            won = self._winners.index_select(0, self._heads) == self._rule_numbers(truths)
            shares = torch.where(own.index_select(0, self._heads) > 0, won.to(own.dtype), shares)
        return semiring.conjoin_slopes(parts, truths) * shares * self._scales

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
