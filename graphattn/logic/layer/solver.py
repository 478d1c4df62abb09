"""From the truths of a ground program's leaves to those of its roots, under any semiring."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor, nn

from graphattn.logic.layer.circuit import Circuit
from graphattn.logic.layer.fixpoint import MAX_SHIFT, fixpoint
from graphattn.logic.probability import options
from graphattn.logic.probability.ground_program import Ground
from graphattn.ops.values import checked_range


class Solver(nn.Module):
    """The truths of ``roots``, given the parts in ``evidence``. Each group has its ``bounds``."""

    circuit: nn.Module
    _divisors: Tensor | None  # With evidence: for each root, the further one to divide it by.

    def __init__(
        self,
        plain: Ground,
        roots: Sequence[np.ndarray],
        evidence: np.ndarray,
        num_leaves: int,
        semiring: str,
        k: int,
        max_rounds: int,
    ) -> None:
        # A saved layer runs without Numba, unless it searches for proofs or takes a batch apart.
        from graphattn.logic.layer.best_proofs import BestProofs
        from graphattn.logic.layer.lowering import exact_circuit, fuzzy_circuit
        from graphattn.logic.probability.cone import cone_of
        from graphattn.logic.probability.evidence import conditioned

        super().__init__()
        self._semiring, self._impossible = semiring, f"so {options.impossible_evidence(semiring)}"
        self.bounds = list(pairwise(accumulate(map(len, roots), initial=0)))
        ground, nodes, given, groups = conditioned(plain, np.concatenate(roots), evidence)
        size, divisors = len(nodes), None
        if len(groups):
            distinct = np.union1d(given, groups)
            nodes = np.append(nodes, distinct)
            divisors = torch.from_numpy(distinct.searchsorted(given))
        self.register_buffer("_divisors", divisors, persistent=False)
        cone = cone_of(ground, nodes)
        self.num_rules = int(np.diff(ground.first_rule)[1:][cone.level[1:] >= 0].sum())
        if semiring == "noisy-or" and cone.cyclic.any():
            raise options.no_cycles()
        if semiring == "top-k":
            self.circuit = BestProofs(ground, cone, nodes, size, k, max_rounds)
        elif semiring == "exact":
            self.circuit = exact_circuit(ground, cone, nodes, num_leaves, plain.num_nodes)
        else:
            self.circuit = fuzzy_circuit(ground, cone, nodes, num_leaves)

    def forward(self, leaves: Tensor) -> Tensor:
        """``[leaves, batch]`` to ``[roots, batch]``."""
        leaves, size, exponents = _clamped(leaves), self.bounds[-1][1], None
        if isinstance(self.circuit, Circuit):
            semiring = "noisy-or" if self._semiring == "exact" else self._semiring
            roots, exponents = fixpoint(leaves, self.circuit, semiring)
        else:
            roots = self.circuit(leaves)
        if self._divisors is not None:
            tiny = torch.finfo(roots.dtype).tiny
            evidence = checked_range(roots[size:], tiny, torch.inf, "P(evidence)", self._impossible)
            roots = roots[:size] / evidence[self._divisors]
            if exponents is not None:
                shifts = exponents[:size] - exponents[size:][self._divisors]
                roots = roots * shifts.clamp(max=MAX_SHIFT).exp2()
        return _clamped(roots) if self._semiring in options.PROBABILISTIC else roots


def _clamped(truths: Tensor) -> Tensor:
    """Undoes rounding past 0 or 1, and keeps the gradient there."""
    return truths.detach().clamp(0, 1) + (truths - truths.detach())
