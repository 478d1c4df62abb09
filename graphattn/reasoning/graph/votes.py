"""The network's input about the answers to ``q(h, ?)``: how well four kinds of short rule vote
for each, by counts that are made as the query is asked.

====================  =========================================================================
``ONE_STEP``          ``q(X, Y) :- r(X, Y).``
``TWO_STEPS``         ``q(X, Y) :- r(X, A), s(A, Y).``
``LIKE_HEAD``         ``q(X, c) :- r(X, d).`` What shares an edge with ``h`` has the answer ``c``.
``LIKE_ANSWERS``      ``q(h, Y) :- r(Y, d).`` The known answers of ``h`` tend to share an edge.
====================  =========================================================================

The last two are AnyBURL's rules with constants (Meilicke et al. 2019). Every loop is bounded, and
takes its share of a hub's edges at even steps.
"""

from typing import NamedTuple

import numpy as np

from graphattn.jit import jit
from graphattn.reasoning.graph.index import Groups, bisect
from graphattn.reasoning.graph.statistics import DOUBT, ShortRules, Statistics

ONE_STEP, TWO_STEPS, LIKE_HEAD, LIKE_ANSWERS = range(4)
NUM_VOTES = 10  # For each kind of rule the best confidence and the sum, then these two:
_COMMON_NEIGHBOURS, _NEAREST_NEIGHBOURS = 8, 9
_MAX_VOTED, _MAX_KEPT = 8192, 384
_MAX_STEPS, _MAX_EDGES, _MAX_PEERS, _MAX_ANSWERS = 40_000, 48, 96, 24
_FAINT = 0.004  # A confidence that is not worth the walk.


class Ballot(NamedTuple):
    """Scratch space. An entity that has got a vote has row ``row_of[entity]``; row 0 is a bin."""

    row_of: np.ndarray  # [N]
    entity: np.ndarray  # [_MAX_VOTED]. Entry 0 counts the rows in use.
    votes: np.ndarray  # [_MAX_VOTED, NUM_VOTES]


class Voter:
    def __init__(self, statistics: Statistics) -> None:
        self._statistics, size = statistics, statistics.graph.num_entities
        votes, entity = np.zeros((_MAX_VOTED, NUM_VOTES), np.float32), np.zeros(_MAX_VOTED, int)
        self._ballot = Ballot(np.zeros(size, np.int32), entity, votes)
        self._weights = np.zeros(size, np.float32)

    def __call__(self, head: int, relation: int) -> tuple[np.ndarray, np.ndarray]:
        """The new answers with the strongest votes, sorted, and ``[n, NUM_VOTES]`` for them."""
        groups, ballot = self._statistics.graph.groups, self._ballot
        _by_paths(groups, self._statistics.rules(relation), head, ballot)
        _like_head(groups, head, relation, self._weights, ballot)
        known = _like_answers(groups, head, relation, ballot)
        used = slice(1, ballot.entity[0] + 1)
        entities, votes = ballot.entity[used], ballot.votes[used]
        strength = votes[:, :8:2].sum(1) + 0.1 * votes[:, 1:8:2].sum(1) + 0.1 * votes[:, 8:].sum(1)
        rows = ballot.row_of[known]
        strength[rows[rows > 0] - 1] = 0
        bar = np.partition(strength, -_MAX_KEPT)[-_MAX_KEPT] if len(votes) > _MAX_KEPT else 0
        kept = np.flatnonzero(strength > bar)
        kept = kept[np.argsort(entities[kept])]
        result = entities[kept], votes[kept]
        ballot.row_of[entities] = votes[:] = ballot.entity[0] = 0
        return result


@jit
def _row(ballot: Ballot, entity: int) -> int:
    if not ballot.row_of[entity] and ballot.entity[0] + 1 < len(ballot.entity):
        ballot.entity[0] += 1
        ballot.row_of[entity], ballot.entity[ballot.entity[0]] = ballot.entity[0], entity
    return ballot.row_of[entity]


@jit
def _vote(ballot: Ballot, kind: int, entity: int, support: int, paths: int) -> None:
    row, weight = _row(ballot, entity), support / (paths + DOUBT)
    ballot.votes[row, 2 * kind + 1] += weight
    if weight > ballot.votes[row, 2 * kind]:
        ballot.votes[row, 2 * kind] = weight


