"""The probabilities of a ground program's nodes: exact within a budget, and estimated past it."""

import numpy as np

from graphattn.logic.probability.cone import cone_of, noisy_or
from graphattn.logic.probability.evidence import Conditioned, conditioned
from graphattn.logic.probability.exact import GIVEN_UP, Budget, compile_roots, evaluate
from graphattn.logic.probability.ground_program import TRUE, Ground, starts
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
    effort: float,
) -> np.ndarray:
    """``[3, roots]``: each value given the parts in ``evidence``, and the ends of its interval.

    Those are the value itself where it is exact. The budget goes first to the ``urgent`` roots.
    A caller in a hurry spends only the share ``effort`` of it.
    """
    if semiring == "noisy-or":
        if (cone := cone_of(ground, roots)).cyclic.any():
            raise no_cycles()
        return np.tile(noisy_or(ground, cone, probabilities)[roots], (3, 1))
    program = conditioned(ground, roots, evidence)
    if semiring == "top-k":
        return _lower_bounds(program, probabilities, k)
    larger, joint, given, groups = program
    nodes, bounds = np.concatenate([joint, given, groups]), [len(roots), 2 * len(roots)]
    cone, first = cone_of(larger, nodes), np.concatenate([urgent, urgent, groups > 0])
    budget = Budget(int(effort * BUDGET.each), int(effort * BUDGET.total))
    compiled = compile_roots(larger, cone, nodes, budget, first, ground.num_nodes)
    values, exponents, shares = evaluate(larger, cone, nodes, compiled, probabilities)
    if (values[len(roots) :] == 0).any():
        raise impossible_evidence(semiring)
    (above, below, _), (high, low, _) = np.split(values, bounds), np.split(exponents, bounds)
    found = np.tile(_rounded(np.ldexp(above / below, high - low)), (3, 1))

    # A diagram gives worlds that obey its group of observations. The other groups weight them.
    tops, is_open = compiled.roots[2 * len(roots) :], np.isnan(found[0])
    others = larger.bodies(larger.first_rule[groups[tops == GIVEN_UP]])[1]
    if (chosen := is_open & (given != TRUE)).any():
        first_edge = starts(np.bincount(compiled.edges[:, 0]))
        posterior = Posterior(tops[tops != GIVEN_UP], first_edge, compiled.edges, shares)
        found[:, chosen] = estimates(
            ground, probabilities, roots[chosen], others, posterior, effort
        )
    if (chosen := is_open & (given == TRUE)).any():
        found[:, chosen] = estimates(ground, probabilities, roots[chosen], others[:0], None, effort)
    if (rare := chosen & (found[1] < found[2] / 2)).any():  # Few worlds have these facts.
        goals = ground, cone_of(ground, roots[rare]), roots[rare], probabilities
        least, exact, _ = top_k(*goals, _RARE_K, int(effort * _RARE_STEPS), _TOP_K_ROUNDS)
        found[:, rare] = np.where(exact, least, np.fmax(found[:, rare], least))
    return found


def _lower_bounds(program: Conditioned, probabilities: np.ndarray, k: int) -> np.ndarray:
    """A lower bound that is divided by an upper bound of the evidence is still a lower bound."""
    (ground, joint, given, groups), size = program, len(program.joint)
    divisors = np.append(given, groups)
    cone = cone_of(ground, np.append(joint, divisors))
    goals = np.hstack([joint, divisors, ~divisors])
    values, exact, _ = top_k(ground, cone, goals, probabilities, k, _TOP_K_STEPS, _TOP_K_ROUNDS)
    above, below, refuted = np.split(np.nan_to_num(values), [size, size + len(divisors)])
    below = np.where(exact[size : size + len(divisors)], below, 1 - refuted)
    if (below < np.finfo(float).tiny).any():
        raise impossible_evidence("top-k")
    values = _rounded(above / below[:size])
    return np.stack([values, values, np.where(exact[:size] & exact[size : 2 * size], values, 1)])


def _rounded(values: np.ndarray) -> np.ndarray:
    return np.where(values > _NEARLY_ONE, 1, values)
