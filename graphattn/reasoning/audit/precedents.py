"""How many other entities do what a statement says of its two. The counts leave those two out, so
one pass judges every statement as if it were missing, and each count can be given as a reason."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from graphattn.reasoning.graph.index import backwards
from graphattn.reasoning.view import View

_HUB = 1000  # An entity with more edges would cost their square, so only its relations are traits.
_TRAITS, _BATCH = 32, 4096  # The edges that an entity is judged by, and the claims in one step.


class Claims(NamedTuple):
    """Statements to judge, each against the graph without one of its triples."""

    triples: np.ndarray  # [n, 3]
    hidden: np.ndarray  # [n]: that triple's row, or -1
    has_mirror: np.ndarray  # [n]: also true where the relation has no mirror

    @staticmethod
    def of(view: View, triples: np.ndarray, hidden: np.ndarray) -> "Claims":
        mirrors = view.habits.mirrored(triples)
        is_own = (mirrors == triples).all(1) | (triples[:, 0] == triples[:, 2])
        return Claims(triples, hidden, is_own | view.settled.holds(mirrors))

    def only(self, rows: np.ndarray) -> "Claims":
        return Claims(*(column[rows] for column in self))


class Precedents:
    """An entity's *traits* are the groups that it is an answer in, and its relations."""

    def __init__(self, view: View) -> None:
        self.view, self._graph, self._count = view, view.graph, view.statistics.num_edges
        graph, groups, size = view.graph, view.graph.groups, len(self._count)
        self._first, is_plain = len(groups.relation), graph.degree[graph.source] <= _HUB
        entities = np.append(graph.source[is_plain], graph.source[groups.start[:-1]])
        traits = np.append(groups.reverse[is_plain], self._first + groups.relation)
        # No entity has the last trait, which stands for a group that the graph lacks.
        self._traits = counted(entities, traits, (graph.num_entities, self._first + size + 1))
        self._members = csr_array(self._traits.T)
        self._with_relation = (self._members[self._first :] @ self._traits).sorted_indices()
        one, other = graph.parallel()
        self._together = counted(one, other, (size, size))
        is_alone = ~view.settled.holds(view.habits.mirrored(graph.triples))
        self._alone = np.bincount(graph.triples[is_alone, 1], minlength=size)

    def features(self, claims: Claims) -> np.ndarray:
        (head, _, tail), size = claims.triples.T, len(claims.triples)
        (others, alone, loops), (row, _, linked, both) = self.shapes(claims), self.links(claims)
        found = [
            np.log1p(others),
            rate(alone, others) * ~claims.has_mirror,
            rate(loops, others) * (head == tail),
            np.bincount(row, minlength=size) > 0,
            _most(row, -rate(both, linked), size),
            _most(row, np.exp(rate(both, linked)), size),
        ]
        for edges in (claims.triples, self.back(claims.triples)):
            order = np.lexsort(edges.T)  # Claims with the same answer share most of their work.
            parts = np.array_split(order, size // _BATCH + 1)
            table = np.concatenate([self._of_end(edges[n], claims.hidden[n]) for n in parts])
            found.append(table[np.argsort(order)])
        return np.column_stack(found).astype(np.float32)

    def shapes(self, claims: Claims) -> tuple[np.ndarray, ...]:
        """The other statements of each one's relation: all, those with no mirror, and the loops."""
        (head, relation, tail), own = claims.triples.T, self._graph.holds(claims.triples)
        is_alone = ~self.view.settled.holds(self.view.habits.mirrored(claims.triples))
        alone, loops = self._alone[relation] - own * is_alone, self._graph.loops[relation]
        return self._count[relation] - own, alone, loops - own * (head == tail)

    def links(self, claims: Claims) -> tuple[np.ndarray, ...]:
        """(claim, another edge between its two, the other pairs with that edge's relation, those
        of them with the claim's too)."""
        graph, (head, relation, tail) = self._graph, claims.triples.T
        row, edge = graph.between(head, tail)
        mirror = self.view.habits.mirror[relation[row]]
        kept = (graph.triple_of[edge] != claims.hidden[row]) & (graph.relation[edge] != mirror)
        row, edge, other = row[kept], edge[kept], graph.relation[edge[kept]]
        both = _at(self._together, relation[row], other) - graph.holds(claims.triples)[row]
        return row, edge, self._count[other] - 1, both

    def answers(self, edges: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, ...]:
        """How many other answers each query has, how many other entities have at least as many,
        and how many of those have more."""
        stated, gone = self._graph.answering(edges)[1], self._graph.triples[hidden]
        is_gone = [(each[:, :2] == edges[:, :2]).all(1) for each in (gone, self.back(gone))]
        known = stated - (hidden >= 0) * np.sum(is_gone, 0)
        at_least = self.view.habits.with_at_least
        return known, *(
            at_least(edges[:, 1], n) - (stated >= n) for n in (known.clip(1), known + 1)
        )

    def peers(self, edges: np.ndarray, hidden: np.ndarray) -> tuple[np.ndarray, ...]:
        """(row of ``edges``, another edge of its entity, ``[2, 3, n]`` counts). For the others with
        that edge, and then for those with its relation, the counts are: all of them, those with the
        relation in question, and those with its answer too."""
        graph, sizes = self._graph, np.diff(self._members.indptr)
        row, edge = graph.edges_of(edges[:, 0], _TRAITS)
        kept = (graph.target[edge] != edges[row, 2]) & (graph.triple_of[edge] != hidden[row])
        row, edge, (first, count) = row[kept], edge[kept], graph.answering(self.back(edges))
        group = np.where(count > 0, np.searchsorted(graph.groups.start, first), len(sizes) - 1)
        groups, place = np.unique(group, return_inverse=True)
        with_answer = (self._members[groups] @ self._traits).sorted_indices()
        has_answer = _at(self._traits, edges[:, 0], group)[row]
        has_relation, counts = (graph.answering(edges)[1] > 0)[row], []
        # The hidden triple may give the same answer to another entity, which then is no precedent.
        gone = graph.triples[hidden]
        gone = np.where(gone[:, 1:2] == edges[:, 1:2], gone, self.back(gone))
        is_rival = (
            (hidden >= 0) & (gone[:, 1:] == edges[:, 1:]).all(1) & (gone[:, 0] != edges[:, 0])
        )
        rivals = (is_rival & (graph.degree[gone[:, 0]] <= _HUB))[row]
        exact = graph.groups.reverse[edge], graph.degree[edges[row, 0]] <= _HUB
        for trait, own in (exact, (self._first + graph.relation[edge], 1)):
            asked = _at(self._with_relation, edges[row, 1], trait) - own * has_relation
            agreeing = _at(with_answer, place[row], trait) - own * has_answer
            agreeing[rivals] -= _at(self._traits, gone[row[rivals], 0], trait[rivals])
            counts.append([sizes[trait] - own, asked, agreeing])
        return row, edge, np.array(counts, np.float32)

    def back(self, edges: np.ndarray) -> np.ndarray:
        return backwards(edges, self._graph.num_relations)

    def _of_end(self, edges: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        graph, size = self._graph, len(edges)
        known, having, more = self.answers(edges, hidden)
        taken = self.answers(self.back(edges), hidden)[0]
        usual = (taken + 0.3) / (self.view.statistics.num_heads[edges[:, 1]] + 1)
        gone = (hidden >= 0) * (graph.triples[hidden, ::2] == edges[:, :1]).sum(1)
        found = [np.log1p(known), known == 0, rate(more, having), np.log(usual)]
        found.append(np.log1p(graph.degree[edges[:, 0]] - gone))
        row, _, counts = self.peers(edges, hidden)
        number = np.bincount(row, minlength=size).clip(1)
        for alike, asked, agreeing in counts:
            lift = rate(agreeing, asked * usual[row])
            misfit = -rate(asked, alike) * (known == 0)[row]
            confidence, coverage = agreeing / (asked + 2), agreeing / (taken[row] + 1)
            for values in (lift, misfit, np.sqrt(confidence), np.sqrt(coverage)):
                found += [np.bincount(row, values, size) / number, _most(row, values, size)]
            found.append(_most(row, -lift, size))
        return np.stack(found, 1, dtype=np.float32)


def counted(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int]) -> csr_array:
    """How often each (row, column) occurs."""
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), shape=shape)


def rate(some: np.ndarray, of: np.ndarray) -> np.ndarray:
    """The logarithm of a share, which stays near 0 where there is little to count."""
    return np.log((some + 0.5) / (of + 0.5))


def _most(row: np.ndarray, values: np.ndarray, size: int) -> np.ndarray:
    most = np.zeros(size, values.dtype)
    np.maximum.at(most, row, values)
    return most


def _at(table: csr_array, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return table[rows, columns] if len(rows) else np.empty(0)
