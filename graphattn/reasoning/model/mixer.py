"""Joining the evidence: a score is a sum of features, with weights fitted on validation triples.

No weight is negative, so more evidence never counts against an answer.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattn.reasoning.graph import Graph

# The columns of the evidence: two log-probabilities, PathRules.votes, and a truth value.
ATTENTION, EMBEDDINGS, VOTES, OWN = 0, 1, slice(2, 6), 6
NUM_COLUMNS = 7

# Each feature's source, and its weight until validation says otherwise.
_FEATURES = (
    ("attention", 0.4),
    ("attention", 0.3),
    ("embeddings", 0.2),
    ("embeddings", 0.2),
    ("mined rules", 1.0),
    ("mined rules", 0.3),
    ("mined rules", 0.3),
    ("mined rules", 0.3),
    ("own rules", 5.0),
)
NUM_FEATURES = len(_FEATURES)
SOURCES = ("attention", "embeddings", "mined rules", "own rules")

_FLOOR = -7.0  # A log-probability below which a source hardly tells bad from worse.
_LIKELY, _SAMPLED = 160, 64  # An example's rivals: the strongest, and a sample of the others.
_SHARED_PULL, _RELATION_PULL = 0.5, 3.0  # Gaussian priors on the logarithms of the weights.


def features(evidence: Tensor) -> Tensor:
    """``[..., NUM_COLUMNS]`` to ``[..., NUM_FEATURES]``."""
    attention, embeddings, first, second, third, total, own = evidence.unbind(-1)
    floor = evidence.new_tensor(_FLOOR)
    columns = [attention, attention.logaddexp(floor), embeddings, embeddings.logaddexp(floor)]
    columns += [first, first.sqrt(), second + third, total.log1p(), own]
    return torch.stack(columns, -1)


def mixed(evidence: Tensor, weights: Tensor) -> Tensor:
    """``[B, N]`` scores from ``[B, N, NUM_COLUMNS]`` evidence and each query's weights."""
    return (features(evidence) * weights.unsqueeze(1)).sum(-1)


def mask_of(sources: Collection[str]) -> Tensor:
    return torch.tensor([source in sources for source, _ in _FEATURES])


class Examples(NamedTuple):
    """Validation queries, each with its answer in column 0 and rivals in the others."""

    features: Tensor  # [Q, M, NUM_FEATURES]
    counts: Tensor  # [Q, M]: how many entities each column stands for.
    relation: Tensor  # [Q]

    @staticmethod
    def of(
        evidence: Tensor, queries: np.ndarray, truth: Graph, rng: np.random.Generator
    ) -> "Examples":
        size, answer = evidence.size(1), torch.from_numpy(queries[:, 2:].copy())
        is_rival = torch.ones(len(queries), size).scatter_(1, answer, 0)
        is_rival[tuple(map(torch.from_numpy, truth.answers(queries)))] = 0
        rivals, counts = torch.arange(size).expand_as(is_rival), is_rival
        if size > _LIKELY + _SAMPLED:
            likely = (_promise(evidence) + is_rival.log()).topk(_LIKELY).indices
            sampled = torch.from_numpy(rng.integers(size, size=(len(queries), _SAMPLED)))
            others = is_rival.scatter(1, likely, 0).gather(1, sampled) * (size / _SAMPLED)
            rivals = torch.cat([likely, sampled], 1)
            counts = torch.cat([is_rival.gather(1, likely), others], 1)
        chosen = evidence.take_along_dim(torch.cat([answer, rivals], 1).unsqueeze(2), 1)
        counts = torch.cat([torch.ones(len(queries), 1), counts], 1)
        return Examples(features(chosen), counts, torch.from_numpy(queries[:, 1].copy()))

    @staticmethod
    def joined(batches: list["Examples"]) -> "Examples":
        return Examples(*map(torch.cat, zip(*batches, strict=True)))

    def scores(self, weights: Tensor) -> Tensor:
        return (weights.index_select(0, self.relation).unsqueeze(1) @ self.features.mT).squeeze(1)

    def loss(self, weights: Tensor) -> Tensor:
        """The answers' summed cross-entropy."""
        return -(self.scores(weights) + self.counts.log()).log_softmax(1)[:, 0].sum()

    def mrr(self, weights: Tensor) -> float:
        scores = self.scores(weights)
        ahead = ((scores[:, 1:] - scores[:, :1]).sign() + 1) / 2
        return float((1 + (ahead * self.counts[:, 1:]).sum(1)).reciprocal().mean())


def fit(examples: Examples, num_relations: int, sources: Collection[str]) -> Tensor:
    """``[2R, NUM_FEATURES]`` weights. A relation departs from the shared ones as far as its own
    examples warrant."""
    start = torch.tensor([weight for _, weight in _FEATURES]) * mask_of(sources)
    source_of = torch.tensor([SOURCES.index(source) for source, _ in _FEATURES])
    shared = torch.zeros(NUM_FEATURES, requires_grad=True)
    own = torch.zeros(2 * num_relations, len(SOURCES), requires_grad=True)
    optimizer = torch.optim.LBFGS([shared, own], max_iter=30, line_search_fn="strong_wolfe")

    def weights() -> Tensor:
        return start * (shared + own.index_select(1, source_of)).clamp(max=5).exp()

    def objective() -> Tensor:
        optimizer.zero_grad()
        pull = _SHARED_PULL * shared.square().sum() + _RELATION_PULL * own.square().sum()
        loss = (examples.loss(weights()) + pull) / len(examples.relation)
        loss.backward()
        return loss.detach()

    optimizer.step(objective)
    return weights().detach()


def _promise(evidence: Tensor) -> Tensor:
    """How likely the most hopeful source finds each entity, as a logarithm."""
    best = torch.maximum(evidence[..., VOTES.start], evidence[..., OWN]).add(1e-30).log()
    by_embeddings = evidence[..., EMBEDDINGS].where(evidence[..., EMBEDDINGS] < 0, -torch.inf)
    return best.maximum(evidence[..., ATTENTION]).maximum(by_embeddings)
