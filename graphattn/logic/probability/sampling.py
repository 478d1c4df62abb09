"""Estimates from sampled worlds. A machine word holds a fact's truth in 64 worlds at once.

One pass over the ground rules updates all 64, so the cost is linear in the rules, also round cycles
and under negation. The random bits depend only on the program, so results repeat.
"""

from typing import NamedTuple

import numpy as np

from graphattn.errors import InputError
from graphattn.jit import jit
from graphattn.logic.probability.cone import Cone, cone_of, schedule_of
from graphattn.logic.probability.ground_program import FALSE, NO, Ground, ranges, starts

_ENOUGH_WORLDS, _FEWEST_WORDS = 2**17, 16  # They give standard errors of 0.0014 and 0.016 at most.
_STEPS = 400_000_000  # A step is a visit to a rule, and takes a few nanoseconds.
_STEPS_PER_ITEM = 8  # What it costs to draw a choice, or to count the worlds of a node.
_STEPS_PER_WORD = 20_000  # What the calls from Python cost.
_Z = 1.96  # For an interval of 95%.
_word = np.uint64
_NONE, _ALL, _GOLDEN = _word(0), ~_word(0), _word(0x9E3779B97F4A7C15)


class Posterior(NamedTuple):
    """Compiled evidence: the top nodes of its diagrams, and the edges with their shares."""

    tops: np.ndarray
    first_edge: np.ndarray
    edges: np.ndarray
    shares: np.ndarray


def estimates(
    ground: Ground,
    probabilities: np.ndarray,
    roots: np.ndarray,
    evidence: np.ndarray,
    posterior: Posterior | None,
    effort: float,
) -> np.ndarray:
    """``[3, roots]``: estimates, and the ends of their intervals (Agresti and Coull 1998).

    Each world obeys ``posterior``, and counts as much as it makes the parts in ``evidence`` likely.
    """
    cone = cone_of(ground, np.append(roots, np.maximum(evidence, ~evidence)))
    rules, heads, bounds = schedule_of(ground, cone)
    sensors = _Sensors(ground, cone, probabilities, evidence)
    outcomes, is_free = ground.outcome[rules], ~np.isin(heads, sensors.nodes)
    choices = np.flatnonzero(np.bincount(ground.choice[outcomes[outcomes != NO]]))
    program, masks = (bounds, heads, *ground.bodies(rules)), is_free * _ALL
    sums = np.zeros((2, 1 + len(roots)))  # Of the weights and their squares: all, then by root.
    words, steps, scale, worlds = 0, 0, -np.inf, 0.0
    while words < _FEWEST_WORDS or (worlds < _ENOUGH_WORLDS and steps < effort * _STEPS):
        drawn = _drawn(ground.first_outcome, choices, probabilities, words)
        steps += _condition(drawn, ground, posterior, words) if posterior else 0
        holds = sensors.start()
        steps += _derive(holds, drawn[outcomes] & masks, *program) + _STEPS_PER_WORD
        steps += _STEPS_PER_ITEM * (len(choices) + len(roots) + 64 * len(sensors.weights))
        logs, words = sensors.log_weights(holds), words + 1
        if (top := max(scale, logs.max())) > -np.inf:
            sums *= np.exp([[scale - top], [2 * (scale - top)]])
            _add(sums, np.append(_ALL, holds[roots]), np.exp(logs - top))
            scale, worlds = top, sums[0, 0] ** 2 / sums[1, 0]
    if not worlds:
        raise InputError(
            f"the evidence is too costly to weigh exactly, and none of {64 * words:,} sampled "
            "worlds fits it. Check it for a contradiction, or observe facts nearer to their causes."
        )
    values, squares = sums[0, 1:] / sums[0, 0], sums[1] / sums[0, 0] ** 2
    # Where a few heavy worlds decide a root, they count as that few.
    variances = squares[1:] * (1 - 2 * values) + squares[0] * values**2
    excess = worlds * variances / (values * (1 - values)).clip(1e-12)
    counts = worlds / excess.clip(1) + _Z**2
    centres = values + _Z**2 * (0.5 - values) / counts
    margins = _Z * np.sqrt(centres * (1 - centres) / counts)
    values = values.clip(max=1 - 0.5 / counts)  # Only a proof makes a fact certain.
    return np.stack([values, centres - margins, centres + margins]).clip(0, 1)


