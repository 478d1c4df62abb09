"""What ``RuleLayer`` and ``RuleFunction`` share: learned weights, and a compiled ground program."""

from __future__ import annotations

import math
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from itertools import count
from typing import TYPE_CHECKING, Any
from zlib import crc32

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.errors import InputError, check_count
from graphattn.logic.language.rule import Rule, disjunctions
from graphattn.logic.layer.semirings import best_by, sum_by
from graphattn.logic.layer.solver import Solver
from graphattn.logic.probability import options
from graphattn.logic.probability.ground_program import Ground
from graphattn.logic.rules import Rules
from graphattn.ops.contract import sum_dtype
from graphattn.ops.values import checked_range

if TYPE_CHECKING:
    from graphattn.logic.layer.wiring import Wiring

# How near to 0 or 1 a learned weight starts, and how far past them an input may round.
EDGE = 1e-4


class RuleModule(nn.Module):
    logits: nn.Parameter | None
    inputs: Any
    outputs: Any
    _learned: Tensor
    _disjunction: Tensor

    def __init__(self, rules: Rules | str, semiring: str, k: int | None, max_rounds: int) -> None:
        super().__init__()
        self.rules = rules if isinstance(rules, Rules) else Rules.parse(rules)
        self._k = options.checked_k(semiring, k, self.rules)
        self.semiring = semiring
        self.max_rounds = check_count("max_rounds", max_rounds)

        # Not buffers, which `.half()` would round for good.
        self._written_weights = np.array([rule.weight for rule in self.rules])
        is_learned = np.array([rule.learned for rule in self.rules], bool)
        group = np.array([d.start for d in disjunctions(self.rules) for _ in d], np.int64)
        fixed = [rule.weight * (not (rule.learned or rule.weight_from)) for rule in self.rules]
        self._room = (1 - np.bincount(group, fixed))[group[is_learned]].clip(0)
        learned, group = np.flatnonzero(is_learned), group[is_learned]
        self._has_alternatives = len(set(group.tolist())) < len(group)
        # Copies, since torch.export cannot save an empty tensor that has NumPy's strides.
        for name, ids in ("_learned", learned), ("_disjunction", group):
            self.register_buffer(
                name, torch.tensor(ids.tolist(), dtype=torch.long, device="cpu"), persistent=False
            )
        logits = nn.Parameter(torch.empty(len(learned))) if len(learned) else None
        self.register_parameter("logits", logits)
        self.reset_parameters()
        if logits is not None:
            self.register_state_dict_post_hook(_name_rules)
            self.register_load_state_dict_pre_hook(_match_rules)

    def _compile(self, wiring: Wiring) -> Ground:
        """From now on ``_propagate`` gives a tensor for each of the wiring's ``roots``."""
        ground, self._constants = wiring.grounder.ground(), wiring.grounder.constants
        self.solver = self._solver(
            ground, wiring.roots, wiring.evidence, wiring.grounder.num_leaves
        )
        return ground

    def _solver(
        self, ground: Ground, roots: Sequence[np.ndarray], evidence: np.ndarray, num_leaves: int
    ) -> Solver:
        return Solver(ground, roots, evidence, num_leaves, self.semiring, self._k, self.max_rounds)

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
        return self.solver.num_rules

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
            top = best_by(group, logits.detach(), len(self._written_weights))[group]
            odds = (logits - top).exp()
            shares = odds / (sum_by(group, odds, len(self._written_weights))[group] + (-top).exp())
        else:
            shares = logits.sigmoid()
        return weights.scatter(0, self._learned, shares * torch.from_numpy(self._room).to(shares))

    def _columns(self, given: dict[str, Tensor]) -> list[Tensor]:
        """The leaves in their order, each group ``[..., leaves]``."""
        weights = self._weights(sum_dtype(self._dtype(*given.values())))
        truths = weights.new_tensor([1, 0])
        return [truths, weights, *given.values(), torch.from_numpy(self._constants)]

    def _propagate(
        self, given: dict[str, Tensor], columns: list[Tensor], solver: Solver
    ) -> list[Tensor]:
        """From the ``columns`` that were made of ``given`` to the roots, each ``[..., n]``."""
        try:
            batch = torch.broadcast_shapes(*(column.shape[:-1] for column in columns))
        except RuntimeError:
            shapes = " and ".join(str(list(tensor.shape[:-1])) for tensor in given.values())
            raise InputError(f"{' and '.join(given)} have unlike batch shapes: {shapes}.") from None
        rows, dtype = math.prod(batch), self._dtype(*given.values())
        columns = [c.to(columns[0]) for c in columns if c.size(-1)]  # ONNX cannot reshape to 0.
        # Nodes first, so that a gather copies whole rows of the batch.
        roots = solver(
            torch.cat([c.expand(*batch, -1).reshape(rows, c.size(-1)).T for c in columns])
        )
        roots = roots.T.reshape(*batch, roots.size(0)).to(dtype)
        # Not `split`, whose results a caller could not change in place.
        return [roots[..., start:stop] for start, stop in solver.bounds]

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
        complaint = (
            "but a truth value is between 0 and 1. Pass logits through torch.sigmoid or softmax "
            "first."
        )
        return checked_range(truths, -EDGE, 1 + EDGE, name, complaint)

    @cached_property
    def _names(self) -> tuple[list[str], int]:
        """The learned rules without their weights, and a checksum of the others and the columns."""
        texts = [(rule.learned, str(Rule(rule.head, rule.body))) for rule in self.rules]
        others = sorted(text for learned, text in texts if not learned), self.inputs, self.outputs
        return [text for learned, text in texts if learned], crc32(ascii(others).encode())


def mean_loss(violations: Tensor, rows: int = 1) -> Tensor:
    """The sum of ``[..., violations]`` truths, divided by the ``rows`` of all samples."""
    total = violations.sum(dim=-1, dtype=sum_dtype(violations.dtype))
    return total.mean() / max(rows, 1) if total.numel() else total.sum()


def _name_rules(layer: RuleModule, state: Any, prefix: str, metadata: dict[str, Any]) -> None:
    metadata["learned"], metadata["others"] = layer._names


def _match_rules(
    layer: RuleModule, state: dict[str, Any], prefix: str, metadata: dict[str, Any], *_: Any
) -> None:
    """Each saved weight goes to its rule. Without ``_metadata`` they go by their order."""
    (own, others), saved, key = layer._names, metadata.get("learned"), f"{prefix}logits"
    if layer.logits is None or saved is None or key not in state or len(state[key]) != len(saved):
        return
    for rule in Counter(saved) - Counter(own):
        raise InputError(
            f"The state_dict has a weight for `{rule}`, which this layer does not learn. Build it "
            "with those rules, or load dict(state_dict) to take the weights in their order."
        )
    if len(saved) < len(own) or metadata["others"] != others:
        warnings.warn(
            f"{key} was saved by a layer with other rules or columns. The {len(saved)} weights "
            f"go to their rules, and {len(own) - len(saved)} more stay as they are.",
            stacklevel=2,
        )
    if saved != own:
        place = {name: number for number, name in enumerate(_numbered(own))}
        logits = layer.logits.detach().to(state[key], copy=True)
        logits[[place[name] for name in _numbered(saved)]] = state[key].detach()
        state[key] = logits


def _numbered(rules: list[str]) -> list[tuple[str, int]]:
    """A rule may be there twice, so each is told apart by how often it has come before."""
    counters = defaultdict[str, Iterator[int]](count)
    return [(rule, next(counters[rule])) for rule in rules]
