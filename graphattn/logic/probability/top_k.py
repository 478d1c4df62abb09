"""A lower bound: the exact probability that one of a node's ``k`` likeliest proofs holds.

A proof is a sorted array of outcomes, at most one for each choice. A negated node gets proofs of
its own, its refutations, since negating too few proofs would give an upper bound. After Huang et
al. 2021, "Scallop: From Probabilistic Deductive Databases to Scalable Differentiable Reasoning".
"""

from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability.cone import Cone
from graphattn.logic.probability.diagrams import AND, OR, combined, joined, new_diagrams, of_outcome
from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground

Proofs = list[tuple[float, np.ndarray]]  # With their probabilities, the likeliest first.
_STEPS, _DROPPED = 0, 1  # The places in a search's `state`: steps left, and if a proof was lost.
_STEPS_PER_PROOF, _STEPS_PER_NODE = 20, 100  # A step takes a few nanoseconds.
_MAX_NODES = 5_000_000  # Bounds the memory of one diagram.


class _Search(NamedTuple):
    """Node ``n`` has its proofs at ``known[slots[n]]``, and its refutations at ``slots[~n]``."""

    ground: Ground
    probabilities: np.ndarray
    k: int
    state: np.ndarray
    known: list[Proofs]
    slots: np.ndarray
    lossy: np.ndarray


