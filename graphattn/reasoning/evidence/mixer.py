"""Joining the evidence: a score is a sum of features, with weights fitted on validation triples.

No weight is negative, so more evidence never counts against an answer.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattn.reasoning.evidence.source import Evidence, Features, Source
from graphattn.reasoning.graph.candidates import log_shares
from graphattn.reasoning.graph.index import Graph

Weights = dict[str, np.ndarray]  # By feature, a weight for each relation and then each inverse.

_ALWAYS_KEPT, _LEAST_KEPT = 1e-3, 0.02  # Negatives less likely than the first are sampled.
_SHARED_PULL, _RELATION_PULL = 0.5, 3.0  # Gaussian priors on the logarithms of the weights.


def weighed(features: Features, weights: Weights, relation: np.ndarray) -> Features:
    """What each feature adds to each candidate's score. ``relation`` is that of its query."""
    return {name: features[name] * weights[name][relation] for name in features if name in weights}


def widened(weights: Weights, num_relations: int) -> Weights:
    """For more relations. Each new one gets the median weights of the others."""
    halves = {name: each.reshape(2, -1) for name, each in weights.items()}
    return {
        name: np.pad(each, ((0, 0), (0, num_relations - each.shape[1])), "median").ravel()
        for name, each in halves.items()
    }


class Examples(NamedTuple):
    """Validation queries, each with its answer and a sample of its negatives."""

    features: Features
    counts: np.ndarray  # [n]: how many entities each row stands for
    is_answer: np.ndarray  # [n]
    size: np.ndarray  # [Q]: the rows of each query
    relation: np.ndarray  # [Q]

    @staticmethod
    def of(
        evidence: Evidence, queries: np.ndarray, hidden: Graph, rng: np.random.Generator
    ) -> "Examples":
        """``hidden`` has the answers to ``queries``, and all others that are no negatives."""
        candidates, count, features = evidence
        count = (count - (candidates.count - candidates.count_without(queries, hidden))).clip(0)
        # A negative matters as much as the feature that favours it most, taken as a score.
        scores = torch.from_numpy(np.stack([*features.values()]))
        shares = [candidates.log_shares(each, count).exp().numpy() for each in scores]
        inclusion = np.where(count > 1, 1, (np.max(shares, 0) / _ALWAYS_KEPT).clip(_LEAST_KEPT, 1))
        negatives = np.flatnonzero((rng.random(len(count)) < inclusion) & (count > 0))
        answers = candidates.find(np.arange(len(queries)), queries[:, 2])
        rows = np.concatenate([answers, negatives])
        counts = np.concatenate([np.ones(len(answers)), (count / inclusion)[negatives]], dtype="f")
        order = np.argsort(candidates.query[rows], kind="stable")
        size = np.bincount(candidates.query[rows])
        chosen = {name: values[rows[order]] for name, values in features.items()}
        return Examples(chosen, counts[order], order < len(answers), size, queries[:, 1])

    @staticmethod
    def joined(batches: list["Examples"]) -> "Examples":
        parts, *others = zip(*batches, strict=True)
        features = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Examples(features, *map(np.concatenate, others))

    @property
    def query(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.size)), self.size)

    def scores(self, weights: Weights) -> np.ndarray:
        return np.sum([*weighed(self.features, weights, self.relation[self.query]).values()], 0)

    def loss(self, scores: Tensor) -> Tensor:
        """The answers' summed cross-entropy."""
        shares = log_shares(scores, self.counts, self.query, len(self.size))
        return -shares[torch.from_numpy(self.is_answer)].sum()

    def mrr(self, weights: Weights) -> float:
        scores = self.scores(weights)
        ahead = (np.sign(scores - scores[self.is_answer][self.query]) + 1) / 2
        return float(np.mean(1 / (0.5 + np.bincount(self.query, ahead * self.counts))))


def fit(examples: Examples, num_relations: int, sources: Sequence[Source]) -> Weights:
    """The weights of these sources' features. A relation departs from the shared ones as far as
    its own examples warrant."""
    names = [name for source in sources for name in source.weights]
    scales = [n if s.weighs_features_apart else s.name for s in sources for n in s.weights]
    distinct, scale_of = np.unique(scales, return_inverse=True)
    features = torch.from_numpy(np.stack([examples.features[name] for name in names], 1)).float()
    relation = torch.from_numpy(examples.relation[examples.query])
    start = features.new_tensor([each for source in sources for each in source.weights.values()])
    shared = torch.zeros_like(start).requires_grad_()
    own = start.new_zeros(2 * num_relations, len(distinct)).requires_grad_()

    def weights() -> Tensor:
        return start * (shared + own[:, scale_of.tolist()]).clamp(max=5).exp()

    def objective() -> Tensor:
        optimizer.zero_grad()
        scores = (weights().index_select(0, relation) * features).sum(1)
        pull = _SHARED_PULL * shared.square().sum() + _RELATION_PULL * own.square().sum()
        loss = (examples.loss(scores) + pull) / len(examples.relation)
        loss.backward()
        return loss.detach()

    optimizer = torch.optim.LBFGS([shared, own], max_iter=30, line_search_fn="strong_wolfe")
    optimizer.step(objective)
    return dict(zip(names, weights().detach().numpy().T.copy(), strict=True))
