"""The network's shape, chosen from the graph and its validation triples."""

import numpy as np

from graphattn.reasoning.attention.network import Shape
from graphattn.reasoning.graph import Graph

_MIN_DEPTH, _MAX_DEPTH = 3, 6
_SAMPLED_PAIRS = 128


def shape_for(graph: Graph, valid: np.ndarray) -> Shape:
    """One hop deeper than nine in ten of the validation answers lie, of those within reach."""
    pairs = valid[:: -(-len(valid) // _SAMPLED_PAIRS), ::2]
    hops = [found for pair in pairs if (found := _distance(graph, *pair))]
    depth = np.quantile(hops, 0.9, method="higher") + 1 if hops else 0
    return Shape(graph.num_relations, int(np.clip(depth, _MIN_DEPTH, _MAX_DEPTH)))


def _distance(graph: Graph, first: int, last: int) -> int | None:
    """By a search from both ends, which always grows the cheaper side."""
    sides, fronts = np.zeros((2, graph.num_entities), bool), [np.array([first]), np.array([last])]
    sides[0, first] = sides[1, last] = True
    for hops in range(1, _MAX_DEPTH + 1):
        side = int(graph.degree[fronts[1]].sum() < graph.degree[fronts[0]].sum())
        reached = graph.target[graph.edges_of(fronts[side])[1]]
        if sides[1 - side, reached].any():
            return hops
        fronts[side] = np.unique(reached[~sides[side, reached]])
        sides[side, reached] = True
    return None
