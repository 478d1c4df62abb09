"""Random walks from some entities, worked out exactly as far as a budget allows."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from graphattn.classification.graphs import truths
from graphattn.kg import KnowledgeGraph
from graphattn.kg.literals import parse_number
from graphattn.kg.statements import numbering

_WORD = re.compile(r"\w+")
_MAX_WORDS = 64  # Of one literal.
HUB_SAMPLE = 100  # Edges that stand in for a group that is too large to follow whole.
_THRESHOLDS = 31  # Of one numeric predicate.
# A value is a node past all entities, so that more entities change no value's number.
LITERAL, WORD, THRESHOLD = (kind << 40 for kind in (1, 2, 3))
_MIX = np.uint64(0x9E3779B97F4A7C15)


class Walks(NamedTuple):
    """From start ``row``, a walk along ``path`` ends at ``node`` with this ``probability``.

    A path is its steps, each plus one, as the digits of a number in base ``num_steps + 1``.
    """

    row: np.ndarray
    path: np.ndarray
    node: np.ndarray
    probability: np.ndarray

    @classmethod
    def starting_at(cls, nodes: np.ndarray) -> "Walks":
        return cls(np.arange(len(nodes)), np.zeros_like(nodes), nodes, np.ones(len(nodes)))

    def where(self, chosen: np.ndarray) -> "Walks":
        return Walks(*(column[chosen] for column in self))

    def merged(self) -> "Walks":
        """Sorted by row, with the probabilities of equal entries added up. Rows are below 2**16."""
        # One sort of a hash is several times faster than a sort by three columns.
        key = fingerprint(self.path, self.node) >> np.uint64(16)
        key |= self.row.astype(np.uint64) << np.uint64(48)
        order = np.argsort(key)
        first = _run_starts(key[order])
        probability = np.add.reduceat(self.probability[order], first)
        return self.where(order[first])._replace(probability=probability)


def fingerprint(path: np.ndarray, node: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each pair."""
    mixed = path.astype(np.uint64) * _MIX
    return ((mixed ^ (mixed >> np.uint64(29))) + node.astype(np.uint64)) * _MIX


class Sample(NamedTuple):
    """Edges from the ``row``-th of some nodes. ``share`` is each one's part in its group."""

    row: np.ndarray
    step: np.ndarray
    node: np.ndarray
    edge: np.ndarray
    share: np.ndarray


