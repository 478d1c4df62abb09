"""Exact probabilities, within a budget of steps. Most facts of a graph need no compilation."""

import math
from heapq import heappop, heappush
from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability import diagrams as dd
from graphattn.logic.probability.cone import (
    Cone,
    Schedule,
    depend_on,
    noisy_or,
    read_once,
    schedule_of,
    totals,
)
from graphattn.logic.probability.forward import forward
from graphattn.logic.probability.ground_program import FALSE, NO, TRUE, Ground

READ_ONCE, GIVEN_UP = -1, -2
_STEPS_PER_PART = 100  # What building on earlier diagrams may cost before a fresh start is tried.
# A diagram's size depends on the order of the choices. Depth first keeps those of one proof
# together, and level by level those of one moment, as in a Markov chain. Many observations of
# such a chain need its first choices on top, and so a diagram that is built forward.
_DEPTH_FIRST, _BY_LEVEL, _FORWARD = range(3)
_Program = tuple[Ground, Cone, Schedule]
_Rules = list[tuple[int, int]]  # Each is a head and one of its rules.


class Budget(NamedTuple):
    """In steps of under a microsecond: for one root in one order, and for all together."""

    each: int
    total: int


class Compiled(NamedTuple):
    """``roots`` has a node of the diagrams for each root, or ``READ_ONCE``, or ``GIVEN_UP``.

    Attributes:
        edges: ``[E, 3]``, as from ``as_sums``.
        once: the mask from ``read_once``.
    """

    roots: np.ndarray
    edges: np.ndarray
    num_nodes: int
    once: np.ndarray


def compile_roots(
    ground: Ground, cone: Cone, roots: np.ndarray, budget: Budget, urgent: np.ndarray, plain: int
) -> Compiled:
    """The ``urgent`` roots come first, and the small ones before the large.

    The nodes from ``plain`` on hold evidence. They always get diagrams, which cannot underflow.
    """
    once = read_once(ground, cone)
    once[plain:] = False
    found = np.where(once, READ_ONCE, GIVEN_UP)
    if once[roots].all():
        return Compiled(found[roots], np.empty((0, 3), np.int64), FALSE + 1, once)
    program = ground, cone, schedule_of(ground, cone)
    own = np.diff(ground.first_rule) + np.diff(ground.first_part[ground.first_rule])
    sizes = totals(ground, cone, own.astype(float), True).clip(max=budget.each).astype(np.int64)
    is_huge = np.bincount(cone.component[cone.order], own[cone.order]) > budget.each
    hopeless = cone.order[is_huge[cone.component[cone.order]]]
    nodes = np.flatnonzero(np.bincount(roots))
    nodes = nodes[~(once | depend_on(ground, cone, hopeless))[nodes]]
    nodes = nodes[np.lexsort((cone.level[nodes], sizes[nodes], ~np.isin(nodes, roots[urgent])))]
    edges, size = [np.empty((0, 3), np.int64)], FALSE + 1
    orders = [_DEPTH_FIRST, _BY_LEVEL, _FORWARD]
    while len(nodes) and budget.total > 0:
        for order in orders:
            if order == _FORWARD:
                more, done, left = _forward(program, int(nodes[0]), plain, budget.total)
            else:
                more, done, left = _compile(program, nodes, sizes, order, budget)
            budget = budget._replace(total=left)
            if len(done):
                shift = size - FALSE - 1
                found[nodes[: len(done)]] = done + shift * (done > FALSE)
                more[:, ::2] += shift * (more[:, ::2] > FALSE)
                edges.append(more)
                size = more[:, 0].max(initial=size - 1) + 1
                nodes = nodes[len(done) :]
                orders.sort(key=order.__ne__)  # What has worked is tried first.
                break
        else:
            nodes = nodes[~depend_on(ground, cone, nodes[:1])[nodes]]
    return Compiled(found[roots], np.concatenate(edges), int(size), once)


def _forward(
    program: _Program, root: int, plain: int, steps: int
) -> tuple[np.ndarray, np.ndarray, int]:
    (ground, cone, _), required = program, np.array([root])
    while (is_conjunction := required >= plain).any():
        parts = ground.bodies(ground.first_rule[required[is_conjunction]])[1]
        required = np.append(required[~is_conjunction], parts)
    nodes = np.maximum(required, ~required)
    rules = _rules_for(program, nodes[cone.level[nodes].argsort(kind="stable")])
    if not rules or any(cone.cyclic[head] for head, _ in rules):
        return np.empty((0, 3), np.int64), np.arange(0), steps - len(rules)
    return forward(ground, rules, required.tolist(), steps)


@jit
def _rules_for(program: _Program, nodes: np.ndarray) -> _Rules:
    return _depth_first(program, list(nodes[::-1]), {FALSE: FALSE})


@jit
def _compile(
    program: _Program, roots: np.ndarray, sizes: np.ndarray, order: int, budget: Budget
) -> tuple[np.ndarray, np.ndarray, int]:
    """``as_sums`` for the roots up to the first that is too costly, and the steps that are left."""
    ground, cone, _ = program
    diagrams, formulas, done, left = dd.new_diagrams(0), {FALSE: FALSE}, [0][:0], budget.total
    steps = diagrams.steps  # Numba drops a write to a field of a local tuple.
    for root in roots:
        allowed = min(left, budget.each, _STEPS_PER_PART * sizes[root] if done else left)
        rules = _depth_first(program, [root], formulas)
        if order != _DEPTH_FIRST:  # The nodes that need nothing wait for their first use.
            heap = [(-cone.level[root], root)]
            for head, _ in rules:
                if cone.level[head]:
                    heappush(heap, (-cone.level[head], head))
            rules = _depth_first(program, [heappop(heap)[1] for _ in heap.copy()], formulas)
        steps[0] = allowed - len(rules)
        _define(program, diagrams, formulas, rules)
        left -= allowed - steps[0]
        if steps[0] < 0:
            break
        done.append(formulas.setdefault(root, FALSE))
    edges, nodes = dd.as_sums(diagrams, ground, done)
    return edges, nodes, left


