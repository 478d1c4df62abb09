"""Joining the evidence: a score is a sum of features, with weights fitted on validation triples.

No weight is negative, so more evidence never counts against an answer.
"""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from graphattn.reasoning.graph.candidates import Candidates, log_shares
from graphattn.reasoning.graph.index import Graph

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
    ("own rules", 3.0),
    ("own rules", 2.0),
)
NUM_FEATURES = len(_FEATURES)
SOURCES = ("attention", "embeddings", "mined rules", "own rules")

_FLOOR = np.float32(-7)  # A log-probability below which a source hardly tells bad from worse.
_ALWAYS_KEPT, _LEAST_KEPT = 1e-3, 0.02  # Negatives less likely than the first are sampled.
_SHARED_PULL, _RELATION_PULL = 0.5, 3.0  # Gaussian priors on the logarithms of the weights.


class Evidence(NamedTuple):
    candidates: Candidates
    columns: np.ndarray  # [M, NUM_COLUMNS]
    counts: np.ndarray  # [M]: the entities that each stands for, but those that are settled


def features(columns: np.ndarray) -> np.ndarray:
    """``[M, NUM_COLUMNS]`` to ``[M, NUM_FEATURES]``."""
    attention, embeddings, first, second, third, total, own = columns.T
    found = [
        part for each in (attention, embeddings) for part in (each, np.logaddexp(each, _FLOOR))
    ]
    found += [first, np.sqrt(first), second + third, np.log1p(total), own, -np.log1p(-0.999 * own)]
    return np.stack(found, 1)


def mask_of(sources: Collection[str]) -> np.ndarray:
    return np.array([source in sources for source, _ in _FEATURES])


def _starting_weights(sources: Collection[str]) -> np.ndarray:
    return np.array([weight for _, weight in _FEATURES], np.float32) * mask_of(sources)


def untrained(num_relations: int) -> np.ndarray:
    """``[2R, NUM_FEATURES]``: attention's own scores, and a strong say for the user's rules."""
    weights = 2 * _starting_weights(["own rules"])
    weights[0] = 1
    return np.tile(weights, (2 * num_relations, 1))


class Examples(NamedTuple):
    """Validation queries, each with its answer and a sample of its negatives."""

    features: np.ndarray  # [n, NUM_FEATURES]
    counts: np.ndarray  # [n]: how many entities each row stands for
    is_answer: np.ndarray  # [n]
    size: np.ndarray  # [Q]: the rows of each query
    relation: np.ndarray  # [Q]

    @staticmethod
    def of(
        evidence: Evidence, queries: np.ndarray, hidden: Graph, rng: np.random.Generator
    ) -> "Examples":
        """``hidden`` has the answers to ``queries``, and all others that are no negatives."""
        candidates, columns, count = evidence
        count = (count - (candidates.count - candidates.count_without(queries, hidden))).clip(0)
        by_embeddings = np.where(columns[:, EMBEDDINGS] < 0, columns[:, EMBEDDINGS], -np.inf)
        promise = np.exp(np.maximum(columns[:, ATTENTION], by_embeddings).clip(max=0))
        promise += 0.02 * np.maximum(columns[:, VOTES.start], columns[:, OWN])
        inclusion = np.where(count > 1, 1, (promise / _ALWAYS_KEPT).clip(_LEAST_KEPT, 1))
        negatives = np.flatnonzero((rng.random(len(count)) < inclusion) & (count > 0))
        answers = candidates.find(np.arange(len(queries)), queries[:, 2])
        rows = np.concatenate([answers, negatives])
        counts = np.concatenate([np.ones(len(answers)), (count / inclusion)[negatives]], dtype="f")
        order = np.argsort(candidates.query[rows], kind="stable")
        size = np.bincount(candidates.query[rows])
        chosen = features(columns[rows[order]])
        return Examples(chosen, counts[order], order < len(answers), size, queries[:, 1])

    @staticmethod
    def joined(batches: list["Examples"]) -> "Examples":
        return Examples(*map(np.concatenate, zip(*batches, strict=True)))

    @property
    def query(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.size)), self.size)

    def scores(self, weights: Tensor) -> Tensor:
        chosen = weights.index_select(0, torch.from_numpy(self.relation[self.query]))
        return (chosen * torch.from_numpy(self.features)).sum(1)

    def loss(self, weights: Tensor) -> Tensor:
        """The answers' summed cross-entropy."""
        shares = log_shares(self.scores(weights), self.counts, self.query, len(self.size))
        return -shares[torch.from_numpy(self.is_answer)].sum()

    def mrr(self, weights: Tensor) -> float:
        scores = self.scores(weights).numpy()
        ahead = (np.sign(scores - scores[self.is_answer][self.query]) + 1) / 2
        return float(np.mean(1 / (0.5 + np.bincount(self.query, ahead * self.counts))))


def fit(examples: Examples, num_relations: int, sources: Collection[str]) -> Tensor:
    """``[2R, NUM_FEATURES]`` weights. A relation departs from the shared ones as far as its own
    examples warrant."""
    start = torch.from_numpy(_starting_weights(sources))
    source_of = [SOURCES.index(source) for source, _ in _FEATURES]
    shared = start.new_zeros(NUM_FEATURES).requires_grad_()
    own = start.new_zeros(2 * num_relations, len(SOURCES)).requires_grad_()

    def weights() -> Tensor:
        return start * (shared + own[:, source_of]).clamp(max=5).exp()

    def objective() -> Tensor:
        pull = _SHARED_PULL * shared.square().sum() + _RELATION_PULL * own.square().sum()
        return (examples.loss(weights()) + pull) / len(examples.relation)

    minimize(objective, [shared, own], steps=30)
    return weights().detach()


def minimize(objective: Callable[[], Tensor], parameters: list[Tensor], steps: int) -> None:
    optimizer = torch.optim.LBFGS(parameters, max_iter=steps, line_search_fn="strong_wolfe")

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = objective()
        loss.backward()
        return loss.detach()

    optimizer.step(closure)