class Steps:
    """Edges ``(source, step, target, statement)``, in groups that share the source and the step.

    ``truth`` has the probability of each statement, which weighs a walk along its edges.
    """

    def __init__(
        self, edges: np.ndarray, truth: np.ndarray, num_nodes: int, num_steps: int
    ) -> None:
        self.num_steps = max(num_steps, 1)
        key = edges[:, 0] * self.num_steps + edges[:, 1]
        order = np.argsort(key, kind="stable")
        self._edges, self._targets = order, edges[order, 2]
        self._truth = truth[edges[order, 3]]
        self._first_edge = _run_starts(key[order])
        self._sizes = np.diff(self._first_edge, append=len(order))
        sources, self._steps = np.divmod(key[order[self._first_edge]], self.num_steps)
        self._first_group = np.searchsorted(sources, np.arange(num_nodes + 1))

    def choices(self, walks: Walks, budget: int) -> Walks:
        """Each way to go on, up to ``budget`` a row. ``node`` is the group of edges to follow."""
        counts = self._first_group[walks.node + 1] - self._first_group[walks.node]
        kept = _within(budget, walks.row, walks.probability, counts)
        owner, group = _ranges(self._first_group[walks.node[kept]], counts[kept])
        row, path, _, probability = walks.where(kept[owner])
        return Walks(row, path * (self.num_steps + 1) + self._steps[group] + 1, group, probability)

    def fan_out(self, choices: Walks) -> np.ndarray:
        return self._sizes[choices.node]

    def follow(self, choices: Walks, budget: int, sample: np.ndarray | int = 0) -> Walks:
        """One step on. For each row, the likeliest groups are followed whole, up to ``budget``
        edges. A second such budget goes to ``sample`` edges of each hub that did not fit."""
        sizes, rows = self.fan_out(choices), choices.row
        whole = _within(budget, rows, choices.probability / sizes, sizes)
        taken = np.where(sizes > sample, sample, 0)
        taken[whole] = 0
        kept = np.append(whole, _within(budget, rows, choices.probability, taken))
        taken[whole] = sizes[whole]
        owner, edge = self._spaced(choices.node[kept], taken[kept])
        row, path, _, probability = choices.where(kept[owner])
        probability = probability * self._truth[edge] / taken[kept[owner]]
        return Walks(row, path, self._targets[edge], probability).merged()

    def last_step(self, paths: np.ndarray) -> np.ndarray:
        return paths % (self.num_steps + 1)

    def steps_of(self, path: int) -> list[int]:
        before, last = divmod(path, self.num_steps + 1)
        return [*self.steps_of(before), last - 1] if path else []

    def sample(self, nodes: np.ndarray, limit: int) -> Sample:
        """The edges of these nodes: of each group up to ``limit``, evenly spaced."""
        counts = self._first_group[nodes + 1] - self._first_group[nodes]
        row, group = _ranges(self._first_group[nodes], counts)
        taken = self._sizes[group].clip(max=limit)
        owner, edge = self._spaced(group, taken)
        step, share = self._steps[group[owner]], self._truth[edge] / taken[owner]
        return Sample(row[owner], step, self._targets[edge], self._edges[edge], share)

    def along(
        self, node: int, step: int, budget: float, sample: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """Where this step leads from ``node``, and by which edges. Past ``budget``, a sample."""
        first, last = self._first_group[node : node + 2]
        group = first + np.flatnonzero(self._steps[first:last] == step)
        sizes = self._sizes[group]
        _, edge = self._spaced(group, np.where(sizes > budget, sample, sizes))
        return self._targets[edge], self._edges[edge]

    def _spaced(self, groups: np.ndarray, taken: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """``taken`` evenly spaced edges of each group: which group each is from, and the edges."""
        owner, place = _ranges(np.zeros_like(taken), taken)
        group = groups[owner]
        offset = (2 * place + 1) * self._sizes[group] // (2 * taken[owner])
        return owner, self._first_edge[group] + offset


class PathGraph:
    """A knowledge graph to walk in.

    Args:
        thresholds: Those of the graph that a model was fitted to. By default, they are made anew.
        hub_sample: How many edges a walk takes of a group that is too large. With 0 it stops there.

    Attributes:
        typed: A step is a relation, its inverse, or a way to read a value. It leads to an entity
            or to a dead end: a literal, a word of one, or one side of a threshold.
        untyped: The triples in both directions, as one kind of step.
        readings: What each step does, and the id of its relation or property.
        statement: For each edge of ``typed``, its row among the triples and then the attributes.
        thresholds: By step, the quantiles of a numeric predicate.
    """

    def __init__(
        self,
        kg: KnowledgeGraph,
        thresholds: dict[int, np.ndarray] | None = None,
        hub_sample: int = HUB_SAMPLE,
    ) -> None:
        self.kg, self.num_entities, self.hub_sample = kg, len(kg.entities), hub_sample
        kinds = steps_by_kind(kg)
        self.readings = [(kind, predicate) for kind, ids in kinds.items() for predicate in ids]
        first = dict(zip(kinds, np.cumsum([0, *map(len, kinds.values())]).tolist(), strict=False))

        # Each block has the columns source, step, target and statement.
        rows = np.concatenate([kg.triple_array, kg.attribute_array])
        rows = np.column_stack([rows, np.arange(len(rows))])
        triples, attributes = np.split(rows, [len(kg.triple_array)])

        def read(kind: str, block: np.ndarray, first_node: int = 0) -> np.ndarray:
            return block + np.array([0, first[kind], first_node, 0])

        links = np.concatenate([triples, read("backward", triples[:, [2, 1, 0, 3]])])
        texts = [literal.text for literal in kg.literals]
        self.words, words = _word_edges(read("word", attributes), texts)
        numbers = np.concatenate([read("number", attributes), read("numeric_name", triples)])
        named = np.array([parse_number(name) for name in kg.entities], float)
        values = np.concatenate([kg.literals.numbers[attributes[:, 2]], named[triples[:, 2]]])
        numbers, values = numbers[np.isfinite(values)], values[np.isfinite(values)]
        self.thresholds = _quantiles(numbers[:, 1], values) if thresholds is None else thresholds

        sides = _threshold_edges(numbers, values, self.thresholds)
        edges = np.concatenate([links, read("literal", attributes, LITERAL), words, *sides])
        self.typed = Steps(edges, truths(kg), self.num_entities, len(self.readings))
        self.untyped = Steps(links * [1, 0, 1, 1], truths(kg), self.num_entities, 1)
        self.statement = edges[:, 3].copy()

    def on(self, kg: KnowledgeGraph) -> "PathGraph":
        """Another graph with the same ids, to be read in the same way."""
        return self if kg is self.kg else PathGraph(kg, self.thresholds, self.hub_sample)

    def turns_back(self, paths: np.ndarray) -> np.ndarray:
        """Whether each path ends by following one relation there and back again."""
        relations, last = len(self.kg.relations), self.typed.last_step(paths)
        before = self.typed.last_step(paths // (self.typed.num_steps + 1))
        return (before > 0) & (last <= 2 * relations) & (abs(last - before) == relations)

    def threshold(self, node: int) -> tuple[float, bool]:
        """The threshold that a node stands for, and whether it is the side above."""
        step, side = divmod(node - THRESHOLD, 2 * _THRESHOLDS)
        return float(self.thresholds[step][side // 2]), side % 2 == 1


def steps_by_kind(kg: KnowledgeGraph) -> dict[str, range]:
    """The ways to read a statement, in the order of the steps, and the predicates of each."""
    relations, properties = range(len(kg.relations)), range(len(kg.properties))
    kinds = dict(forward=relations, backward=relations, literal=properties, word=properties)
    # In a table, a number is the name of an entity.
    return kinds | dict(number=properties, numeric_name=relations)


def _word_edges(rows: np.ndarray, texts: list[str]) -> tuple[list[str], np.ndarray]:
    ids = numbering()
    found = (list(dict.fromkeys(_WORD.findall(text.lower())))[:_MAX_WORDS] for text in texts)
    words = [[ids[word] for word in each] if len(each) > 1 else [] for each in found]
    counts = np.array([len(each) for each in words], np.int64)
    flat = np.array([word for each in words for word in each], np.int64)
    owner, place = _ranges((counts.cumsum() - counts)[rows[:, 2]], counts[rows[:, 2]])
    edges = rows[owner]
    edges[:, 2] = WORD + flat[place]
    return list(ids), edges


def _quantiles(steps: np.ndarray, values: np.ndarray) -> dict[int, np.ndarray]:
    shares = np.arange(1, _THRESHOLDS + 1) / (_THRESHOLDS + 1)
    return {
        step: np.unique(np.quantile(values[steps == step], shares, method="lower"))
        for step in np.unique(steps).tolist()
    }


def _threshold_edges(
    rows: np.ndarray, values: np.ndarray, thresholds: dict[int, np.ndarray]
) -> Iterator[np.ndarray]:
    """For each threshold of a predicate, an edge to "above" or "not above". Near is then alike."""
    for step, limits in thresholds.items():
        own = rows[:, 1] == step
        sides = 2 * np.arange(len(limits)) + (values[own, None] > limits)
        edges = rows[own].repeat(len(limits), axis=0)
        edges[:, 2] = THRESHOLD + step * 2 * _THRESHOLDS + sides.ravel()
        yield edges


def _run_starts(keys: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.append(True, keys[1:] != keys[:-1])[: len(keys)])


def _ranges(starts: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ranges laid end to end: which range each number is from, and the numbers."""
    owner = np.repeat(np.arange(len(counts)), counts)
    return owner, np.arange(len(owner)) + (starts - counts.cumsum() + counts)[owner]


def _within(
    budget: int, rows: np.ndarray, probabilities: np.ndarray, costs: np.ndarray
) -> np.ndarray:
    """The places of each row's likeliest entries, as many as ``budget`` pays for."""
    places = np.flatnonzero((costs > 0) & (costs <= budget))
    # The bits of a positive float sort as it does, and ties do not depend on the other rows.
    bits = probabilities[places].astype(np.float32).view(np.int32)
    places = places[np.argsort((rows[places] << 32) - bits, kind="stable")]
    spent = costs[places].cumsum()
    first = _run_starts(rows[places])
    before = np.repeat((spent - costs[places])[first], np.diff(first, append=len(places)))
    return places[spent - before <= budget]
