"""``semiring="top-k"`` in torch. The proofs depend on the input, so each call searches anew."""

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.errors import InputError
from graphattn.logic.layer.semirings import widest
from graphattn.logic.probability.cone import Cone
from graphattn.logic.probability.ground_program import NO, Ground
from graphattn.logic.probability.top_k import top_k

_STEPS_PER_RULE, _LEAST_STEPS = 20_000, 3_000_000_000


class BestProofs(nn.Module):
    """The roots from ``num_lower`` on are bounded from above, to be divided by."""

    def __init__(
        self, ground: Ground, cone: Cone, roots: np.ndarray, num_lower: int, k: int, max_rounds: int
    ) -> None:
        super().__init__()
        self._max_rounds = max_rounds
        self._ground, self._cone, self.k, self._num_lower = ground, cone, k, num_lower
        self._roots = np.append(roots, ~roots[num_lower:]).astype(np.int64)

    @torch.compiler.disable
    def forward(self, leaves: Tensor) -> Tensor:
        """``[leaves, batch]`` to ``[roots, batch]``."""
        if torch.compiler.is_compiling() or torch.jit.is_tracing():
            raise InputError("semiring='top-k' searches for proofs in each call. Export 'exact'.")
        leaves = leaves.to(widest(leaves))  # In float32, twenty observations can underflow.
        ground, batch = self._ground, leaves.size(1)
        steps = _LEAST_STEPS + _STEPS_PER_RULE * len(ground.outcome)
        values, exact = np.zeros((2, len(self._roots), batch))
        places, terms = [np.empty((2, 0), np.int64)], [np.empty(0)]
        for sample, given in enumerate(leaves.detach().cpu().double().numpy().T):
            program = ground, self._cone, self._roots, ground.probabilities(given)
            limits = self.k, steps, self._max_rounds
            values[:, sample], exact[:, sample], slopes = top_k(*program, *limits)
            if np.isnan(values[:, sample]).any():
                raise InputError(f"the search for k={self.k} proofs takes too long. Lower k.")
            places.append(slopes[:, :2].T.astype(np.int64) * batch + sample)
            terms.append(slopes[:, 2])

        result = leaves.new_tensor(values)
        if leaves.requires_grad:  # The gradient enters through a term whose value is 0.
            roots, outcomes = torch.from_numpy(np.concatenate(places, axis=1)).to(leaves.device)
            change = self._changes(leaves).flatten()[outcomes]
            change = change * leaves.new_tensor(np.concatenate(terms))
            result = result.flatten().index_add(0, roots, change).view_as(result)
        lower, direct, refuted = result.tensor_split(
            [self._num_lower, (len(result) + self._num_lower) // 2]
        )
        is_exact = leaves.new_tensor(exact[len(lower) : len(lower) + len(direct)]) > 0
        return torch.cat([lower, torch.where(is_exact, direct, 1 - refuted)])

    def _changes(self, leaves: Tensor) -> Tensor:
        """``[outcomes, batch]`` zeros, with the gradient of each outcome's probability."""
        ground = self._ground
        leaf, none = (
            torch.from_numpy(array).to(leaves.device)
            for array in (ground.leaf, ground.first_outcome[1:][ground.choice] - 1)
        )
        named = (leaves - leaves.detach())[leaf] * (leaf != NO)[:, None]
        return named.index_add(0, none, named, alpha=-1)

    def extra_repr(self) -> str:
        return f"k={self.k}"
