"""The strongly connected parts of a ground program, and how deep each lies."""

import numpy as np

from graphattn.jit import jit


@jit
def levels(
    starts: np.ndarray, needs: np.ndarray, roots: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Tarjan's algorithm from ``roots``; node ``n`` needs ``needs[starts[n] : starts[n + 1]]``.

    Returns each node's level, whether it lies on a cycle, and the number of its part. A node that
    needs nothing has level 0, and any other lies above all that it needs outside its cycle. A part
    has a higher number than those that it needs. Where no root needs a node, both are -1.
    """
    size = len(starts) - 1
    level = np.full(size, -1, np.int64)  # Stays -1 until the node's part is complete.
    cyclic = np.zeros(size, np.bool_)
    component = np.full(size, -1, np.int64)
    visit = np.zeros(size, np.int32)
    reach = np.zeros(size, np.int32)
    floor = np.zeros(size, np.int32)
    path = np.empty(size, np.int32)
    waiting = np.empty(size, np.int32)
    cursor = starts[:-1].copy()
    visits = num_waiting = num_components = 0
    for root in roots:
        depth = 0 if visit[root] == 0 else -1
        path[0] = root
        while depth >= 0:
            node = path[depth]
            if visit[node] == 0:
                visits += 1
                visit[node] = reach[node] = visits
                waiting[num_waiting] = node
                num_waiting += 1
            if cursor[node] < starts[node + 1]:
                needed = needs[cursor[node]]
                if visit[needed] == 0:  # The edge is looked at again on the way back.
                    depth += 1
                    path[depth] = needed
                    continue
                cursor[node] += 1
                if level[needed] >= 0:
                    floor[node] = max(floor[node], level[needed] + 1)
                else:
                    reach[node] = min(reach[node], reach[needed])
                    cyclic[node] = True
                continue
            depth -= 1
            if reach[node] == visit[node]:
                first, highest = num_waiting - 1, floor[node]
                while waiting[first] != node:
                    highest = max(highest, floor[waiting[first]])
                    first -= 1
                for member in range(first, num_waiting):
                    level[waiting[member]] = highest
                    component[waiting[member]] = num_components
                num_waiting = first
                num_components += 1
    return level, cyclic, component
