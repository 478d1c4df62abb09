"""Following a sequence of relations through a graph, never visiting an entity twice.

A *body* is a row of relations, padded with -1.
``edges`` is ``(start, relation, target)`` of a ``Graph``.
"""

import numpy as np

from graphattn.jit import jit
from graphattn.reasoning.graph.index import Graph

MAX_STEPS = 2**18  # Edges that one body may try from one entity. Only hubs get that far.
Edges = tuple[np.ndarray, np.ndarray, np.ndarray]


@jit
def _first_edge(edges: Edges, entity: int, relation: int) -> int:
    """Where the entity's edges of this relation start, or would."""
    low, high = edges[0][entity], edges[0][entity + 1]
    while low < high:
        middle = (low + high) >> 1
        if edges[1][middle] < relation:
            low = middle + 1
        else:
            high = middle
    return low


@jit
def walk(
    edges: Edges,
    body: np.ndarray,
    origin: int,
    goal: int,
    seen: np.ndarray,
    ends: np.ndarray,
    path: np.ndarray,
) -> tuple[int, int]:
    """Put the distinct ends of the body's paths into ``ends``. Count them, and the edges tried.

    ``path`` is ``[2, len(body) + 1]`` of scratch for the entities and edges of the current path.
    On reaching ``goal``, the walk stops with that path in place. ``seen`` is False between calls.
    """
    start, relation, target = edges
    count = steps = depth = 0
    path[0, 0], path[1, 0] = origin, _first_edge(edges, origin, body[0]) - 1
    while depth >= 0 and steps < MAX_STEPS:
        edge = path[1, depth] = path[1, depth] + 1
        if edge == start[path[0, depth] + 1] or relation[edge] != body[depth]:
            depth -= 1
            continue
        steps += 1
        entity, repeated = target[edge], False
        for earlier in range(depth + 1):
            repeated |= path[0, earlier] == entity
        if repeated:
            continue
        if depth + 1 < len(body) and body[depth + 1] >= 0:
            depth += 1
            path[0, depth], path[1, depth] = entity, _first_edge(edges, entity, body[depth]) - 1
        elif not seen[entity]:
            seen[entity], ends[count] = True, entity
            count += 1
            if entity == goal:
                break
    for place in range(count):
        seen[ends[place]] = False
    return count, steps


@jit
def count_pairs(
    edges: Edges,
    head: int,
    body: np.ndarray,
    origins: np.ndarray,
    max_steps: int,
    seen: np.ndarray,
    ends: np.ndarray,
    path: np.ndarray,
) -> tuple[int, int, int, int]:
    """The pairs that the body joins, those of them that ``head`` joins, origins used, and steps."""
    start, relation, target = edges
    pairs = support = used = steps = 0
    while used < len(origins) and steps < max_steps:
        origin = origins[used]
        count, cost = walk(edges, body, origin, -1, seen, ends, path)
        used, steps, pairs = used + 1, steps + cost, pairs + count
        if count:
            for place in range(count):
                seen[ends[place]] = True
            edge = _first_edge(edges, origin, head)
            while edge < start[origin + 1] and relation[edge] == head:
                support += seen[target[edge]]
                edge += 1
            for place in range(count):
                seen[ends[place]] = False
    return pairs, support, used, steps


@jit
def fire(
    edges: Edges,
    bodies: np.ndarray,
    weights: np.ndarray,
    origin: int,
    row_of: np.ndarray,
    reached: np.ndarray,
    votes: np.ndarray,
    seen: np.ndarray,
    ends: np.ndarray,
    path: np.ndarray,
) -> int:
    """List the entities that the bodies reach, and count them. A row of ``votes`` gets the first
    weights to reach its entity, and last the sum of all. ``row_of`` is -1 between calls."""
    last, used = votes.shape[1] - 1, 0
    for rule in range(len(bodies)):
        count, _ = walk(edges, bodies[rule], origin, -1, seen, ends, path)
        for entity in ends[:count]:
            if row_of[entity] < 0:
                row_of[entity], reached[used], votes[used] = used, entity, 0
                used += 1
            row = row_of[entity]
            votes[row, last] += weights[rule]
            for column in range(last):
                if votes[row, column] == 0:
                    votes[row, column] = weights[rule]
                    break
    for entity in reached[:used]:
        row_of[entity] = -1
    return used


class Walker:
    """A graph's edges, with the scratch space for bodies of up to ``longest`` steps."""

    def __init__(self, graph: Graph, longest: int) -> None:
        self.edges = graph.start, graph.relation, graph.target
        size = graph.num_entities
        self.scratch = np.zeros(size, bool), np.empty(size, int), np.empty((2, longest + 1), int)

    def path(self, body: np.ndarray, origin: int, goal: int) -> np.ndarray | None:
        """The edges of one path along ``body`` from ``origin`` to ``goal``, if there is one."""
        count, _ = walk(self.edges, body, origin, goal, *self.scratch)
        _, ends, path = self.scratch
        return path[1, : len(body)].copy() if goal in ends[:count][-1:] else None
