"""Ordered decision diagrams over the choices of a ground program (Bryant 1986).

Nothing here recurses, so the depth of a diagram is not limited by the stack, and an operation stops
as soon as its steps run out.
"""

from typing import NamedTuple, cast

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground

# Numba would compile a function once more for each plain constant that it is called with.
AND, OR, NOT, _TRUE, _FALSE = cast("list[int]", np.array([0, 1, 2, TRUE, FALSE], np.int64))
Node = tuple[int, int, int, int, int]
_BOTTOM = -(2**62)  # The rank of TRUE and FALSE.


class Diagrams(NamedTuple):
    """A diagram is the number of its top node, and equal formulas have the same diagram.

    Attributes:
        nodes: ``(rank, outcome, high, low, other)``. A node leads to ``high`` if its choice takes
            that outcome, and else to ``low``, which may ask about an earlier outcome of the same
            choice. ``other`` is where those questions end. Children have lower numbers and ranks.
        slots: a hash table of the nodes' numbers, at most half full.
        results: ``(operation, one, other, result)``. A new one replaces that of its hash.
        ranks: of the choices that have been used so far.
        steps: those that are left, and those taken. Past the last one, results mean nothing.
    """

    nodes: list[Node]
    slots: list[int]
    results: list[tuple[int, int, int, int]]
    ranks: dict[int, int]
    steps: list[int]


@jit
def new_diagrams(steps: int) -> Diagrams:
    ends = [(_BOTTOM, NO, end, end, end) for end in range(2)]
    return Diagrams(ends, [NO] * 64, [(NO, NO, NO, NO)] * 64, {NO: NO}, [steps, 0])


@jit
def of_outcome(diagrams: Diagrams, choice: int, outcome: int) -> int:
    """A choice that is new goes on top of all others, so an effect can point to its cause."""
    if choice not in diagrams.ranks:
        diagrams.ranks[choice] = len(diagrams.ranks)
    return _node(diagrams.nodes, diagrams.slots, diagrams.ranks[choice], outcome, _TRUE, _FALSE)


@jit
def _node(nodes: list[Node], slots: list[int], rank: int, outcome: int, high: int, low: int) -> int:
    other = nodes[low][4] if nodes[low][0] == rank else low
    if high == other:
        return low
    slot = _hash(outcome, high, low) & (len(slots) - 1)
    while slots[slot] != NO:
        if nodes[slots[slot]][1:4] == (outcome, high, low):
            return slots[slot]
        slot = (slot + 1) & (len(slots) - 1)
    slots[slot] = len(nodes)
    nodes.append((rank, outcome, high, low, other))
    if 2 * len(nodes) > len(slots):
        _rehash(nodes, slots)
    return len(nodes) - 1


@jit
def _rehash(nodes: list[Node], slots: list[int]) -> None:
    size = 4 * len(slots)
    slots.clear()
    slots.extend([NO] * size)
    for number, (_, outcome, high, low, _) in enumerate(nodes):
        slot = _hash(outcome, high, low) & (size - 1)
        while slots[slot] != NO:
            slot = (slot + 1) & (size - 1)
        slots[slot] = number


@jit
def _hash(a: int, b: int, c: int) -> int:
    return (a * 0x9E3779B97 + b * 0x5851F42D5 + c * 0x2545F4915) >> 10


@jit
def combined(diagrams: Diagrams, operation: int, one: int, other: int) -> int:
    """Both diagrams are split at the higher of their top nodes, and the halves are combined."""
    nodes, slots, results, _, steps = diagrams
    pending, found = [(one, other, False)], [FALSE]
    while pending and steps[0] >= 0:
        one, other, has_halves = pending.pop()
        rank, outcome = nodes[one if nodes[one][:2] > nodes[other][:2] else other][:2]
        key = operation, one, other
        slot = _hash(*key) & (len(results) - 1)
        result = _at_once(operation, one, other)
        if has_halves:
            low, high = found.pop(), found.pop()
            result = _node(nodes, slots, rank, outcome, high, low)
            results[slot] = operation, one, other, result
        elif result == NO and results[slot][:3] == key:
            result = results[slot][3]
        if result != NO:
            found.append(result)
            continue
        steps[0], steps[1] = steps[0] - 1, steps[1] + 1
        if len(results) < steps[1]:
            results.extend(results.copy())
        high, low = _halves(nodes[one], one, rank, outcome)
        other_high, other_low = _halves(nodes[other], other, rank, outcome)
        pending.extend(((one, other, True), (low, other_low, False), (high, other_high, False)))
    return found[-1]


@jit
def negation(diagrams: Diagrams, formula: int) -> int:
    return combined(diagrams, NOT, formula, _TRUE)


@jit
def _at_once(operation: int, one: int, other: int) -> int:
    """The result where it needs no split, or else NO."""
    if operation == NOT:  # It ignores the other operand.
        return TRUE + FALSE - one if one <= FALSE else NO
    neutral = TRUE if operation == AND else FALSE
    if one > FALSE and other > FALSE:
        return one if one == other else NO
    return other if one == neutral else one if other == neutral else TRUE + FALSE - neutral


@jit
def _halves(node: Node, number: int, rank: int, outcome: int) -> tuple[int, int]:
    """What remains of a node if the choice of this rank takes the outcome, and if it does not."""
    if node[0] != rank:
        return number, number
    return (node[2], node[3]) if node[1] == outcome else (node[4], number)


@jit
def joined(diagrams: Diagrams, operation: int, parts: list[int]) -> int:
    """AND or OR of many, taken in pairs, which is cheap whatever their order."""
    while len(parts) > 1:
        odd = parts[len(parts) // 2 * 2 :]
        pairs = range(0, len(parts) - 1, 2)
        parts = [combined(diagrams, operation, parts[i], parts[i + 1]) for i in pairs] + odd
    return parts[0] if parts else TRUE


@jit
def as_sums(diagrams: Diagrams, ground: Ground, roots: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """``[E, 3]`` edges (node, outcome, child), children first, and the roots among those nodes.

    A node's probability is the sum of ``P(outcome) * P(child)`` over its edges. No probability is
    divided by another, so outcomes of 0 or 1 have exact values and gradients.
    """
    nodes, edges = diagrams.nodes, [(0, 0, 0)][:0]
    numbers = np.zeros(len(nodes), np.int64)  # First 1 for a node that is used, then its number.
    for root in roots:
        numbers[root] = 1
    for node in range(len(nodes) - 1, FALSE, -1):
        if numbers[node]:
            rank, outcome, _, _, other = nodes[node]
            choice, asking = ground.choice[outcome], node
            first, stop = ground.first_outcome[choice], ground.first_outcome[choice + 1]
            for outcome in range(stop - 1, first - 1, -1):
                child = other
                if nodes[asking][:2] == (rank, outcome):
                    child, asking = nodes[asking][2:4]
                if child != FALSE:
                    numbers[child] = 1
                    edges.append((node, outcome, child))
    count = 0
    for node in range(len(nodes)):
        numbers[node], count = count, count + (numbers[node] or node <= FALSE)
    found = np.empty((len(edges), 3), np.int64)
    for place in range(len(edges)):
        node, outcome, child = edges[-1 - place]
        found[place, 0], found[place, 1], found[place, 2] = numbers[node], outcome, numbers[child]
    return found, np.array([numbers[root] for root in roots])