@jit
def _depth_first(program: _Program, nodes: list[int], formulas: dict[int, int]) -> _Rules:
    """The rules that the nodes still need, from the last node to the first.

    Each rule comes after those of its parts, of which the deepest goes first.
    """
    ground, cone, (rules, heads, bounds) = program
    pending, found, seen = [(node, NO) for node in nodes], [(0, 0)][:0], {NO: NO}
    while pending:
        node, rule = pending.pop()
        own = cone.component[node]
        if rule != NO:
            found.append((node, rule))
        elif node not in formulas and own not in seen:
            seen[own] = node
            for turn in range(bounds[own + 1] - 1, bounds[own] - 1, -1):
                rule, deepest = rules[turn], FALSE
                pending.append((heads[turn], rule))
                parts = ground.parts[ground.first_part[rule] : ground.first_part[rule + 1]]
                for part in parts[::-1]:
                    needed = max(part, ~part)
                    pending.append((needed, NO))
                    deepest = needed if cone.level[needed] >= cone.level[deepest] else deepest
                pending.append((deepest, NO))
    return found


@jit
def _define(
    program: _Program, diagrams: dd.Diagrams, formulas: dict[int, int], rules: _Rules
) -> None:
    """Give the rules' heads their formulas: the least fixpoint, in every world at once.

    Round a cycle, the first rules come to rest before a later one is tried. On the way there are
    then only the fixpoints of smaller programs, whose diagrams are small too.
    """
    ground, cone, _ = program
    readers, newest = [(NO, NO)], {NO: 0}  # For each node of a cycle, a linked list of rules.
    pending, is_pending = list(range(len(rules))), np.ones(len(rules), np.bool_)
    reached, proofs, steps = -1, {NO: NO}, diagrams.steps
    while pending and steps[0] >= 0:
        place = heappop(pending)
        (head, rule), known = rules[place], [0][:0]
        for part in ground.parts[ground.first_part[rule] : ground.first_part[rule + 1]]:
            formula = formulas.setdefault(max(part, ~part), FALSE)
            known.append(formula if part >= 0 else dd.negation(diagrams, formula))
            if place > reached and part >= 0 and cone.component[part] == cone.component[head]:
                readers.append((place, newest.setdefault(part, 0)))
                newest[part] = len(readers) - 1
        outcome = ground.outcome[rule]
        if outcome != NO:
            known.append(dd.of_outcome(diagrams, ground.choice[outcome], outcome))
        reached, is_pending[place] = max(reached, place), False
        before = formulas.setdefault(head, FALSE)
        steps[0] -= len(known)
        proofs[rule] = dd.joined(diagrams, dd.AND, known)
        if cone.cyclic[head]:
            formulas[head] = dd.combined(diagrams, dd.OR, before, proofs[rule])
        elif rule + 1 == ground.first_rule[head + 1]:
            known = [proofs[each] for each in range(ground.first_rule[head], rule + 1)]
            formulas[head] = dd.joined(diagrams, dd.OR, known)
        link = newest[head] if formulas[head] != before and head in newest else 0
        while link:
            reader, link = readers[link]
            if not is_pending[reader]:
                is_pending[reader] = True
                heappush(pending, reader)


def evaluate(
    ground: Ground, cone: Cone, roots: np.ndarray, compiled: Compiled, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each root's probability as ``value * 2 ** exponent``, and each edge's share of its node's.

    The value is NaN where the root was given up.
    """
    values = np.where(compiled.once, noisy_or(ground, cone, probabilities), np.nan)[roots]
    exponents, shares = np.zeros(len(roots), np.int64), np.empty(0)
    if (chosen := compiled.roots >= 0).any():
        sums, scales, shares = _sums(compiled.edges, compiled.num_nodes, probabilities)
        nodes = compiled.roots[chosen]
        values[chosen], exponents[chosen] = sums[nodes], scales[nodes]
    return values, exponents, shares


@jit
def _sums(
    edges: np.ndarray, num_nodes: int, probabilities: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each node has an exponent of its own, so a thousand observations do not underflow."""
    values, exponents = np.zeros(num_nodes), np.zeros(num_nodes, np.int64)
    values[TRUE] = 1
    for node, outcome, child in edges:
        term, exponent = math.frexp(probabilities[outcome] * values[child])
        if term > 0:
            exponent += exponents[child]
            top = max(exponent, exponents[node]) if values[node] else exponent
            before = math.ldexp(values[node], exponents[node] - top)
            values[node], exponents[node] = before + math.ldexp(term, exponent - top), top
    shares = np.zeros(len(edges))
    for edge, (node, outcome, child) in enumerate(edges):
        if values[node]:
            share = probabilities[outcome] * values[child] / values[node]
            shares[edge] = math.ldexp(share, exponents[child] - exponents[node])
    return values, exponents, shares
