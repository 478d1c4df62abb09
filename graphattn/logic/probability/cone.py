"""The part of a ground program that some nodes need, in an order in which it can be evaluated."""

from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability.ground_program import NO, Ground, ranges, starts
from graphattn.logic.probability.levels import levels

_MAX_VISITS = 200_000_000  # For finding the nodes that are read once: about a second.


class Cone(NamedTuple):
    """``order[bounds[c] : bounds[c + 1]]`` is strongly connected component ``c``.

    A component needs only earlier ones. The other arrays have a value for each node.
    """

    order: np.ndarray
    bounds: np.ndarray
    component: np.ndarray
    level: np.ndarray
    cyclic: np.ndarray


def cone_of(ground: Ground, roots: np.ndarray) -> Cone:
    level, cyclic, component = levels(*ground.needs, roots.astype(np.int64))
    order = np.flatnonzero(component >= 0)
    order = order[np.argsort(component[order], kind="stable")]
    return Cone(order, starts(np.bincount(component[order])), component, level, cyclic)


class Schedule(NamedTuple):
    """``rules[bounds[c] : bounds[c + 1]]`` are those of component ``c``, beside their ``heads``."""

    rules: np.ndarray
    heads: np.ndarray
    bounds: np.ndarray


def schedule_of(ground: Ground, cone: Cone) -> Schedule:
    """Round a cycle, a rule's turn comes with the last of its nodes, taken breadth first."""
    order, place = cone.order.copy(), np.zeros(ground.num_nodes, np.int64)
    if cone.cyclic.any():
        _order_cycles(ground, cone._replace(order=order), ~cone.cyclic)
    counts, place[order] = np.diff(ground.first_rule)[order], np.arange(len(order))
    rules, heads = ranges(ground.first_rule[order], counts), order.repeat(counts)
    turns, lengths = place[ground.heads], np.diff(ground.first_part)
    np.maximum.at(turns, np.arange(len(turns)).repeat(lengths), place[ground.needs[1]])
    by_turn = np.argsort(turns[rules], kind="stable")
    return Schedule(rules[by_turn], heads[by_turn], starts(counts)[cone.bounds])


@jit
def _order_cycles(ground: Ground, cone: Cone, is_listed: np.ndarray) -> None:
    """List each cycle breadth first, from where truth enters it, so neighbours stay together."""
    first_rule, first_part, parts = ground.first_rule, ground.first_part, ground.parts
    for own in range(len(cone.bounds) - 1):
        members, count = cone.order[cone.bounds[own] : cone.bounds[own + 1]], 1
        source = members[0]
        for node in members[::-1]:
            for rule in range(first_rule[node], first_rule[node + 1]):
                enters = True
                for part in parts[first_part[rule] : first_part[rule + 1]]:
                    enters &= part < 0 or cone.component[part] != own
                source = node if enters else source
        members[0], is_listed[source] = source, True
        for node in members:
            for part in parts[first_part[first_rule[node]] : first_part[first_rule[node + 1]]]:
                if part >= 0 and cone.component[part] == own and not is_listed[part]:
                    members[count], is_listed[part] = part, True
                    count += 1


@jit
def totals(ground: Ground, cone: Cone, own: np.ndarray, add: bool) -> np.ndarray:
    """For each node, the sum of ``own`` over all that it needs, as often as it is needed.

    Without ``add``, it is the greatest in place of the sum.
    """
    total = np.zeros(len(own))
    for component in range(len(cone.bounds) - 1):
        members, amount = cone.order[cone.bounds[component] : cone.bounds[component + 1]], 0.0
        for node in members:
            amount = amount + own[node] if add else max(amount, own[node])
            first, stop = ground.first_rule[node], ground.first_rule[node + 1]
            for part in ground.parts[ground.first_part[first] : ground.first_part[stop]]:
                below = total[max(part, ~part)]
                amount = amount + below if add else max(amount, below)
        for node in members:
            total[node] = amount
    return total


def depend_on(ground: Ground, cone: Cone, nodes: np.ndarray) -> np.ndarray:
    """A mask of the cone's nodes that are among ``nodes``, or need one of them."""
    own = np.zeros(ground.num_nodes)
    own[nodes] = 1
    return totals(ground, cone, own, False) > 0


@jit
def read_once(ground: Ground, cone: Cone) -> np.ndarray:
    """A mask of the nodes under which no node and no choice occurs twice.

    All their rules and parts are independent, so their probability is their noisy-or.
    """
    uses = np.zeros(len(ground.first_outcome), np.int64)
    for outcome in ground.outcome:
        if outcome != NO:
            uses[ground.choice[outcome]] += 1
    once = np.zeros(len(cone.level), np.bool_)
    node_seen, choice_seen = np.full(len(once), -1), np.full(len(uses), -1)
    pending, visits_left = np.empty(len(once), np.int64), _MAX_VISITS
    for root in cone.order:
        first, stop = ground.first_rule[root], ground.first_rule[root + 1]
        parts = ground.parts[ground.first_part[first] : ground.first_part[stop]]
        is_once, may_repeat = not cone.cyclic[root], len(parts) > 1
        for part in parts:
            is_once &= once[max(part, ~part)]
        for outcome in ground.outcome[first:stop]:
            may_repeat |= outcome != NO and uses[ground.choice[outcome]] > 1
        pending[0], size = root, int(may_repeat)
        while size and is_once:
            size -= 1
            first, stop = ground.first_rule[pending[size]], ground.first_rule[pending[size] + 1]
            visits_left -= 1 + stop - first
            is_once = visits_left > 0
            for outcome in ground.outcome[first:stop]:
                if outcome != NO:
                    is_once &= choice_seen[ground.choice[outcome]] != root
                    choice_seen[ground.choice[outcome]] = root
            for part in ground.parts[ground.first_part[first] : ground.first_part[stop]]:
                node = max(part, ~part)
                if node_seen[node] == root:
                    is_once = False
                    break
                node_seen[node], pending[size] = root, node
                size += 1
        once[root] = is_once
    return once


@jit
def noisy_or(ground: Ground, cone: Cone, probabilities: np.ndarray) -> np.ndarray:
    """Each node's value if all were independent. It means nothing on or above a cycle."""
    values = np.zeros(len(cone.level))
    for node in cone.order:
        for rule in range(ground.first_rule[node], ground.first_rule[node + 1]):
            truth = 1.0 if ground.outcome[rule] == NO else probabilities[ground.outcome[rule]]
            for part in ground.parts[ground.first_part[rule] : ground.first_part[rule + 1]]:
                truth *= values[part] if part >= 0 else 1 - values[~part]
            if truth > 0 or values[node] > 0:
                values[node] = 1.0 if truth == 1 else values[node] + truth * (1 - values[node])
    return values
