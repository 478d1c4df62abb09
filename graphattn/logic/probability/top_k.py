"""A lower bound: the exact probability that one of a node's ``k`` likeliest proofs holds.

A proof is a sorted array of outcomes, at most one for each choice. A negated node gets proofs of
its own, its refutations, since negating too few proofs would give an upper bound. After Huang et
al. 2021, "Scallop: From Probabilistic Deductive Databases to Scalable Differentiable Reasoning".
"""

from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability.cone import Cone
from graphattn.logic.probability.ground import NO, Ground

Proofs = list[tuple[float, np.ndarray]]  # With their probabilities, the likeliest first.
_STEPS, _DROPPED = 0, 1  # The places in a search's `state`: steps left, and if a proof was lost.
_STEPS_PER_PROOF = 20
_TRUE, _FALSE, _START = range(3)  # The first states of `_union`.


class Bounds(NamedTuple):
    """For each root its value, NaN once the steps ran out, and whether no proof was dropped.

    The derivative of root ``slopes[i][0]`` by the outcome ``slopes[i][1]`` has the term
    ``slopes[i][2]``.
    """

    values: np.ndarray
    exact: np.ndarray
    slopes: np.ndarray


def top_k(
    ground: Ground,
    cone: Cone,
    roots: np.ndarray,
    probabilities: np.ndarray,
    k: int,
    *,
    max_steps: int,
    max_rounds: int = 1000,
    with_slopes: bool = False,
) -> Bounds:
    """A root may be negated, like a part. A step takes a few nanoseconds."""
    arguments = (roots.astype(np.int64), probabilities, k, max_steps, max_rounds, with_slopes)
    values, exact, slopes = _top_k(ground, cone, *arguments)
    return Bounds(values, exact, slopes.reshape(-1, 3))


