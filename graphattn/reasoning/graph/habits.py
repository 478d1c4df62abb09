"""What a graph always does and what it never does, which tells how likely a new triple is."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from graphattn.reasoning.graph.index import Graph, backwards, forwards, spans
from graphattn.reasoning.graph.statistics import Statistics

_MIRRORED = 0.8  # Two relations are mirrors if this share of either's triples has the other's.
_UNSEEN = 0.1  # What never happened counts as this many times, so that its rate has a logarithm.
_RARE = 0.05  # What less than this share of the entities do is an exception.
_RELATIONS = 32  # Of an entity with more, a sample this large is looked at.


class Habits:
    """``settled`` has the graph's triples and those that they entail. A graph from which some are
    hidden keeps the mirrors and the asked directions of the ``whole``."""

    def __init__(
        self,
        statistics: Statistics,
        settled: Graph,
        type_relation: int | None,
        whole: "Habits | None",
    ) -> None:
        self._type = type_relation
        self._counted: dict[int | None, np.ndarray] = {}
        if whole:
            self.mirror, self.is_asked = whole.mirror, whole.is_asked
        self._statistics, self._graph, self._settled = statistics, statistics.graph, settled
        groups, self._width = self._graph.groups, self._graph.num_entities + 2
        # Sorted, so that a search counts the entities that have at least so many answers.
        self._sizes = np.sort(groups.relation * self._width + np.diff(groups.start))

    @cached_property
    def is_asked(self) -> np.ndarray:
        """``[2R]``. A triple has one probability, from the direction with fewer answers.

        Many relations have about as many either way. Those are asked forwards, so that one more
        triple does not turn them round.
        """
        forward, backward = np.split(self._statistics.num_heads, 2)
        is_turned = backward > 1.1 * forward + 2
        return np.concatenate([~is_turned, is_turned])

    def as_asked(self, edges: np.ndarray) -> np.ndarray:
        other = backwards(edges, self._graph.num_relations)
        return np.where(self.is_asked[edges[:, 1], None], edges, other)

    @cached_property
    def mirror(self) -> np.ndarray:
        """``[2R]``: the relation that says the same of a pair as each does, or -1. For a symmetric
        relation that is its own inverse."""
        graph, size = self._settled, 2 * self._graph.num_relations
        one, other = graph.parallel()
        # Only the other direction counts: two relations may well agree and still mean two things.
        is_reversed = (one < size // 2) != (other < size // 2)
        codes, both = np.unique((one * size + other)[is_reversed], return_counts=True)
        (one, other), count = np.divmod(codes, size), np.bincount(graph.relation, minlength=size)
        share = both / (np.maximum(count[one], count[other]) + 1)
        best = np.argsort(share)[np.sort(share) >= _MIRRORED]
        mirror = np.full(size, -1)
        mirror[one[best]] = other[best]
        is_mutual = (mirror >= 0) & (mirror[mirror] == np.arange(size))
        return np.where(is_mutual, mirror, -1)

    def mirrored(self, edges: np.ndarray) -> np.ndarray:
        """Each edge's mirror, or the edge itself if its relation has none."""
        (source, relation, target), mirror = edges.T, self.mirror[edges[:, 1]]
        return np.column_stack([source, np.where(mirror < 0, relation, mirror), target])

    def mirror_triples(self, edges: np.ndarray) -> np.ndarray:
        """``mirrored``, each read forwards."""
        return forwards(self.mirrored(edges), self._graph.num_relations)

    def of_queries(self, queries: np.ndarray) -> dict[str, np.ndarray]:
        """Logarithms whose sum says how likely each query is to lack an answer.

        "one more" is the share of the entities with that many answers that have yet another. "a
        first" is the odds that an entity with such other relations has this one. "never" is below 0
        if one of those hardly ever goes with it, as being a class does with having a parent.
        """
        known = self._graph.answering(queries)[1]
        having, more = (self.with_at_least(queries[:, 1], known + n) for n in (0, 1))
        fit, misfit = self._fit(queries)
        return {
            "answers": np.log1p(known),
            "one more": np.where(known > 0, np.log((more + _UNSEEN) / (having + _UNSEEN)), 0),
            "a first": np.where(known > 0, 0, np.log((fit + 1e-3) / (1.02 - fit))),
            "never": np.where(known > 0, 0, np.log(misfit / _RARE).clip(max=0)),
        }

    def of_pairs(self, edges: np.ndarray) -> dict[str, np.ndarray]:
        """How the edge's relation goes with those that join its two entities already."""
        graph, size = self._graph, len(edges)
        row, edge = graph.between(edges[:, 0], edges[:, 2])
        asked, other = edges[row, 1], graph.relation[edge]
        rate, least, most = np.zeros(len(row)), np.zeros(size), np.zeros(size)
        for relation, rows in _by_value(asked):
            support, paths = self._statistics.rules(relation).one_step[other[rows]].T
            rate[rows] = (support + _UNSEEN) / (paths + 2 * _UNSEEN)
        np.minimum.at(least, row, np.log(rate))
        np.maximum.at(most, row, -np.log1p(-rate))
        loops = (graph.loops + _UNSEEN) / (self._statistics.num_edges + 1)
        return {
            "linked": np.bincount(row, minlength=size) > 0,
            "least with links": least,
            "most with links": most,
            "loop": np.log(loops[edges[:, 1]]) * (edges[:, 0] == edges[:, 2]),
        }

    @cached_property
    def is_single(self) -> np.ndarray:
        """``[2R]``: whether nearly all entities that have a relation have one answer under it."""
        relations = np.arange(2 * self._graph.num_relations)
        several = self.with_at_least(relations, np.full(len(relations), 2))
        return several < _RARE * self._statistics.num_heads

    def with_at_least(self, relation: np.ndarray, answers: np.ndarray) -> np.ndarray:
        first = np.searchsorted(self._sizes, relation * self._width + answers)
        return np.searchsorted(self._sizes, (relation + 1) * self._width) - first

    def _fit(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each of an entity's relations and classes, a share of all that have it have the asked
        relation too. These are the highest and the lowest such share. A rare relation cannot make
        the lowest very low."""
        groups, heads = self._graph.groups, self._statistics.num_heads
        first = groups.first[queries[:, 0]]
        row, group = spans(first, groups.first[queries[:, 0] + 1] - first, _RELATIONS)
        other, share = groups.relation[group], np.empty(len(row))
        for relation, rows in _by_value(queries[row, 1]):
            share[rows] = self._statistics.shared(relation)[other[rows], 0]
        members = heads[other]
        if self._type is not None:  # Having some class says little. Which class it is says more.
            typed = np.stack([queries[:, 0], np.full(len(queries), self._type)], 1)
            instance, kind = self._graph.answers(typed)
            of_class = np.empty(len(kind))
            for relation, rows in _by_value(queries[instance, 1]):
                of_class[rows] = self._instances(relation)[kind[rows]]
            size, is_other = self._instances(None)[kind], other != self._type
            row, members = np.append(row[is_other], instance), np.append(members[is_other], size)
            share = np.append(share[is_other], of_class / (size + 1))
        highest, lowest = np.zeros(len(queries)), np.ones(len(queries))
        np.maximum.at(highest, row, share)
        np.minimum.at(lowest, row, share + 0.5 / (members + 1))
        return highest, lowest

    def _instances(self, relation: int | None) -> np.ndarray:
        """``[N]``: each class's instances that have the relation, or all its instances."""
        if relation not in self._counted:
            instances, _, classes = self._graph.triples[self._graph.triples[:, 1] == self._type].T
            if relation is not None:
                classes = classes[np.isin(instances, self._statistics.heads(relation))]
            self._counted[relation] = np.bincount(classes, minlength=self._graph.num_entities)
        return self._counted[relation]


def _by_value(values: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each distinct value, with the places that have it."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return zip(distinct.tolist(), np.split(order, starts[1:]), strict=False)
