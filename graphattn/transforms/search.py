"""Breadth-first search and random walks from every node, at a cost that follows what they reach."""

import numpy as np
from numpy.typing import NDArray

from graphattn.jit import jit

Ids = NDArray[np.integer]  # 32 bits where there is a choice: the search waits mostly for the cache.


@jit
def group_by_source(source: Ids, target: Ids, num_nodes: int) -> tuple[Ids, Ids]:
    """Counting sort: node ``j`` points to ``neighbours[start[j]:start[j + 1]]``."""
    start = np.zeros(num_nodes + 2, np.uint32)
    for j in source:
        start[j + 2] += 1
    for j in range(num_nodes):
        start[j + 2] += start[j + 1]
    neighbours = np.empty(len(source), np.uint32)
    for e in range(len(source)):
        neighbours[start[source[e] + 1]] = target[e]
        start[source[e] + 1] += 1
    return start, neighbours


@jit
def find_new_pairs(
    start: Ids,
    neighbours: Ids,
    graph_start: Ids,
    max_distance: int,
    unreachable_too: bool,
    limit: int,
    sources: Ids,
    targets: Ids,
    distances: Ids,
) -> int:
    """Count the pairs within ``max_distance`` that no edge joins, and stop once past ``limit``.

    They are written to the last three arrays as far as those have room. If the count is
    larger, call again with more.
    """
    seen_from = np.full(graph_start[-1], -1, np.int32)
    queue = np.empty(graph_start[-1] + 1, np.uint32)
    count = 0
    for graph in range(len(graph_start) - 1):
        first, last = graph_start[graph], graph_start[graph + 1]
        for j in range(first, last):
            seen_from[j], queue[0] = j, j
            begin, end, distance = 0, 1, 0
            has_loop = False
            for place in range(start[j], start[j + 1]):
                has_loop |= neighbours[place] == j
            while begin < end:  # queue[begin:end] holds the nodes at this distance.
                if distance > 1 or (distance == 0 and not has_loop):
                    if count + end - begin <= len(sources):
                        for place in range(begin, end):
                            pair = count + place - begin
                            sources[pair], targets[pair] = j, queue[place]
                            distances[pair] = distance
                    count += end - begin
                tail = end
                if distance < max_distance:
                    for place in range(begin, end):
                        if tail == last - first:  # Everything is found.
                            break
                        for edge in range(start[queue[place]], start[queue[place] + 1]):
                            i = neighbours[edge]
                            queue[tail] = i
                            tail += seen_from[i] != j
                            seen_from[i] = j
                begin, end, distance = end, tail, distance + 1
            for i in range(first, last if unreachable_too else first):
                if seen_from[i] != j:
                    if count < len(sources):
                        sources[count], targets[count], distances[count] = j, i, -1
                    count += 1
            if count > limit:
                return count
    return count


@jit
def find_paths(
    start: Ids,
    edge_ids: Ids,
    edge_targets: Ids,
    edge_types: Ids,
    max_distance: int,
    sources: Ids,
    targets: Ids,
    paths: Ids,
) -> None:
    """Write to ``paths`` the first edge types on a shortest path between each pair, if it has one.

    Node ``j`` has the edges ``edge_ids[start[j]:start[j + 1]]``, and the pairs are sorted by
    source. Of several shortest paths, the one whose types sort first counts, so that the result
    does not depend on how nodes and edges are numbered.
    """
    num_nodes, width = len(start) - 2, paths.shape[1]
    seen_from, depth = np.full(num_nodes, -1, np.int32), np.empty(num_nodes, np.int32)
    best, queue = np.empty((num_nodes, width), np.int32), np.empty(num_nodes, np.int32)
    for pair in range(len(sources)):
        j = sources[pair]
        if pair == 0 or j != sources[pair - 1]:
            seen_from[j], depth[j], best[j], queue[0] = j, 0, -1, j
            begin, end = 0, 1
            while begin < end and depth[queue[begin]] < max_distance:
                node = queue[begin]
                begin, step = begin + 1, depth[node]
                for edge in edge_ids[start[node] : start[node + 1]]:
                    i, kind = edge_targets[edge], edge_types[edge]
                    if seen_from[i] != j:
                        seen_from[i], depth[i], queue[end] = j, step + 1, i
                        end += 1
                    elif depth[i] <= step or not _sorts_first(best[node], step, kind, best[i]):
                        continue
                    best[i] = best[node]
                    best[i, step : step + 1] = kind
        if seen_from[targets[pair]] == j:
            paths[pair] = best[targets[pair]]


@jit
def _sorts_first(path: Ids, length: int, kind: int, other: Ids) -> bool:
    """Whether ``path[:length]``, followed by ``kind``, comes before ``other``."""
    for step in range(min(length, len(path))):
        if path[step] != other[step]:
            return path[step] < other[step]
    return length < len(path) and kind < other[length]


@jit
def walk_at_random(
    start: Ids,
    neighbours: Ids,
    pair_start: Ids,
    pair_ids: Ids,
    targets: Ids,
    walks: NDArray[np.float32],
    returns: NDArray[np.float32],
) -> None:
    """``walks[pair, k]`` becomes the probability that ``k`` steps lead from the pair's source to
    its target, and ``returns[j, k]`` that they lead from ``j`` to itself.

    Node ``j`` is the source of the pairs ``pair_ids[pair_start[j]:pair_start[j + 1]]``. A walk
    that meets a node without edges ends there.
    """
    num_nodes, length = returns.shape
    now, later = np.zeros(num_nodes), np.zeros(num_nodes)
    seen_from, reached = np.full(num_nodes, -1, np.int32), np.empty(num_nodes + 1, np.uint32)
    for j in range(num_nodes):
        seen_from[j], reached[0], now[j], count = j, j, 1.0, 1
        for step in range(length):
            returns[j, step] = now[j]
            for pair in pair_ids[pair_start[j] : pair_start[j + 1]]:
                walks[pair, step] = now[targets[pair]]
            for node in reached[:count]:
                here, now[node] = now[node], 0.0
                for edge in range(start[node], start[node + 1] if step < length - 1 else 0):
                    i = reached[count] = neighbours[edge]
                    later[i] += here / (start[node + 1] - start[node])
                    count += seen_from[i] != j
                    seen_from[i] = j
            now, later = later, now
