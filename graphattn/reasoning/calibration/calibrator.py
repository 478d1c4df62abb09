"""From a guess's features to the probability that its triple is true.

A triple that the graph lacks may be true, so none is a sure negative. The fit therefore compares
two samples: triples that were hidden from the graph, and the guesses about the whole graph. If
``k`` true triples are missing for each that is stated, and a guess is true with probability ``p``,
then hidden triples are ``p / k`` times as common as guesses with the same features. That ratio
levels off at ``1 / k`` among the surest guesses, which tells ``k`` (Blanchard et al. 2010). In a
complete graph, no guess looks like the surest hidden triples, so ``k`` comes out near 0.

The level only bounds ``k`` from above: where even the surest guesses are often wrong, it looks as
if much were missing. So the groups with the lowest levels speak for the graph, and a group with a
far higher one gets a ceiling on its probabilities.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit, log_expit

# Each feature's weight before the graph has had its say: the mean of the fits to seven public
# graphs, but for "never" and "mirror is stated", which are set by hand.
PRIOR = {
    "constant": 0.86,
    "share": 0.44,
    "share, levelled": 0.77,
    "sureness": 0.74,
    "degree": -1.03,
    "answers": 1.18,
    "one more": 0.67,
    "a first": 1.19,
    "never": 0.7,
    "has none": -0.75,
    "answer's degree": -0.37,
    "answer's answers": 0.81,
    "answer's one more": 0.4,
    "answer's a first": 0.59,
    "answer's never": 0.7,
    "answer's has none": -0.42,
    "linked": 2.4,
    "least with links": 0.65,
    "most with links": 0.35,
    "loop": 0.42,
    "mirror is stated": 4.0,
}
# The lowest weights, so that better evidence never makes a triple less likely.
_LOWEST = {"share": 0.3} | dict.fromkeys(
    ("share, levelled", "sureness", "linked", "least with links", "most with links"), 0.0
)
_USUALLY_MISSING = 0.2  # `k`, before the graph has had its say.
# Standard deviations of Gaussian priors: on each weight, on the logarithm of the graph's `k`, on
# each group's departure from that, and on each group's own log-odds.
_OF_WEIGHTS, _OF_GRAPH, _OF_GROUP, _OF_GROUP_ODDS = 0.15, 0.5, 0.4, 1.0
# The graph's `k` is this quantile of its groups' `k`, in which a group counts by its hidden
# triples. A group is believed to lack at most `_MORE_MISSING` more than the graph does.
_BEST_KNOWN, _MORE_MISSING = 0.3, 0.05
# A `k` above the usual one is believed as far as hidden triples come back as sure guesses: by up to
# `_MOST_ABOVE`, if all of them reach `_SURE`.
_MOST_ABOVE, _SURE = 0.4, 0.8
# The fit is too cautious about strong evidence on the graphs that gave the prior. Log-odds above 0
# are stretched by this share.
_STRETCH = 0.5
_OF_VERDICTS = 1.2  # On what a review adds to all log-odds, and again on what it adds to a group's.
_SUREST = 0.999  # Only the rules can make a triple certain.


class Sample(NamedTuple):
    """Guesses. Group ``2r + 1`` has those of relation ``r`` whose mirror is stated, and ``2r`` its
    others."""

    features: np.ndarray  # [n, len(PRIOR)]
    group: np.ndarray  # [n]
    is_true: np.ndarray  # [n]: whether each was hidden, or accepted in a review
    weight: np.ndarray  # [n]: how many guesses each stands for


class Calibrator(NamedTuple):
    """A probability is about ``ceilings[group] * sigmoid(features @ weights + offsets[group])``,
    with ``by_review[group]`` added to its log-odds. The last group stands for the relations that
    the graph has gained since."""

    weights: np.ndarray
    offsets: np.ndarray
    ceilings: np.ndarray
    by_review: np.ndarray

    @staticmethod
    def fitted(sample: Sample, num_groups: int, hidden_share: float) -> "Calibrator":
        """``hidden_share`` of the graph's triples were hidden for the sample. Of those with a
        mirror, only half left it behind."""
        features, group, is_hidden, weight = sample
        size, prior = num_groups + 1, np.array([*PRIOR.values()])

        log_sampled = np.log(hidden_share / (1 + group % 2))

        def loss(
            weights: np.ndarray, graph: np.ndarray, own: np.ndarray, odds: np.ndarray
        ) -> _Loss:
            log_k = math.log(_USUALLY_MISSING) + graph + own[group]
            log_odds = features @ (prior + weights) + odds[group] + log_k
            value, slope = _logistic(log_sampled + log_expit(log_odds) - log_k, is_hidden, weight)
            by_odds = slope * expit(-log_odds)
            by_k = np.bincount(group, by_odds - slope, size)
            return value, [
                by_odds @ features,
                by_k.sum(keepdims=True),
                by_k,
                np.bincount(group, by_odds, size),
            ]

        lowest = [_LOWEST.get(name, -np.inf) - weight for name, weight in PRIOR.items()]
        spreads = (
            (_OF_WEIGHTS, len(prior)),
            (_OF_GRAPH, 1),
            (_OF_GROUP, size),
            (_OF_GROUP_ODDS, size),
        )
        weights, graph, own, odds = _most_probable(loss, *spreads, lowest=lowest)
        k = _USUALLY_MISSING * np.exp(graph + own)
        # Triples that were hidden together with their mirrors say nothing about the graph's `k`,
        # since that is a far rarer way to be missing. Their group is the one before the mirrors'.
        hidden = group[is_hidden]
        told = hidden[~np.isin(hidden + 1, hidden[hidden % 2 == 1])]
        of_graph = np.quantile(k[told], _BEST_KNOWN) if len(told) else _USUALLY_MISSING
        again = expit(features[is_hidden] @ (prior + weights) + (np.log(k) + odds)[hidden])
        believed = _USUALLY_MISSING + _MOST_ABOVE * np.sum(again > _SURE) / max(len(again), 1)
        ceilings = (min(of_graph + _MORE_MISSING, believed) / k).clip(max=1)
        return Calibrator(prior + weights, np.log(k) + odds, ceilings, np.zeros(size))

    def reviewed(self, verdicts: Sample) -> "Calibrator":
        """Shifted so that the probabilities of the reviewed triples fit their verdicts."""
        size, group = len(self.offsets), verdicts.group.clip(max=len(self.offsets) - 1)
        before = self._log_odds(verdicts.features, group)

        def loss(graph: np.ndarray, own: np.ndarray) -> _Loss:
            value, slope = _logistic(before + graph + own[group], verdicts.is_true, verdicts.weight)
            return value, [slope.sum(keepdims=True), np.bincount(group, slope, size)]

        graph, own = _most_probable(loss, (_OF_VERDICTS, 1), (_OF_VERDICTS, size))
        return self._replace(by_review=graph + own)

    def probabilities(self, features: np.ndarray, group: np.ndarray) -> np.ndarray:
        group = group.clip(max=len(self.offsets) - 1)
        return expit(self._log_odds(features, group) + self.by_review[group]).clip(max=_SUREST)

    def _log_odds(self, features: np.ndarray, group: np.ndarray) -> np.ndarray:
        ceiling = _SUREST * self.ceilings[group]
        fitted = features @ self.weights + self.offsets[group]
        log_p = np.log(ceiling) + log_expit(fitted + _STRETCH * np.logaddexp(0, fitted))
        return log_p - np.log(-np.expm1(log_p))


_Loss = tuple[float, list[np.ndarray]]  # With its gradient for each block of parameters.


def _logistic(
    log_odds: np.ndarray, is_true: np.ndarray, weight: np.ndarray
) -> tuple[float, np.ndarray]:
    """The summed cross-entropy, and its slope in each of the log-odds."""
    loss = -weight @ log_expit(np.where(is_true, log_odds, -log_odds))
    return float(loss), weight * (expit(log_odds) - is_true)


def _most_probable(
    loss: Callable[..., _Loss], *blocks: tuple[float, int], lowest: Sequence[float] = ()
) -> list[np.ndarray]:
    """The blocks of parameters that minimise the loss, under Gaussian priors around 0. Each block
    is given as its prior's standard deviation and its size. ``lowest`` bounds the first
    parameters."""
    from scipy.optimize import Bounds, minimize  # Slow to load, and a kept calibration needs none.

    spread = np.concatenate([np.full(size, deviation) for deviation, size in blocks])
    ends = np.cumsum([size for _, size in blocks])

    def objective(standardised: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradients = loss(*np.split(standardised * spread, ends[:-1]))
        slope = np.concatenate(gradients) * spread + standardised
        return value + standardised @ standardised / 2, slope

    bounds = Bounds(np.append(lowest, np.full(len(spread) - len(lowest), -np.inf)) / spread)
    found = minimize(
        objective, np.zeros(len(spread)), jac=True, bounds=bounds, options={"maxiter": 500}
    )
    return np.split(found.x * spread, ends[:-1])
