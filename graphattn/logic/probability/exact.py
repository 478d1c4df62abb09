"""Exact probabilities, within a budget of steps. Most facts of a graph need no compilation."""

from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability.cone import Cone, noisy_or, read_once, totals
from graphattn.logic.probability.diagrams import STEPS_PER_CALL, Diagrams, Order, TooCostly
from graphattn.logic.probability.ground import FALSE, TRUE, Ground

READ_ONCE, GIVEN_UP = -1, -2
_STEPS_PER_PART = 100  # What building on earlier diagrams may cost before a fresh start is tried.


class Budget(NamedTuple):
    """In steps of about a microsecond: for one attempt at one root, and for all together."""

    each: int
    total: int


class Compiled(NamedTuple):
    """``roots`` has a node of the diagrams for each root, or ``READ_ONCE``, or ``GIVEN_UP``.

    Attributes:
        edges: ``[E, 3]``, as in ``Diagrams``.
        once: the mask from ``read_once``.
    """

    roots: np.ndarray
    edges: np.ndarray
    num_nodes: int
    once: np.ndarray


def compile_roots(
    ground: Ground,
    cone: Cone,
    roots: np.ndarray,
    budget: Budget,
    *,
    urgent: np.ndarray | None = None,
    all_or_nothing: bool = False,
) -> Compiled:
    """The ``urgent`` roots come first, and the small ones before the large."""
    once = read_once(ground, cone)
    found = np.where(once[roots], READ_ONCE, GIVEN_UP)
    if once[roots].all():
        return Compiled(found, np.empty((0, 3), np.int64), FALSE + 1, once)
    own = np.diff(ground.first_rule) + np.diff(ground.first_part[ground.first_rule])
    sizes = totals(ground, cone, own.astype(float))[roots].clip(max=budget.each)
    diagrams = Diagrams(ground, cone)
    costs = STEPS_PER_CALL * np.bincount(cone.component[cone.order], own[cone.order])
    diagrams.hopeless.update(np.flatnonzero(costs > budget.each).tolist())
    keys = (cone.level[roots], sizes) if urgent is None else (cone.level[roots], sizes, ~urgent)
    order = np.lexsort(keys)
    for place in order[found[order] == GIVEN_UP].tolist():
        if diagrams.steps >= budget.total:
            break
        root = int(roots[place])
        if cone.component[root] not in diagrams.hopeless:
            found[place] = _compile(diagrams, root, int(sizes[place]), budget)
        if found[place] == GIVEN_UP:
            diagrams.hopeless.add(int(cone.component[root]))
            if all_or_nothing:
                break
    return Compiled(found, np.array(diagrams.edges).reshape(-1, 3), diagrams.num_nodes, once)


def _compile(diagrams: Diagrams, root: int, size: int, budget: Budget) -> int:
    """First in the order of choices that is there, then in each order of the root's own."""
    for order in (None, *Order):
        steps = budget.each
        if order is not None:
            diagrams.restart(order)
        elif diagrams.is_fresh:
            continue
        else:
            steps = min(steps, _STEPS_PER_PART * size)
        try:
            return diagrams.compile(root, min(steps, budget.total - diagrams.steps))
        except TooCostly:
            pass
    diagrams.restart()
    return GIVEN_UP


def evaluate(
    ground: Ground, cone: Cone, roots: np.ndarray, compiled: Compiled, probabilities: np.ndarray
) -> np.ndarray:
    """Each root's probability, or NaN where it was given up."""
    values = np.where(compiled.once, noisy_or(ground, cone, probabilities), np.nan)[roots]
    if (in_diagrams := compiled.roots >= 0).any():
        sums = _sums(compiled.edges, compiled.num_nodes, probabilities)
        values[in_diagrams] = sums[compiled.roots[in_diagrams]]
    return values


@jit
def _sums(edges: np.ndarray, num_nodes: int, probabilities: np.ndarray) -> np.ndarray:
    values = np.zeros(num_nodes)
    values[TRUE] = 1
    for edge in edges:
        values[edge[0]] += probabilities[edge[1]] * values[edge[2]]
    return values
