"""The probabilities of a ground program's nodes: exact within a budget, and estimated past it."""

import numpy as np

from graphattn.logic.probability.cone import cone_of, noisy_or
from graphattn.logic.probability.evidence import conditioned
from graphattn.logic.probability.exact import GIVEN_UP, Budget, compile_roots, evaluate
from graphattn.logic.probability.ground_program import TRUE, Ground, ranges
from graphattn.logic.probability.options import impossible_evidence, no_cycles
from graphattn.logic.probability.sampling import Posterior, estimates
from graphattn.logic.probability.top_k import top_k

BUDGET = Budget(each=1_000_000, total=5_000_000)
_TOP_K_STEPS, _TOP_K_ROUNDS = 10_000_000_000, 1000
_RARE_K, _RARE_STEPS = 8, 300_000_000  # For the lower bound of a fact that is seldom sampled.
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
) -> np.ndarray:
    """``[3, roots]``: each value given the parts in ``evidence``, and the ends of its interval.

    Those are the value itself where it is exact. The budget goes first to the ``urgent`` roots.
    """
    if semiring == "noisy-or":
        if (cone := cone_of(ground, roots)).cyclic.any():
            raise no_cycles()
        return np.tile(noisy_or(ground, cone, probabilities)[roots], (3, 1))
    larger, joint, given, groups = conditioned(ground, roots, evidence)
    nodes, bounds = np.concatenate([joint, given, groups]), [len(roots), 2 * len(roots)]
    cone = cone_of(larger, nodes)
    if semiring == "top-k":  # Over an upper bound, the quotient is still a lower one.
        goals = np.append(nodes, ~nodes[len(roots) :])
        values, exact, _ = top_k(larger, cone, goals, probabilities, k, _TOP_K_STEPS, _TOP_K_ROUNDS)
        values, others = np.nan_to_num(values), slice(len(roots), len(nodes))
        upper = np.where(exact[others], values[others], 1 - values[len(nodes) :])
        if (upper <= 0).any():
            raise impossible_evidence()
        values = _rounded(values[: len(roots)] / upper[: len(roots)])
        return np.stack(
            [values, values, np.where(np.logical_and(*np.split(exact, bounds)[:2]), values, 1)]
        )

    first = np.concatenate([urgent, urgent, np.ones(len(groups), bool)])
    compiled = compile_roots(larger, cone, nodes, BUDGET, first, ground.num_nodes)
    values, exponents, shares = evaluate(larger, cone, nodes, compiled, probabilities)
    (above, below, _), (high, low, _) = np.split(values, bounds), np.split(exponents, bounds)
    if (values[len(roots) :] == 0).any():
        raise impossible_evidence()
    found = np.tile(_rounded(np.ldexp(above / below, high - low)), (3, 1))
    is_open, tops = np.isnan(found[0]), compiled.roots[2 * len(roots) :]
    if (plain := is_open & (given == TRUE)).any():
        found[:, plain] = estimates(ground, probabilities, roots[plain], evidence[:0], None)
        rare = np.flatnonzero(plain & (found[1] < found[2] / 2))
        if len(rare):
            cone = cone_of(ground, roots[rare])
            least = top_k(
                ground, cone, roots[rare], probabilities, _RARE_K, _RARE_STEPS, _TOP_K_ROUNDS
            )
            found[:, rare] = np.where(least[1], least[0], np.fmax(found[:, rare], least[0]))
    if (is_open := is_open & ~plain).any():
        # Worlds are drawn from the diagram of a group that has one, and weighted by the others.
        rules = larger.first_rule[groups[tops == GIVEN_UP]]
        left = larger.parts[ranges(larger.first_part[rules], np.diff(larger.first_part)[rules])]
        posterior = Posterior(tops[tops != GIVEN_UP], compiled.edges, shares)
        found[:, is_open] = estimates(ground, probabilities, roots[is_open], left, posterior)
    return found


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.where(values > _NEARLY_ONE, 1, values)
