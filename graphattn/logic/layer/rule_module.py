"""What ``RuleLayer`` and ``RuleFunction`` share: learned weights, and a compiled ground program."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.errors import InputError, check_count
from graphattn.logic.language.rule import disjunctions
from graphattn.logic.layer.circuit import Circuit
from graphattn.logic.layer.fixpoint import MAX_SHIFT, fixpoint
from graphattn.logic.probability import options
from graphattn.logic.rules import Rules

if TYPE_CHECKING:
    from graphattn.logic.layer.wiring import Wiring

# How near to 0 or 1 a learned weight starts, and how far past them an input may round.
EDGE = 1e-4


class RuleModule(nn.Module):
    logits: nn.Parameter | None
    circuit: nn.Module
    _learned: Tensor
    _disjunction: Tensor
    _divisors: Tensor | None  # With evidence: for each root, the place of the one to divide by.

    def __init__(self, rules: Rules | str, semiring: str, k: int | None, max_rounds: int) -> None:
        super().__init__()
        self._k = options.checked_k(semiring, k)
        self.rules = rules if isinstance(rules, Rules) else Rules.parse(rules)
        self.semiring = semiring
        self.max_rounds = check_count("max_rounds", max_rounds)
        if self.rules._evidence and semiring not in options.PROBABILISTIC:
            raise options.no_evidence(semiring)

        # Not buffers, which `.half()` would round for good.
        self._written_weights = np.array([rule.weight for rule in self.rules])
        is_learned = np.array([rule.learned for rule in self.rules], bool)
        group = np.array([d.start for d in disjunctions(self.rules) for _ in d], np.int64)
        fixed = [rule.weight * (not (rule.learned or rule.weight_from)) for rule in self.rules]
        self._room = (1 - np.bincount(group, fixed))[group[is_learned]].clip(0)
        learned, group = np.flatnonzero(is_learned), group[is_learned]
        self._has_alternatives = len(set(group.tolist())) < len(group)
        self.register_buffer("_learned", torch.from_numpy(learned), persistent=False)
        self.register_buffer("_disjunction", torch.from_numpy(group), persistent=False)
        logits = nn.Parameter(torch.empty(len(learned))) if len(learned) else None
        self.register_parameter("logits", logits)
        self.reset_parameters()

    def _compile(self, wiring: Wiring, roots: Sequence[np.ndarray]) -> None:
        """From now on ``_propagate`` gives a tensor for each of ``roots``."""
        # A saved layer runs without Numba, unless it searches for proofs.
        from graphattn.logic.layer.best_proofs import BestProofs
        from graphattn.logic.layer.lowering import exact_circuit, fuzzy_circuit
        from graphattn.logic.probability.cone import cone_of
        from graphattn.logic.probability.evidence import conditioned

        self._root_sizes = list(map(len, roots))
        self._constants = wiring.grounder.constants
        plain = wiring.grounder.ground()
        ground, nodes, given, groups = conditioned(plain, np.concatenate(roots), wiring.evidence)
        size, divisors = len(nodes), None
        if len(groups):
            distinct = np.union1d(given, groups)
            nodes = np.append(nodes, distinct)
            divisors = torch.from_numpy(size + distinct.searchsorted(given))
        self.register_buffer("_divisors", divisors, persistent=False)
        cone, num_leaves = cone_of(ground, nodes), wiring.grounder.num_leaves
        self._num_ground_rules = int(np.diff(ground.first_rule)[1:][cone.level[1:] >= 0].sum())
        if self.semiring == "noisy-or" and cone.cyclic.any():
            raise options.no_cycles()
        if self.semiring == "top-k":
            self.circuit = BestProofs(ground, cone, nodes, self._k, size)
        elif self.semiring == "exact":
            self.circuit = exact_circuit(ground, cone, nodes, num_leaves, plain.num_nodes)
        else:
            self.circuit = fuzzy_circuit(ground, cone, nodes, num_leaves)

    def reset_parameters(self) -> None:
        """Put the learned weights back to where the rules start them."""
        if self.logits is not None:
            shares = self._written_weights[self._learned.tolist()] / self._room.clip(EDGE)
            group = self._disjunction.tolist()
            rest = 1 - np.bincount(group, shares)[group]
            odds = shares.clip(EDGE, 1 - EDGE) / rest.clip(EDGE, 1 - EDGE)
            with torch.no_grad():
                self.logits.copy_(torch.from_numpy(np.log(odds)))

    @property
    def weights(self) -> Tensor:
        """``[len(rules)]``: each rule's weight. A learned one is the sigmoid of its ``logits``.

        In an annotated disjunction it is a softmax, over the learned heads and "none of them".
        """
        return self._weights(self._dtype()).clone()

    @property
    def num_ground_rules(self) -> int:
        return self._num_ground_rules

    def learned_rules(self) -> Rules:
        """The rules with the weights that they have now, all fixed: to print, save or ``infer``."""
        rules = (
            replace(rule, weight=float(f"{weight:.6g}"), learned=False) if rule.learned else rule
            for rule, weight in zip(self.rules, self.weights.tolist(), strict=True)
        )
        return self.rules._with(rules)

    def _dtype(self, *given: Tensor) -> torch.dtype:
        floats = [tensor.dtype for tensor in given if tensor.is_floating_point()]
        fallback = torch.get_default_dtype() if self.logits is None else self.logits.dtype
        return reduce(torch.promote_types, floats or [fallback])

    def _weights(self, dtype: torch.dtype) -> Tensor:
        weights = torch.as_tensor(self._written_weights, dtype=dtype, device=self._learned.device)
        if self.logits is None:
            return weights
        logits, group = self.logits.to(dtype), self._disjunction
        if self._has_alternatives:
            zeros = torch.zeros_like(weights)
            top = zeros.scatter_reduce(0, group, logits.detach(), "amax")[group]
            odds = (logits - top).exp()
            shares = odds / (zeros.index_add(0, group, odds)[group] + (-top).exp())
        else:
            shares = logits.sigmoid()
        return weights.index_copy(0, self._learned, shares * shares.new_tensor(self._room))

    def _propagate(self, given: dict[str, Tensor]) -> list[Tensor]:
        """From the inputs, each ``[..., leaves]``, to the roots, each ``[..., n]``."""
        dtype = self._dtype(*given.values())
        weights = self._weights(at_least_single(dtype))
        columns = [weights.new_tensor([1, 0]), weights]
        columns += [
            *(t.to(weights.dtype) for t in given.values()),
            weights.new_tensor(self._constants),
        ]
        try:
            batch = torch.broadcast_shapes(*(column.shape[:-1] for column in columns))
        except RuntimeError:
            shapes = " and ".join(str(list(tensor.shape[:-1])) for tensor in given.values())
            raise InputError(f"{' and '.join(given)} have unlike batch shapes: {shapes}.") from None
        # Nodes first, so that a gather copies whole rows of the batch.
        leaves = torch.cat(
            [c.expand(*batch, -1).reshape(batch.numel(), c.size(-1)).T for c in columns]
        )
        roots = self._roots(_clamped(leaves))
        roots = roots.T.reshape(*batch, len(roots)).to(dtype)
        # Not `split`, whose results a caller could not change in place.
        return [roots[..., a:b] for a, b in pairwise(accumulate(self._root_sizes, initial=0))]

    def _roots(self, leaves: Tensor) -> Tensor:
        circuit, divisors, exponents = self.circuit, self._divisors, None
        if isinstance(circuit, Circuit):
            semiring = "noisy-or" if self.semiring == "exact" else self.semiring
            columns = leaves.squeeze(1)
            if divisors is not None:
                exponents = leaves.new_zeros(circuit.num_nodes, *columns.shape[1:])
            roots = fixpoint(columns, circuit, semiring, exponents).index_select(0, circuit.roots)
            roots = roots.view(len(roots), leaves.size(1))
            exponents = None if exponents is None else exponents[circuit.roots].view_as(roots)
        else:
            roots = circuit(leaves, self.max_rounds)
        if divisors is not None:
            if (roots[len(divisors) :] < torch.finfo(roots.dtype).tiny).any():
                raise options.impossible_evidence(self.semiring)
            roots = roots[: len(divisors)] / roots[divisors]
            if exponents is not None:
                shifts = exponents[: len(divisors)] - exponents[divisors]
                roots = roots * shifts.clamp(max=MAX_SHIFT).exp2()
        return _clamped(roots) if self.semiring in options.PROBABILISTIC else roots

    def _checked(
        self, truths: Tensor | None, name: str, shape: tuple[int, ...], meaning: str
    ) -> Tensor:
        if not isinstance(truths, Tensor) or truths.shape[-len(shape) :] != shape:
            found = list(truths.shape) if isinstance(truths, Tensor) else type(truths).__name__
            wanted = ", ".join(map(str, shape))
            raise InputError(
                f"{name} must be a [..., {wanted}] tensor ({meaning}), but is {found}."
            )
        if truths.device != (device := self._learned.device):
            raise InputError(
                f"{name} is on {truths.device}, but the layer is on {device}. Use .to()."
            )
        if not (valid := (truths >= -EDGE) & (truths <= 1 + EDGE)).all():
            place = (~valid).nonzero()[0].tolist()
            raise InputError(
                f"{name}{place} is {truths[tuple(place)].item():g}, but a truth value is between 0 "
                "and 1. Pass logits through torch.sigmoid or softmax first."
            )
        return truths


def at_least_single(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def _clamped(truths: Tensor) -> Tensor:
    """Undoes rounding past 0 or 1, and keeps the gradient there."""
    return truths.detach().clamp(0, 1) + (truths - truths.detach())