@jit
def top_k(
    ground: Ground,
    cone: Cone,
    roots: np.ndarray,
    probabilities: np.ndarray,
    k: int,
    max_steps: int,
    max_rounds: int,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each root its value, NaN once the steps ran out, and whether no proof was dropped.

    A root may be negated, like a part. The third result has rows of a root's place, an outcome,
    and a term of the one's derivative by the other.
    """
    wanted = _wanted(ground, cone, roots)
    slots, lossy = np.full(2 * len(cone.level), -1), np.zeros(2 * len(cone.level), np.bool_)
    known, state = [_no_proofs()], np.array([max_steps, 0])
    search = _Search(ground, probabilities, k, state, known, slots, lossy)
    for component in range(len(cone.bounds) - 1):
        for refute in range(2):
            if wanted[component, refute] and state[_STEPS] > 0:
                members = cone.order[cone.bounds[component] : cone.bounds[component + 1]]
                goals = ~members if refute else members.copy()
                for goal in goals:
                    slots[goal] = len(known)
                    known.append(_certain() if refute else _no_proofs())
                state[_DROPPED] = 0
                _settle(search, goals, max_rounds if cone.cyclic[members[0]] else 0)
                for goal in goals:
                    lossy[goal] = state[_DROPPED] > 0
                    slots[goal] = slots[goal] if state[_STEPS] > 0 else -1

    values, exact = np.full(len(roots), np.nan), np.zeros(len(roots), np.bool_)
    slopes, state[_STEPS] = [0.0][:0], max_steps
    for place, root in enumerate(roots):
        if slots[root] >= 0 and state[_STEPS] > 0:
            values[place] = _union(search, known[slots[root]], place, slopes)
            exact[place] = not (lossy[root] or np.isnan(values[place]))
    return values, exact, np.array(slopes).reshape(-1, 3)


@jit
def _wanted(ground: Ground, cone: Cone, roots: np.ndarray) -> np.ndarray:
    """``[components, 2]``: whether proofs are needed, and whether refutations are."""
    wanted = np.zeros((len(cone.bounds), 2), np.bool_)
    for root in roots:
        wanted[cone.component[max(root, ~root)], int(root < 0)] = True
    for node in cone.order[::-1]:
        first, stop = ground.first_rule[node], ground.first_rule[node + 1]
        for part in ground.parts[ground.first_part[first] : ground.first_part[stop]]:
            for refute in range(2):
                if wanted[cone.component[node], refute]:
                    wanted[cone.component[max(part, ~part)], refute ^ int(part < 0)] = True
    return wanted


@jit
def _settle(search: _Search, goals: np.ndarray, max_rounds: int) -> None:
    """One component. Round a cycle, proofs grow from none and refutations shrink from all.

    Refutations are sound once they rest, or after as many rounds as there are members.
    """
    ground, _, k, state, known, slots, _ = search
    refute = goals[0] < 0
    rounds_left = len(goals) if refute else max_rounds
    for sweep in range(1 << 62):
        changed = is_new = False
        for goal in goals if sweep % 2 else goals[::-1]:
            before = known[slots[goal]]
            found = _certain() if refute else before.copy()
            node = max(goal, ~goal)
            for rule in range(ground.first_rule[node], ground.first_rule[node + 1]):
                own = _of_rule(search, rule, refute)
                if refute:
                    found = _conjoin(search, found, own)
                else:
                    for probability, proof in own:
                        _keep(k, state, found, probability, proof)
                if state[_STEPS] <= 0:
                    return
            known[slots[goal]] = found
            changed |= not _are_equal(before, found)
            is_new |= not refute and len(before) == 0 and len(found) > 0
        rounds_left -= not is_new
        if not changed or max_rounds == 0:
            return
        if rounds_left <= 0:
            state[_DROPPED] |= not refute
            return


@jit
def _of_rule(search: _Search, rule: int, refute: bool) -> Proofs:
    """A rule's proofs, which need all its parts, or its refutations, which need any one to fail."""
    ground, probabilities, k, state, known, slots, lossy = search
    found, outcome = _no_proofs(), ground.outcome[rule]
    if outcome != NO:
        choice = ground.choice[outcome]
        first, stop = ground.first_outcome[choice], ground.first_outcome[choice + 1]
        for other in range(first, stop) if refute else range(outcome, outcome + 1):
            if (other != outcome) == refute:
                _keep(k, state, found, probabilities[other], np.full(1, other))
    elif not refute:
        found = _certain()
    for part in ground.parts[ground.first_part[rule] : ground.first_part[rule + 1]]:
        goal = ~part if refute else part
        state[_DROPPED] |= lossy[goal]
        if refute:
            for probability, proof in known[slots[goal]]:
                _keep(k, state, found, probability, proof)
        else:
            found = _conjoin(search, found, known[slots[goal]])
    return found


@jit
def _no_proofs() -> Proofs:
    return _certain()[:0]


@jit
def _certain() -> Proofs:
    return [(1.0, np.empty(0, np.int64))]


@jit
def _are_equal(some: Proofs, others: Proofs) -> bool:
    if len(some) != len(others):
        return False
    for place in range(len(some)):
        one, other = some[place][1], others[place][1]
        if len(one) != len(other) or not _is_within(one, other):
            return False
    return True


@jit
def _is_within(small: np.ndarray, large: np.ndarray) -> bool:
    found = 0
    for outcome in large:
        if found == len(small) or outcome > small[found]:
            break
        found += outcome == small[found]
    return found == len(small)


@jit
def _keep(k: int, state: np.ndarray, best: Proofs, probability: float, proof: np.ndarray) -> None:
    """Add a proof and drop those that contain it, unless it contains a known one itself."""
    state[_STEPS] -= _STEPS_PER_PROOF + len(best) * (1 + len(proof))
    for _, other in best:
        if _is_within(other, proof):
            return
    for place in range(len(best) - 1, -1, -1):
        if _is_within(proof, best[place][1]):
            best.pop(place)
    place = len(best)
    while place and best[place - 1][0] < probability:
        place -= 1
    best.insert(place, (probability, proof))
    if len(best) > k:
        best.pop()
        state[_DROPPED] = 1


@jit
def _conjoin(search: _Search, some: Proofs, others: Proofs) -> Proofs:
    choice, probabilities, state = search.ground.choice, search.probabilities, search.state
    if len(some) == 1 and len(some[0][1]) == 0:
        return others  # No caller changes the list, so it needs no copy.
    best = _no_proofs()
    for _, one in some:
        for _, other in others:
            both, i, j, size = np.empty(len(one) + len(other), np.int64), 0, 0, 0
            probability = 1.0
            while i < len(one) or j < len(other):
                from_one = j == len(other) or (i < len(one) and one[i] < other[j])
                outcome = one[i] if from_one else other[j]
                i, j = i + from_one, j + (not from_one)
                if size == 0 or choice[both[size - 1]] != choice[outcome]:
                    both[size], size = outcome, size + 1
                    probability *= probabilities[outcome]
                elif both[size - 1] != outcome:  # Two outcomes of one choice.
                    size = -1
                    break
            state[_STEPS] -= _STEPS_PER_PROOF + len(both)
            if size >= 0:
                _keep(search.k, state, best, probability, both[:size])
        if state[_STEPS] <= 0:
            break
    return best


@jit
def _union(search: _Search, proofs: Proofs, root: int, slopes: list[float]) -> float:
    """The probability that one of the proofs holds. Its derivatives are added to ``slopes``."""
    allowed = min(search.state[_STEPS] // _STEPS_PER_NODE, _MAX_NODES)
    diagrams, choice, union = new_diagrams(allowed), search.ground.choice, FALSE
    for _, proof in proofs:
        parts = [of_outcome(diagrams, choice[outcome], outcome) for outcome in proof]
        union = combined(diagrams, OR, union, joined(diagrams, AND, parts))
    search.state[_STEPS] -= _STEPS_PER_NODE * (allowed - diagrams.steps[0])
    if diagrams.steps[0] < 0:
        return np.nan
    values, grads = np.zeros((2, len(diagrams.nodes)))
    values[TRUE] = grads[union] = 1
    for node in range(FALSE + 1, union + 1):
        _, outcome, high, low, other = diagrams.nodes[node]
        values[node] = values[low] + search.probabilities[outcome] * (values[high] - values[other])
    for node in range(union, FALSE, -1):
        _, outcome, high, low, other = diagrams.nodes[node]
        grad = grads[node]
        if grad:
            grads[low] += grad
            grads[high] += grad * search.probabilities[outcome]
            grads[other] -= grad * search.probabilities[outcome]
            slopes.extend((float(root), float(outcome), grad * (values[high] - values[other])))
    return values[union]
