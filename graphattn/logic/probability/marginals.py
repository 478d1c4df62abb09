"""The probabilities of a ground program's nodes: exact within a budget, and estimated past it."""

import numpy as np

from graphattn.logic.probability.cone import cone_of, noisy_or, with_evidence
from graphattn.logic.probability.exact import Budget, compile_roots, evaluate
from graphattn.logic.probability.ground_program import Ground
from graphattn.logic.probability.options import impossible_evidence, no_cycles
from graphattn.logic.probability.sampling import hits
from graphattn.logic.probability.top_k import top_k

BUDGET = Budget(each=1_000_000, total=5_000_000)
_TOP_K_STEPS, _TOP_K_ROUNDS = 10_000_000_000, 1000
_NEARLY_ONE = 1 - 1e-14  # Beyond this lies rounding, as from six sixths.


def marginals(
    ground: Ground,
    probabilities: np.ndarray,
    roots: np.ndarray,
    evidence: np.ndarray,
    urgent: np.ndarray,
    *,
    semiring: str,
    k: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Each root's value given the parts in ``evidence``, and whether it is approximate.

    The budget is spent first on the roots that are ``urgent``. An approximate value may be 0.
    """
    if len(evidence):
        ground, roots, is_joint = with_evidence(ground, roots, evidence)
        urgent = np.append(urgent, True)
    cone = cone_of(ground, roots)
    if semiring == "noisy-or":
        if cone.cyclic.any():
            raise no_cycles()
        return noisy_or(ground, cone, probabilities)[roots], np.zeros(len(roots), bool)
    if semiring == "top-k":
        goals = np.append(roots, ~roots[-1:]) if len(evidence) else roots
        values, exact, _ = top_k(ground, cone, goals, probabilities, k, _TOP_K_STEPS, _TOP_K_ROUNDS)
        values, approximate = np.nan_to_num(values), ~exact[: len(roots)]
        if len(evidence):  # Over an upper bound, the quotient is still a lower one.
            values = np.append(values[:-2], values[-2] if exact[-2] else 1 - values[-1])
    else:
        compiled = compile_roots(ground, cone, roots, BUDGET, urgent)
        values = evaluate(ground, cone, roots, compiled, probabilities)
        if (approximate := np.isnan(values)).any():
            if len(evidence):  # Both sides of the quotient come from the same worlds.
                approximate |= np.append(is_joint, True)
            counts, worlds = hits(ground, cone_of(ground, roots[approximate]), probabilities)
            values[approximate] = counts[roots[approximate]].clip(max=worlds - 0.5) / worlds
    if len(evidence):
        if values[-1] <= 0:
            raise impossible_evidence()
        values = np.where(is_joint, values[:-1] / values[-1], values[:-1])
        approximate = approximate[:-1] | (approximate[-1] & is_joint)
    return np.where(values > _NEARLY_ONE, 1, values), approximate