class _Sensors:
    """Likelihood weighting, for observed nodes off a cycle whose choices no other rule shares.

    Such a node is set to what was observed, and the world is weighted by the probability of that.
    A world that contradicts any other observation has the weight 0.
    """

    def __init__(
        self, ground: Ground, cone: Cone, probabilities: np.ndarray, evidence: np.ndarray
    ) -> None:
        self._evidence, self._size = evidence, ground.num_nodes
        choices = np.append(ground.choice, NO)[ground.outcome]
        is_shared = (np.bincount(choices + 1)[choices + 1] > 1) & (choices != NO)
        is_sensor = ~cone.cyclic & (np.bincount(ground.heads, is_shared, self._size) == 0)
        nodes = np.unique(np.maximum(evidence, ~evidence))
        self.nodes = nodes[is_sensor[nodes] & (np.diff(ground.first_rule)[nodes] > 0)]
        counts = np.diff(ground.first_rule)[self.nodes]
        rules = ranges(ground.first_rule[self.nodes], counts)
        self._is_true, self._first = np.isin(self.nodes, evidence), starts(counts)
        self.weights = np.append(probabilities, 1)[ground.outcome[rules]]
        # Each of their rules gets a further node, which holds where its body does.
        heads = self._size + np.arange(len(rules))
        self._program = self._first[[0, -1]], heads, *ground.bodies(rules)

    def start(self) -> np.ndarray:
        holds = np.zeros(self._size + len(self.weights), _word)
        holds[self.nodes[self._is_true]] = _ALL
        return holds

    def log_weights(self, holds: np.ndarray) -> np.ndarray:
        if not len(self._evidence):
            return np.zeros(64)
        _derive(holds, np.full(len(self.weights), _ALL), *self._program)
        seen = holds[np.maximum(self._evidence, ~self._evidence)] ^ (self._evidence < 0) * _ALL
        words = np.append(np.bitwise_and.reduce(seen), holds[self._size :])
        bits = words[:, None] >> np.arange(64, dtype=_word) & _word(1)
        with np.errstate(divide="ignore"):
            logs = np.add.reduceat(np.log1p(-self.weights[:, None] * bits[1:]), self._first[:-1])
            logs[self._is_true] = np.log(-np.expm1(logs[self._is_true]))
            return logs.sum(axis=0) + np.log(bits[0].astype(float))


@jit
def _derive(
    holds: np.ndarray,
    coins: np.ndarray,
    bounds: np.ndarray,
    heads: np.ndarray,
    first_part: np.ndarray,
    parts: np.ndarray,
) -> int:
    """Apply the rules, component by component, where their ``coins`` allow. Returns the steps."""
    steps = 0
    for own in range(len(bounds) - 1):
        first, last, direction, grown = bounds[own], bounds[own + 1] - 1, 1, _ALL
        while grown:  # A cycle is swept back and forth until it rests.
            grown = _NONE
            for rule in range(first, last + direction, direction):
                new = coins[rule] & ~holds[heads[rule]]
                for at in range(first_part[rule], first_part[rule + 1]):
                    new &= holds[parts[at]] if parts[at] >= 0 else ~holds[~parts[at]]
                holds[heads[rule]] |= new
                grown |= new
            steps += bounds[own + 1] - bounds[own]
            first, last, direction = last, first, -direction
    return steps


@jit
def _drawn(
    first_outcome: np.ndarray, choices: np.ndarray, probabilities: np.ndarray, seed: int
) -> np.ndarray:
    """For each outcome the worlds in which its choice takes it, and all worlds at ``NO``."""
    drawn = np.full(len(probabilities) + 1, _ALL)
    for choice in choices:
        free, left = _ALL, 1.0
        for outcome in range(first_outcome[choice], first_outcome[choice + 1] - 1):
            share = probabilities[outcome] / max(left, 1e-300)
            drawn[outcome] = _coins(share, free, seed * len(drawn) + outcome)
            free, left = free & ~drawn[outcome], left - probabilities[outcome]
    return drawn


@jit
def _condition(drawn: np.ndarray, ground: Ground, posterior: Posterior, seed: int) -> int:
    """Each world takes the outcomes on a random path down each diagram. Returns the steps."""
    tops, first_edge, edges, shares = posterior
    choices, first_outcome = ground.choice, ground.first_outcome
    state, steps = _mixed(~_word(seed)), 0
    for world in range(64):
        bit = _word(1) << _word(world)
        for node in tops:
            while node > FALSE:
                state, edge, steps = state + _GOLDEN, first_edge[node], steps + 4
                left = _mixed(state) / 2.0**64
                while left >= shares[edge] and edge + 1 < first_edge[node + 1]:
                    left, edge = left - shares[edge], edge + 1
                outcome, choice, node = edges[edge, 1], choices[edges[edge, 1]], edges[edge, 2]
                for each in range(first_outcome[choice], first_outcome[choice + 1]):
                    drawn[each] = drawn[each] | bit if each == outcome else drawn[each] & ~bit
    return steps


@jit
def _coins(probability: float, undecided: np.uint64, seed: int) -> np.uint64:
    """Each of the given bits is kept with this probability.

    Each binary digit of the probability decides a random half of the bits that are left.
    """
    kept, state = _NONE, _mixed(_word(seed))
    while undecided and probability > 0:
        state, probability = state + _GOLDEN, 2 * probability
        decided = undecided & _mixed(state)
        undecided ^= decided
        if probability >= 1:
            kept, probability = kept | decided, probability - 1
    return kept


@jit
def _mixed(word: np.uint64) -> np.uint64:
    """The output function of SplitMix64 (Steele et al. 2014)."""
    word = (word ^ (word >> _word(30))) * _word(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> _word(27))) * _word(0x94D049BB133111EB)
    return word ^ (word >> _word(31))


@jit
def _add(sums: np.ndarray, words: np.ndarray, weights: np.ndarray) -> None:
    """For each word, add up the weights of its worlds, and their squares."""
    for place, word in enumerate(words):
        total = squares = 0.0
        for world in range(64 if word else 0):
            weight = weights[world] * np.int64(word >> _word(world) & _word(1))
            total, squares = total + weight, squares + weight * weight
        sums[0, place] += total
        sums[1, place] += squares
