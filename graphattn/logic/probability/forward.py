"""A diagram built from the top down, as by the forward algorithm of a hidden Markov model.

The rules are taken in order. All that matters of the choices so far is which nodes and outcomes
hold among those that later rules read, so each such set becomes one node of the diagram.
"""

from collections import defaultdict
from itertools import count

import numpy as np

from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground

_MAX_STATES = 2000
_STEPS_PER_STATE, _STEPS_PER_RULE, _STEPS_PER_CALL = 3, 20, 500


def forward(
    ground: Ground, rules: list[tuple[int, int]], required: list[int], steps: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """``as_sums`` for the conjunction of the ``required`` parts, and the steps that are left.

    ``rules`` are (head, rule) pairs without a cycle. There is no root if they are too costly.
    """
    bodies = [ground.parts[slice(*ground.first_part[r : r + 2])].tolist() for _, r in rules]
    outcomes = ground.outcome[[rule for _, rule in rules]].tolist()
    # A state holds nodes, and outcomes as their complements.
    choices = [[~each for each in ground.alternatives(outcome)] for outcome in outcomes]
    last_read, last_rule = dict[int, int](), {}
    for place, (head, _) in enumerate(rules):
        last_rule[head] = place
        last_read |= dict.fromkeys(
            [head, *choices[place], *(max(p, ~p) for p in bodies[place])], place
        )
    unread, checks = defaultdict(set), defaultdict(list)
    for item, place in last_read.items():
        unread[place].add(item)
    for part in required:
        checks[last_rule.get(max(part, ~part), 0)].append(part)

    numbers, links = count(1), []
    steps -= _STEPS_PER_CALL + _STEPS_PER_RULE * len(rules)
    states = {frozenset[int](): 0}
    for place, (head, _) in enumerate(rules):
        following: dict[frozenset[int], int] = defaultdict(numbers.__next__)
        for state, node in states.items():
            applies, branches = head not in state and _hold(bodies[place], state), [(NO, state)]
            if applies and choices[place] and state.isdisjoint(choices[place]):
                branches = [(~each, state | {each}) for each in choices[place]]
            for outcome, new in branches:
                if applies and (outcomes[place] == NO or ~outcomes[place] in new):
                    new |= {head}
                if _hold(checks[place], new):
                    links.append((node, outcome, following[new - unread[place]]))
        states, steps = following, steps - _STEPS_PER_STATE * len(states)
        if steps < 0 or len(states) > _MAX_STATES:
            return np.empty((0, 3), np.int64), np.arange(0), steps

    final, edges, numbers = dict.fromkeys(states.values(), TRUE), [], count(FALSE + 1)
    for node, outcome, child in reversed(links):
        if child in final and outcome == NO:
            final[node] = final[child]
        elif child in final:
            final[node] = final.get(node) or next(numbers)
            edges.append((final[node], outcome, final[child]))
    return np.array(edges, np.int64).reshape(-1, 3), np.array([final.get(0, FALSE)]), steps


def _hold(parts: list[int], state: frozenset[int]) -> bool:
    return all(part in state if part >= 0 else ~part not in state for part in parts)