@jit
def _top_k(
    ground: Ground,
    cone: Cone,
    roots: np.ndarray,
    probabilities: np.ndarray,
    k: int,
    max_steps: int,
    max_rounds: int,
    with_slopes: bool,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    wanted = _wanted(ground, cone, roots)
    # Node n has its proofs at slots[n], and its refutations at slots[~n].
    slots, lossy = np.full(2 * len(cone.level), -1), np.zeros(2 * len(cone.level), np.bool_)
    known = [_no_proofs()]
    state = np.array([max_steps, 0])
    for component in range(len(cone.bounds) - 1):
        for refute in range(2):
            if wanted[component, refute] and state[_STEPS] > 0:
                members = cone.order[cone.bounds[component] : cone.bounds[component + 1]]
                goals = ~members if refute else members.copy()
                for goal in goals:
                    slots[goal] = len(known)
                    known.append(_certain() if refute else _no_proofs())
                state[_DROPPED] = 0
                rounds = max_rounds if cone.cyclic[members[0]] else 0
                _settle(ground, probabilities, k, state, known, slots, lossy, goals, rounds)
                for goal in goals:
                    lossy[goal] = state[_DROPPED] > 0
                    slots[goal] = slots[goal] if state[_STEPS] > 0 else -1

    values, exact = np.full(len(roots), np.nan), np.zeros(len(roots), np.bool_)
    slopes, ranks = [0.0][:0], np.full(len(ground.first_outcome), -1)
    state[_STEPS] = max_steps
    for place in range(len(roots)):
        if slots[roots[place]] >= 0 and state[_STEPS] > 0:
            proofs, before = known[slots[roots[place]]], len(slopes)
            values[place] = _union(
                ground.choice, probabilities, state, proofs, ranks, place, slopes
            )
            exact[place] = not lossy[roots[place]] and state[_STEPS] > 0
            if not with_slopes:
                del slopes[before:]
    return values, exact, np.array(slopes)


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
def _settle(
    ground: Ground,
    probabilities: np.ndarray,
    k: int,
    state: np.ndarray,
    known: list[Proofs],
    slots: np.ndarray,
    lossy: np.ndarray,
    goals: np.ndarray,
    max_rounds: int,
) -> None:
    """One component. Round a cycle, proofs grow from none and refutations shrink from all.

    Refutations are sound once they rest, or after as many rounds as there are members.
    """
    refute = goals[0] < 0
    rounds_left = len(goals) if refute else max_rounds
    for sweep in range(1 << 62):
        changed = is_new = False
        for goal in goals if sweep % 2 else goals[::-1]:
            before = known[slots[goal]]
            found = _certain() if refute else before.copy()
            node = max(goal, ~goal)
            for rule in range(ground.first_rule[node], ground.first_rule[node + 1]):
                own = _of_rule(ground, probabilities, k, state, known, slots, lossy, rule, refute)
                if refute:
                    found = _conjoin(ground.choice, probabilities, k, state, found, own)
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
def _of_rule(
    ground: Ground,
    probabilities: np.ndarray,
    k: int,
    state: np.ndarray,
    known: list[Proofs],
    slots: np.ndarray,
    lossy: np.ndarray,
    rule: int,
    refute: bool,
) -> Proofs:
    """A rule's proofs, which need all its parts, or its refutations, which need any one to fail."""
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
            found = _conjoin(ground.choice, probabilities, k, state, found, known[slots[goal]])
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
    """Add a proof, unless one that needs less is there. Those that need more then go."""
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
def _conjoin(
    choice: np.ndarray,
    probabilities: np.ndarray,
    k: int,
    state: np.ndarray,
    some: Proofs,
    others: Proofs,
) -> Proofs:
    if len(some) == 1 and len(some[0][1]) == 0:
        return others  # No caller changes it.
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
                _keep(k, state, best, probability, both[:size])
        if state[_STEPS] <= 0:
            break
    return best


@jit
def _union(
    choice: np.ndarray,
    probabilities: np.ndarray,
    state: np.ndarray,
    proofs: Proofs,
    ranks: np.ndarray,
    root: int,
    slopes: list[float],
) -> float:
    """The probability that one of the proofs holds. Its derivatives are added to ``slopes``.

    The choices are made one by one. All that matters of those so far is which proofs they have
    left alive, so each such set is a state, and the states form a decision diagram.
    """
    if len(proofs) == 0 or len(proofs[0][1]) == 0:
        return float(len(proofs))
    needs, last = _by_choice(choice, proofs, ranks)
    edges = [(0, 0, 0.0, 0)][:0]  # From, outcome, probability, to. NO stands for any other outcome.
    reached, frontier = [0.0, 0.0, 1.0], [np.ones(len(proofs), np.bool_)]
    numbers = {0: _FALSE}
    for rank in range(len(needs)):
        outcomes, rest = [NO], 1.0
        for outcome in needs[rank]:
            if outcome not in outcomes:
                outcomes.append(outcome)
                rest -= probabilities[outcome]
        first, following = len(reached) - len(frontier), frontier[:0]
        for place in range(len(frontier)):
            state[_STEPS] -= len(outcomes) * (10 * _STEPS_PER_PROOF + len(proofs))
            if state[_STEPS] <= 0:
                return np.nan
            for outcome in outcomes:
                alive, key, holds = frontier[place].copy(), 0, False
                for proof in range(len(proofs)):
                    alive[proof] &= needs[rank, proof] == NO or needs[rank, proof] == outcome
                    if alive[proof]:
                        holds |= last[proof] == rank
                        key = _mixed(key + rank * len(proofs) + proof + 1)
                if not holds and key not in numbers:
                    numbers[key] = len(reached)
                    reached.append(0.0)
                    following.append(alive)
                target = _TRUE if holds else numbers[key]
                probability = max(rest, 0.0) if outcome == NO else probabilities[outcome]
                reached[target] += reached[first + place] * probability
                edges.append((first + place, outcome, probability, target))
        frontier = following

    values, otherwise = np.zeros(len(reached)), 0.0
    values[_TRUE] = 1
    for source, _, probability, target in edges[::-1]:
        values[source] += probability * values[target]
    for source, outcome, _, target in edges:
        if outcome == NO:
            otherwise = values[target]
        elif values[target] != otherwise:
            slopes.append(root)
            slopes.append(outcome)
            slopes.append(reached[source] * (values[target] - otherwise))
    return values[_START]


@jit
def _by_choice(
    choice: np.ndarray, proofs: Proofs, ranks: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """``[choices, proofs]`` outcomes, and each proof's last row. ``ranks`` is left all -1."""
    size = 0
    for _, proof in proofs:
        for outcome in proof:
            if ranks[choice[outcome]] < 0:
                ranks[choice[outcome]], size = size, size + 1
    needs, last = np.full((size, len(proofs)), NO), np.zeros(len(proofs), np.int64)
    for place in range(len(proofs)):
        for outcome in proofs[place][1]:
            needs[ranks[choice[outcome]], place] = outcome
            last[place] = max(last[place], ranks[choice[outcome]])
    for _, proof in proofs:
        for outcome in proof:
            ranks[choice[outcome]] = -1
    return needs, last


@jit
def _mixed(number: int) -> int:
    """A 64-bit hash."""
    for _ in range(2):
        number = (number ^ ((number >> 32) & 0xFFFFFFFF)) * 0x2545F4914F6CDD1D
    return number ^ ((number >> 32) & 0xFFFFFFFF)
