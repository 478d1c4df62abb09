"""Random walks from some entities, worked out exactly as far as a budget allows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.literals import parse_number
from graphattn.kg.statements import numbering

_WORD = re.compile(r"\w+")
_MAX_WORDS = 64  # Of one literal.
_THRESHOLDS = 31  # Of one numeric predicate.
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Walks(NamedTuple):
    """From start ``row``, a walk along ``path`` ends at ``node`` with this ``chance``.

    A path is its steps, each plus one, as the digits of a number in base ``num_steps + 1``.
    """

    row: np.ndarray
    path: np.ndarray
    node: np.ndarray
    chance: np.ndarray

    @classmethod
    def starting_at(cls, nodes: np.ndarray) -> "Walks":
        return cls(np.arange(len(nodes)), np.zeros_like(nodes), nodes, np.ones(len(nodes)))

    def where(self, chosen: np.ndarray) -> "Walks":
        return Walks(*(column[chosen] for column in self))

    def merged(self) -> "Walks":
        """Sorted by row, with the chances of equal entries added up. Rows are below 2**16."""
        # One sort of a hash is several times faster than a sort by three columns.
        key = fingerprint(self.path, self.node) >> np.uint64(16)
        key |= self.row.astype(np.uint64) << np.uint64(48)
        order = np.argsort(key)
        first = _run_starts(key[order])
        chance = np.add.reduceat(self.chance[order], first)
        return self.where(order[first])._replace(chance=chance)


def fingerprint(path: np.ndarray, node: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each pair."""
    mixed = path.astype(np.uint64) * _MIX
    return ((mixed ^ (mixed >> np.uint64(29))) + node.astype(np.uint64)) * _MIX


class Steps:
    """Edges ``(source, step, target)``, in groups that share the source and the step."""

    def __init__(self, edges: np.ndarray, num_nodes: int) -> None:
        self.num_steps = int(edges[:, 1].max(initial=0)) + 1
        key = edges[:, 0] * self.num_steps + edges[:, 1]
        order = np.argsort(key, kind="stable")
        self._targets = edges[order, 2]
        self._first_edge = _run_starts(key[order])
        self._sizes = np.diff(self._first_edge, append=len(order))
        sources, self._steps = np.divmod(key[order[self._first_edge]], self.num_steps)
        self._first_group = np.searchsorted(sources, np.arange(num_nodes + 1))

    def choices(self, walks: Walks, budget: int) -> Walks:
        """Each way to go on, up to ``budget`` a row. ``node`` is the group of edges to follow."""
        counts = self._first_group[walks.node + 1] - self._first_group[walks.node]
        kept = _within(budget, walks.row, walks.chance, counts)
        owner, group = _ranges(self._first_group[walks.node[kept]], counts[kept])
        row, path, _, chance = walks.where(kept[owner])
        return Walks(row, path * (self.num_steps + 1) + self._steps[group] + 1, group, chance)

    def fan_out(self, choices: Walks) -> np.ndarray:
        return self._sizes[choices.node]

    def follow(self, choices: Walks, budget: int) -> Walks:
        """One step on, along at most ``budget`` edges a row: the likeliest, so hubs drop out."""
        sizes = self.fan_out(choices)
        choices = choices._replace(chance=choices.chance / sizes)
        kept = _within(budget, choices.row, choices.chance, sizes)
        owner, edge = _ranges(self._first_edge[choices.node[kept]], sizes[kept])
        return choices.where(kept[owner])._replace(node=self._targets[edge]).merged()

    def last_step(self, paths: np.ndarray) -> np.ndarray:
        return paths % (self.num_steps + 1)


class PathGraph:
    """A knowledge graph to walk in.

    Attributes:
        typed: A step is a relation, its inverse, or a way to read a value. The nodes after the
            entities are dead ends: a literal, a word of one, or "above this threshold".
        untyped: The triples in both directions, as one kind of step.
    """

    def __init__(self, kg: KnowledgeGraph) -> None:
        self.num_entities = len(kg.entities)
        forward = kg._triples
        backward = forward[:, ::-1] + [0, len(kg.relations), 0]
        links = np.concatenate([forward, backward])
        self.untyped = Steps(links * [1, 0, 1], self.num_entities)

        blocks, first = [links], np.array([0, 2 * len(kg.relations), self.num_entities])
        for block in _value_edges(kg):
            blocks.append(block + first)
            first = first + (block.max(axis=0, initial=-1) + 1) * [0, 1, 1]
        self.typed = Steps(np.concatenate(blocks), int(first[2]))


def _value_edges(kg: KnowledgeGraph) -> Iterator[np.ndarray]:
    """Blocks of edges, each of which numbers its steps and its targets from 0."""
    texts = [literal.text for literal in kg.literals]
    yield kg._attributes
    yield _word_edges(kg._attributes, texts)
    yield _threshold_edges(kg._attributes, texts)
    yield _threshold_edges(kg._triples, list(kg.entities))  # In a table, a number is a name.


def _word_edges(rows: np.ndarray, texts: list[str]) -> np.ndarray:
    ids = numbering()
    found = (list(dict.fromkeys(_WORD.findall(text.casefold())))[:_MAX_WORDS] for text in texts)
    words = [[ids[word] for word in each] if len(each) > 1 else [] for each in found]
    counts = np.array([len(each) for each in words], np.int64)
    flat = np.array([word for each in words for word in each], np.int64)
    owner, place = _ranges((counts.cumsum() - counts)[rows[:, 2]], counts[rows[:, 2]])
    return np.column_stack([rows[owner, :2], flat[place]])


def _threshold_edges(rows: np.ndarray, texts: list[str]) -> np.ndarray:
    """For each quantile of a predicate, an edge to "above" or "not above". Near is then alike."""
    values = np.array([parse_number(text) for text in texts], float)[rows[:, 2]]
    rows, values = rows[np.isfinite(values)], values[np.isfinite(values)]
    blocks = [np.empty((0, 3), np.int64)]
    for predicate in np.unique(rows[:, 1]):
        own = rows[:, 1] == predicate
        shares = np.arange(1, _THRESHOLDS + 1) / (_THRESHOLDS + 1)
        thresholds = np.unique(np.quantile(values[own], shares, method="lower"))
        sides = 2 * np.arange(len(thresholds)) + (values[own, None] > thresholds)
        blocks.append(np.column_stack([rows[own, :2].repeat(len(thresholds), 0), sides.ravel()]))
    return np.concatenate(blocks)


def _run_starts(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


def _ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges laid end to end: which range each number is from, and the numbers."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - counts.cumsum() + counts)[owner]


def _within(budget: int, rows: np.ndarray, chances: np.ndarray, costs: np.ndarray) -> np.ndarray:
    """The places of each row's likeliest entries, as many as ``budget`` pays for."""
    places = np.flatnonzero((costs > 0) & (costs <= budget))
    # The bits of a positive float sort as it does, and ties do not depend on the other rows.
    bits = chances[places].astype(np.float32).view(np.int32)
    places = places[np.argsort((rows[places] << 32) - bits, kind="stable")]
    spent = costs[places].cumsum()
    first = _run_starts(rows[places])
    before = np.repeat((spent - costs[places])[first], np.diff(first, append=len(places)))
    return places[spent - before <= budget]