@jit
def _stride(count: int, most: int) -> int:
    return max(1, (count + most - 1) // most)


@jit
def _by_paths(graph: Groups, rules: ShortRules, head: int, ballot: Ballot) -> None:
    start, target = graph.start, graph.target
    allowed = _MAX_STEPS // max(graph.first[head + 1] - graph.first[head], 1)
    for group in range(graph.first[head], graph.first[head + 1]):
        first, steps = graph.relation[group], 0
        support, paths = rules.one_step[first]
        for edge in range(start[group], min(start[group + 1], start[group] + allowed)):
            if support and target[edge] != head:
                _vote(ballot, ONE_STEP, target[edge], support, paths)
        size = start[group + 1] - start[group]
        for edge in range(start[group], start[group + 1], _stride(size, _MAX_EDGES)):
            middle = target[edge]
            if middle == head or steps > allowed:
                continue
            degree = start[graph.first[middle + 1]] - start[graph.first[middle]]
            for onward in range(graph.first[middle], graph.first[middle + 1]):
                low, high = rules.start[first], rules.start[first + 1]
                rule = bisect(rules.second, low, high, graph.relation[onward])
                support = rules.two_steps[rule, 0] if rule >= 0 else 0
                paths = rules.two_steps[rule, 1] if rule >= 0 else 0
                steps += 1
                if support <= _FAINT * paths and degree > _MAX_EDGES:
                    continue
                size = start[onward + 1] - start[onward]
                for last in range(start[onward], start[onward + 1], _stride(size, _MAX_PEERS)):
                    steps += 1
                    if target[last] != head and target[last] != middle:
                        _vote(ballot, TWO_STEPS, target[last], support, paths)
                        if degree <= _MAX_EDGES:
                            row = _row(ballot, target[last])
                            ballot.votes[row, _COMMON_NEIGHBOURS] += 1 / degree


@jit
def _like_head(
    graph: Groups, head: int, relation: int, likeness: np.ndarray, ballot: Ballot
) -> None:
    """Peers share an edge with the head. ``likeness``, ``[N]``, is 0 between calls."""
    start, target = graph.start, graph.target
    support, answered = np.zeros(_MAX_VOTED, np.int64), np.empty(_MAX_VOTED, np.int64)
    peers, num_peers = np.empty((_MAX_EDGES * _MAX_PEERS, 2), np.int64), 0
    low, high = start[graph.first[head]], start[graph.first[head + 1]]
    for edge in range(low, high, _stride(high - low, _MAX_EDGES)):
        group, paths, count = graph.reverse[edge], 0, 0
        size = start[group + 1] - start[group]
        for link in range(start[group], start[group + 1], _stride(size, _MAX_PEERS)):
            peer = target[link]
            answers = bisect(graph.relation, graph.first[peer], graph.first[peer + 1], relation)
            if peer == head or answers < 0:
                continue
            paths += 1
            if not likeness[peer]:
                peers[num_peers, 0], peers[num_peers, 1] = peer, answers
                num_peers += 1
            likeness[peer] += 1 / np.log(1 + size)
            stride = _stride(start[answers + 1] - start[answers], _MAX_ANSWERS)
            for answer in range(start[answers], start[answers + 1], stride):
                row = _row(ballot, target[answer])
                if row and not support[row]:
                    answered[count] = row
                    count += 1
                support[row] += 1
        for row in answered[:count]:
            _vote(ballot, LIKE_HEAD, ballot.entity[row], support[row], paths)
            support[row] = 0

    total = 1e-2
    for peer, _ in peers[:num_peers]:
        degree = start[graph.first[peer + 1]] - start[graph.first[peer]]
        likeness[peer] = (likeness[peer] / np.sqrt(degree)) ** 3
        total += likeness[peer]
    for peer, answers in peers[:num_peers]:
        stride = _stride(start[answers + 1] - start[answers], _MAX_PEERS)
        for answer in range(start[answers], start[answers + 1], stride):
            ballot.votes[_row(ballot, target[answer]), _NEAREST_NEIGHBOURS] += (
                likeness[peer] / total
            )
        likeness[peer] = 0


@jit
def _like_answers(graph: Groups, head: int, relation: int, ballot: Ballot) -> np.ndarray:
    """Returns the known answers."""
    start, target = graph.start, graph.target
    answers = bisect(graph.relation, graph.first[head], graph.first[head + 1], relation)
    known = target[start[answers] : start[answers + 1]] if answers >= 0 else target[:0]
    if not len(known):
        return known
    sampled = known[:: _stride(len(known), _MAX_PEERS)]
    shared, count = np.empty(_MAX_PEERS * _MAX_EDGES, np.int64), 0
    for answer in sampled:
        low, high = start[graph.first[answer]], start[graph.first[answer + 1]]
        for edge in range(low, high, _stride(high - low, _MAX_EDGES)):
            if target[edge] != head:
                shared[count] = graph.reverse[edge]
                count += 1
    shared, support, steps = np.sort(shared[:count]), 0, 0
    for place in range(count):
        group, support = shared[place], support + 1
        if place + 1 < count and shared[place + 1] == group:
            continue
        size = start[group + 1] - start[group]
        if len(sampled) < len(known):  # Scale up, but not the first hit, which may be chance.
            support = min(size, 1 + (support - 1) * len(known) // len(sampled))
        if support < size and support > max(5 * _FAINT * size, steps / _MAX_STEPS):
            for link in range(start[group], start[group + 1], _stride(size, 4 * _MAX_PEERS)):
                _vote(ballot, LIKE_ANSWERS, target[link], support, size)
                steps += 1
        support = 0
    return known
