"""Each query's search outward from its entity, one hop at a time and within a budget.

A *node* is an entity as one query sees it. Nodes are only ever appended, so a node keeps its row
from hop to hop, and node ``b`` is the entity that query ``b`` starts from.
"""

from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.reasoning.graph.index import Graph

_PRIORITY_BITS, _NODE_BITS = 20, 31
_LOWEST_PRIORITY = -64


class Hop(NamedTuple):
    """The edges of one hop, followed by one from the sink to every node."""

    senders: np.ndarray  # [S] nodes
    edge_index: np.ndarray  # [2, E + nodes]: place in `senders` (S is the sink), and node
    relation: np.ndarray  # [E + nodes], where the sink's is 2R
    log_truth: np.ndarray  # [E + nodes]: of each edge's probability, which adds to its bias
    edges: np.ndarray  # [E]: the graph's numbers for them


class Frontier:
    """In a hop, a query follows at most ``max_edges`` edges and stops at ``max_new`` new nodes."""

    def __init__(self, graph: Graph, starts: np.ndarray, max_edges: int, max_new: int) -> None:
        self.graph = graph
        self.query, self.entity = np.arange(len(starts)), starts.astype(np.int64)
        self._num_queries = len(starts)
        self._max_edges, self._max_new = min(max_edges, len(graph.target)), max_new
        self._node_of = np.full(graph.num_entities, -1, np.int32)

    def advance(self, log_gate: np.ndarray) -> Hop:
        """Follow the edges of the nodes that promise the most for what their edges cost."""
        graph, room = self.graph, self._num_queries * self._max_edges
        senders, links = np.empty(len(self.query), np.int64), np.empty((room, 3), np.int64)
        new = np.empty((room, 2), np.int64)
        num_senders, num_links, num_new = _follow(
            self._by_priority(log_gate - 0.5 * np.log(graph.degree[self.entity] + 1)),
            self.query,
            self.entity,
            graph.start,
            graph.target,
            self._max_edges,
            self._max_new,
            self._node_of,
            senders,
            links,
            new,
        )
        self.query = np.concatenate([self.query, new[:num_new, 0]])
        self.entity = np.concatenate([self.entity, new[:num_new, 1]])

        source, target, edges = links[:num_links].T
        edge_index = np.empty((2, num_links + len(self.query)), np.int64)
        edge_index[0, :num_links], edge_index[0, num_links:] = source, num_senders
        edge_index[1, :num_links], edge_index[1, num_links:] = target, np.arange(len(self.query))
        sinks = np.full(len(self.query), 2 * graph.num_relations)
        relation = np.append(graph.relation[edges], sinks)
        log_truth = np.zeros(len(relation), np.float32)
        log_truth[:num_links] = np.log(graph.truth[graph.triple_of[edges]])
        return Hop(senders[:num_senders], edge_index, relation, log_truth, edges)

    def _by_priority(self, priority: np.ndarray) -> np.ndarray:
        """The nodes by query, best first, then oldest first. Packed keys sort fastest."""
        badness = (priority / _LOWEST_PRIORITY).clip(0, 1) * (2**_PRIORITY_BITS - 1)
        keys = (self.query << _PRIORITY_BITS | badness.astype(np.int64)) << _NODE_BITS
        return np.sort(keys | np.arange(len(keys))) & (2**_NODE_BITS - 1)


@jit
def _follow(
    order: np.ndarray,
    query: np.ndarray,
    entity: np.ndarray,
    start: np.ndarray,
    target: np.ndarray,
    max_edges: int,
    max_new: int,
    node_of: np.ndarray,
    senders: np.ndarray,
    links: np.ndarray,
    new: np.ndarray,
) -> tuple[int, int, int]:
    """Fill ``senders``, ``links`` and ``new``, and count them. ``node_of`` is -1 between calls."""
    num_senders = num_links = num_new = first = 0
    while first < len(order):
        own_query, end = query[order[first]], first
        while end < len(order) and query[order[end]] == own_query:
            node_of[entity[order[end]]] = order[end]
            end += 1

        links_before, new_before = num_links, num_new
        for place in range(first, end):
            if num_new - new_before >= max_new:
                break
            node = order[place]
            degree = start[entity[node] + 1] - start[entity[node]]
            taken = min(degree, max_edges - (num_links - links_before))
            if taken < degree and num_links > links_before:
                continue
            for step in range(taken):  # A hub that exceeds the whole budget sends an even sample.
                edge = start[entity[node]] + (step if taken == degree else step * degree // taken)
                if node_of[target[edge]] < 0:
                    node_of[target[edge]] = len(order) + num_new
                    new[num_new, 0], new[num_new, 1] = own_query, target[edge]
                    num_new += 1
                links[num_links, 0], links[num_links, 1] = num_senders, node_of[target[edge]]
                links[num_links, 2] = edge
                num_links += 1
            senders[num_senders] = node
            num_senders += 1

        for place in range(first, end):
            node_of[entity[order[place]]] = -1
        for place in range(new_before, num_new):
            node_of[new[place, 1]] = -1
        first = end
    return num_senders, num_links, num_new
