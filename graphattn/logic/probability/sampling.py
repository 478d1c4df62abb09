"""Estimates from sampled worlds. A machine word holds a fact's truth in 64 worlds at once.

One pass over the ground rules updates all 64, so the cost is linear in the rules, also round cycles
and under negation. The random bits depend only on the program, so results repeat.
"""

import numpy as np

from graphattn.jit import jit
from graphattn.logic.probability.cone import Cone, schedule_of
from graphattn.logic.probability.ground_program import NO, Ground, ranges, starts

# The most worlds give a standard error of 0.0014 or less, and the fewest one of 0.016.
_FEWEST_WORDS, _MOST_WORDS = 16, 2048
_STEPS, _STEPS_PER_CHOICE = 400_000_000, 8  # A step is a visit to a rule: some nanoseconds.
_word = np.uint64
_NONE, _ALL, _GOLDEN = _word(0), ~_word(0), _word(0x9E3779B97F4A7C15)


def hits(ground: Ground, cone: Cone, probabilities: np.ndarray) -> tuple[np.ndarray, int]:
    """For each node the number of sampled worlds in which it holds, and the number of worlds."""
    rules, heads, bounds = schedule_of(ground, cone)
    lengths, outcomes = np.diff(ground.first_part)[rules], ground.outcome[rules]
    parts = ground.parts[ranges(ground.first_part[rules], lengths)]
    program = bounds, heads, starts(lengths), parts
    choices = np.flatnonzero(np.bincount(ground.choice[outcomes[outcomes != NO]]))
    found, words, steps = np.zeros(ground.num_nodes, np.int64), 0, 0
    while words < _FEWEST_WORDS or (words < _MOST_WORDS and steps < _STEPS):
        holds = np.zeros(ground.num_nodes, _word)
        coins = _drawn(ground.first_outcome, choices, probabilities, words)[outcomes]
        steps += _derive(holds, coins, *program) + len(holds) + _STEPS_PER_CHOICE * len(choices)
        _count(holds, found)
        words += 1
    return found, 64 * words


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
def _count(words: np.ndarray, counts: np.ndarray) -> None:
    for place, word in enumerate(words):
        while word:  # The compiler makes one instruction of this.
            word, counts[place] = word & (word - _word(1)), counts[place] + 1
