"""Numbers for a ground program whose leaves are known: exact where the budget allows."""

import numpy as np

from graphattn.errors import InputError
from graphattn.logic.probability.cone import cone_of, depend_on, noisy_or, with_evidence
from graphattn.logic.probability.exact import Budget, compile_roots, evaluate
from graphattn.logic.probability.ground import Ground
from graphattn.logic.probability.options import impossible_evidence, no_cycles
from graphattn.logic.probability.top_k import top_k

BUDGET = Budget(each=1_000_000, total=4_000_000)
_FALLBACK_K, _FALLBACK_STEPS = 8, 300_000_000
_TOP_K_STEPS = 10_000_000_000
_NEARLY_ONE = 1 - 1e-14  # Beyond this lies rounding, as from six sixths.


def solve(
    ground: Ground,
    leaves: np.ndarray,
    roots: np.ndarray,
    semiring: str,
    k: int,
    *,
    evidence: np.ndarray,
    incomplete: np.ndarray,
    urgent: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Each root's value, or NaN where there is none, and whether it is exact.

    Args:
        evidence: the parts that are known to hold.
        incomplete: the nodes that lack some of their rules.
        urgent: a mask of the roots that the budget is spent on first.
    """
    probabilities = ground.probabilities(leaves)
    if semiring == "noisy-or":
        cone = cone_of(ground, roots)
        if cone.cyclic.any():
            raise no_cycles()
        return noisy_or(ground, cone, probabilities)[roots], np.ones(len(roots), bool)
    if len(evidence):
        ground, roots, is_joint = with_evidence(ground, roots, evidence)
        urgent = np.append(urgent, True)
    values, exact = np.full(len(roots), np.nan), np.zeros(len(roots), bool)
    open_ = np.arange(len(roots))
    if len(incomplete):
        open_ = open_[~depend_on(ground, cone_of(ground, roots), incomplete)[roots]]
    if semiring == "exact":
        cone = cone_of(ground, roots[open_])
        compiled = compile_roots(ground, cone, roots[open_], BUDGET, urgent=urgent[open_])
        values[open_] = evaluate(ground, cone, roots[open_], compiled, probabilities)
        exact = ~np.isnan(values)
        open_ = open_[~exact[open_]]

    def bound(nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, steps = (k, _TOP_K_STEPS) if semiring == "top-k" else (_FALLBACK_K, _FALLBACK_STEPS)
        cone = cone_of(ground, np.maximum(nodes, ~nodes))
        return top_k(ground, cone, nodes, probabilities, size, max_steps=steps)[:2]

    if len(open_):
        values[open_], exact[open_] = bound(roots[open_])
    if len(evidence):
        if np.isnan(observed := values[-1]):
            raise InputError(
                "the evidence rests on too many proofs to be weighed. Observe facts that are "
                "nearer to their causes, or leave out the recursive rules that lead to them."
            )
        if not exact[-1]:  # Over an upper bound, the quotient is still a lower one.
            observed = 1 - np.nan_to_num(bound(~roots[-1:])[0][0])
        if observed <= 0:
            raise impossible_evidence()
        values = np.where(is_joint, values[:-1] / observed, values[:-1])
        exact = exact[:-1] & (exact[-1] | ~is_joint)
    return np.where(values > _NEARLY_ONE, 1, values), exact
