"""A program without variables, in arrays: what every semiring evaluates."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

TRUE, FALSE = 0, 1  # The first two nodes, and the first two leaves.
NO = -1  # The outcome of a rule that has no weight, and the leaf of "none of the others".
_ROUNDING = 1e-15


class Ground(NamedTuple):
    """A node holds if one of its rules does, and a rule if its outcome and all its parts do.

    A *choice* is a random variable that takes one of its *outcomes*, independently of all other
    choices. Its last outcome is "none of the others". The probability of any other is a *leaf*: a
    weight, an input or a weak statement.

    Attributes:
        first_rule: ``[nodes + 1]``, where each node's rules start.
        first_part: ``[rules + 1]``, where each rule's parts start.
        parts: a node ``n``, or ``~n`` for its negation. No negation lies on a cycle.
        outcome: ``[rules]``, or ``NO``.
        choice, leaf: ``[outcomes]``, sorted by choice.
        first_outcome: ``[choices + 1]``, where each choice's outcomes start.
    """

    first_rule: np.ndarray
    first_part: np.ndarray
    parts: np.ndarray
    outcome: np.ndarray
    choice: np.ndarray
    leaf: np.ndarray
    first_outcome: np.ndarray

    @property
    def num_nodes(self) -> int:
        return len(self.first_rule) - 1

    @property
    def heads(self) -> np.ndarray:
        """``[rules]``"""
        return np.repeat(np.arange(self.num_nodes), np.diff(self.first_rule))

    @property
    def needs(self) -> tuple[np.ndarray, np.ndarray]:
        """The nodes that each node reads: where its list starts, and all the lists."""
        return self.first_part[self.first_rule], np.maximum(self.parts, ~self.parts)

    def bodies(self, rules: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The parts of these rules: where those of each start, and all of them."""
        lengths = self.first_part[rules + 1] - self.first_part[rules]
        return starts(lengths), self.parts[ranges(self.first_part[rules], lengths)]

    def alternatives(self, outcome: int) -> range:
        """The outcomes of this one's choice."""
        return range(0) if outcome == NO else range(*self.first_outcome[self.choice[outcome] :][:2])

    def with_nodes(self, lengths: np.ndarray, parts: np.ndarray) -> Ground:
        """With more nodes at the end, which have one rule each, of these lengths and parts."""
        return self._replace(
            first_rule=np.append(
                self.first_rule, self.first_rule[-1] + 1 + np.arange(len(lengths))
            ),
            first_part=np.append(self.first_part, self.first_part[-1] + lengths.cumsum()),
            parts=np.append(self.parts, parts),
            outcome=np.append(self.outcome, np.full(len(lengths), NO)),
        )

    def renumbered(self, nodes: np.ndarray, probabilities: np.ndarray) -> tuple[Ground, np.ndarray]:
        """Just these nodes, in this order, and the probabilities of the outcomes.

        The order of the rules and the choices follows from that of the nodes alone.
        """
        place = np.zeros(self.num_nodes, np.int64)
        place[nodes] = np.arange(len(nodes))
        parts = renamed(self.parts, place)
        # Rules of one head are told apart by two checksums of their parts, and their weight.
        sums, hashes = (
            np.diff(starts(each)[self.first_part]) for each in (parts, (parts + 7) ** 5)
        )
        weights = np.append(probabilities, 1)[self.outcome]
        rules = np.lexsort((weights, hashes, sums, place[self.heads]))
        outcome = self.outcome[rules]
        choices = np.unique(self.choice[outcome[outcome != NO]], return_index=True)[1].argsort()
        sizes = np.diff(self.first_outcome)[choices]
        outcomes = ranges(self.first_outcome[choices], sizes)
        ground = Ground(
            starts(np.diff(self.first_rule)[nodes]),
            *self._replace(parts=parts).bodies(rules),
            np.append(outcomes.argsort(), NO)[outcome],
            np.arange(len(sizes)).repeat(sizes),
            self.leaf[outcomes],
            starts(sizes),
        )
        return ground, probabilities[outcomes]

    def part(self, nodes: np.ndarray, rules: np.ndarray) -> Ground:
        """Just these sorted nodes and rules, in a time that does not depend on the others."""
        (first_part, parts), outcome = self.bodies(rules), self.outcome[rules]
        choices = np.unique(self.choice[outcome[outcome != NO]])
        sizes = self.first_outcome[choices + 1] - self.first_outcome[choices]
        outcomes = ranges(self.first_outcome[choices], sizes)
        return Ground(
            np.append(rules.searchsorted(self.first_rule[nodes]), len(rules)),
            first_part,
            placed(parts, nodes),
            placed(outcome, outcomes),
            np.arange(len(sizes)).repeat(sizes),
            self.leaf[outcomes],
            starts(sizes),
        )

    def probabilities(self, leaves: np.ndarray) -> np.ndarray:
        """``[outcomes]``"""
        found = np.where(self.leaf == NO, 0, leaves[self.leaf])
        rest = 1 - np.bincount(self.choice, found)
        is_rounding = rest < _ROUNDING * (np.diff(self.first_outcome) - 2)  # As from six sixths.
        found[self.first_outcome[1:] - 1] = np.where(is_rounding, 0, rest)
        return found


def renamed(parts: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The parts with ``place[n]`` for each node ``n``."""
    return np.append(place, ~place[::-1])[parts]


def placed(numbers: np.ndarray, among: np.ndarray) -> np.ndarray:
    """The place of each number ``among`` sorted ones. A negation stays one, and so does ``NO``."""
    places = among.searchsorted(np.maximum(numbers, ~numbers))
    return np.where(numbers < 0, ~places, places)


def starts(lengths: np.ndarray) -> np.ndarray:
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


def ranges(first: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """``first[i] : first[i] + lengths[i]`` for each ``i``, joined."""
    return np.arange(lengths.sum()) + np.repeat(first - starts(lengths)[:-1], lengths)
