"""From an answer's share to the probability that its triple is true.

Two small networks are fitted on triples that were hidden from the graph. One expects how many
answers a query lacks, from counts alone. The other corrects that number times the answer's share.

A triple that was not hidden may be true all the same, so this is learning from positive and
unlabelled examples (Elkan and Noto 2008): a true triple outside the visible graph is among the
hidden ones with some probability ``c``, which is fitted too. It shows in the surest predictions, of
which only that share turn out to be hidden.
"""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from graphattn.reasoning.evidence.mixer import minimize
from graphattn.reasoning.graph.index import backwards
from graphattn.reasoning.graph.statistics import NUM_PROFILE_FEATURES, Statistics

_NUM_QUERY_FEATURES, _NUM_ANSWER_FEATURES, _HIDDEN = NUM_PROFILE_FEATURES + 9, 14, 16
_USUALLY_MISSING = 1 / 6  # Of a graph's true triples, until the data says otherwise.
_LEAST_MISSING = 0.1  # Of as many as were hidden. Or a complete graph would have no suggestions.
# Gaussian priors on the weights, and on the log-odds of `c`. The second is strong, because a graph
# with no sure predictions says little about `c`.
_PULL, _PROPENSITY_PULL = 0.5, 30.0
_CHUNK = 64  # Relations whose statistics are in memory at once.


class _Correction(nn.Module):
    """It starts at 0."""

    def __init__(self, inputs: int) -> None:
        super().__init__()
        start = np.random.default_rng(0).normal(0, inputs**-0.5, (inputs + 1, _HIDDEN))
        self.inner = nn.Parameter(torch.from_numpy(start).float())
        self.outer = nn.Parameter(self.inner.new_zeros(_HIDDEN + inputs + 1))

    def forward(self, x: Tensor) -> Tensor:
        x = F.pad(x, (0, 1), value=1.0)
        return (x @ self.inner).tanh() @ self.outer[:_HIDDEN] + x @ self.outer[_HIDDEN:]

    def pull(self) -> Tensor:
        return _PULL * (self.inner.square().sum() + self.outer.square().sum())


class Calibrator(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.lacking = _Correction(_NUM_QUERY_FEATURES)
        self.odds = _Correction(_NUM_ANSWER_FEATURES)
        # The log of how many true triples are missing in use, for each that was in calibration.
        # Until it is fitted, nothing is likely.
        self.shift = nn.Parameter(self.odds.outer.new_full((), -8.0), requires_grad=False)

    @torch.no_grad()
    def log_lacking(self, features: np.ndarray) -> np.ndarray:
        """How many answers each query is expected to lack, from ``query_features``."""
        return self._log_lacking(torch.from_numpy(features)).numpy()

    def answer_features(
        self, statistics: Statistics, edges: np.ndarray, log_share: np.ndarray, best: np.ndarray
    ) -> np.ndarray:
        """For (entity, relation, answer) rows. ``best`` is their query's highest log-share."""
        both = edges, backwards(edges, statistics.graph.num_relations)
        ahead, back = (query_features(statistics, each) for each in both)
        log_share = log_share.clip(-25, 0)
        doubt = -np.log(1.001 - np.exp(log_share))
        columns = [log_share / 4, doubt / 2, (log_share - best).clip(-25, 0) / 4, np.exp(log_share)]
        # Of each end: its lack, its fit as a head, its answers, and their usual number.
        for end in (ahead, back):
            columns += [self.log_lacking(end) / 4, end[:, 0], end[:, 6], end[:, 12], end[:, -1]]
        return np.stack(columns, 1).astype(np.float32)

    @torch.no_grad()
    def probabilities(self, features: np.ndarray) -> np.ndarray:
        """From ``answer_features``. Only the rules can make a triple certain."""
        log_odds = self._log_odds(torch.from_numpy(features)) + self.shift
        return log_odds.double().sigmoid().clamp(max=0.999).numpy()

    def fit_lacking(self, features: np.ndarray, hidden: np.ndarray, weight: np.ndarray) -> None:
        """Poisson regression on how many answers of each query were hidden."""
        x, y, w = (torch.from_numpy(each).float() for each in (features, hidden, weight))

        def objective() -> Tensor:
            rate = self._log_lacking(x)
            return (w @ (rate.exp() - y * rate) + self.lacking.pull()) / (1 + w @ y)

        minimize(objective, list(self.lacking.parameters()), steps=60)

    def fit_odds(
        self,
        features: np.ndarray,
        is_hidden: np.ndarray,
        weight: np.ndarray,
        *,
        hidden_share: float,
        also_withheld: float,
    ) -> None:
        """``hidden_share`` is of the graph's triples. For each of those, ``also_withheld`` more are
        unlabelled now, but will be in the graph that is asked."""
        x, y, w = (torch.from_numpy(each).float() for each in (features, is_hidden, weight))
        expected = -math.log(
            _USUALLY_MISSING / (1 - _USUALLY_MISSING) / hidden_share + also_withheld
        )
        propensity = x.new_full((), expected).requires_grad_()  # The log-odds of `c`.

        def objective() -> Tensor:
            log_hidden = F.logsigmoid(self._log_odds(x)) + F.logsigmoid(propensity)
            log_not = torch.log1p(-log_hidden.exp().clamp(max=1 - 1e-6))
            pull = self.odds.pull() + _PROPENSITY_PULL * (propensity - expected) ** 2
            return (pull - w @ (y * log_hidden + (1 - y) * log_not)) / (1 + w @ y)

        minimize(objective, [*self.odds.parameters(), propensity], steps=80)
        c = float(propensity.detach().sigmoid())
        self.shift.fill_(math.log(max(1 - c * (1 + also_withheld), c * _LEAST_MISSING)))

    def _log_lacking(self, features: Tensor) -> Tensor:
        return (2 * features[:, 6] - 3 + self.lacking(features)).clamp(-20, 10)

    def _log_odds(self, features: Tensor) -> Tensor:
        log_share, doubt, log_lacking = 4 * features[:, 0], 2 * features[:, 1], 4 * features[:, 4]
        return log_share + doubt + log_lacking + 1 + self.odds(features)


def query_features(statistics: Statistics, queries: np.ndarray) -> np.ndarray:
    """The entity's profile, the relation's sizes, and whether the query has no answer yet."""
    features = np.empty((len(queries), _NUM_QUERY_FEATURES), np.float32)
    relations, which = np.unique(queries[:, 1], return_inverse=True)
    for first in range(0, len(relations), _CHUNK):
        rows = np.flatnonzero(which // _CHUNK == first // _CHUNK)
        features[rows, :NUM_PROFILE_FEATURES] = statistics.profiles(
            relations[first : first + _CHUNK], which[rows] - first, queries[rows, 0]
        )
    features[:, NUM_PROFILE_FEATURES:-1] = statistics.alone[queries[:, 1]]
    features[:, -1] = features[:, 6] == 0
    return features
