"""What a source of evidence is. ``Model.sources`` lists those that a model uses."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import Reason
from graphattn.reasoning.graph.candidates import Candidates, Pairs
from graphattn.reasoning.graph.index import Graph

_TELLING = 0.5  # In log-odds.

Features = dict[str, np.ndarray]  # By name, a number for each candidate.


class Evidence(NamedTuple):
    candidates: Candidates
    counts: np.ndarray  # [M]: the entities that each candidate stands for, less the settled ones
    features: Features


class Proposal(NamedTuple):
    """The answers that a source wants told apart. Once all sources have named theirs, ``describe``
    gives its features for every candidate. It may read those of the sources before it."""

    answers: Sequence[Pairs]
    describe: Callable[[Evidence], Features]


class Source:
    """``weights`` names its features, each with its weight until validation says otherwise. A
    higher value of a feature never counts against an answer. A relation scales all of them alike,
    unless the source ``weighs_features_apart``."""

    name: ClassVar[str]
    weights: ClassVar[dict[str, float]]
    weighs_features_apart: ClassVar[bool] = False

    def propose(self, queries: np.ndarray) -> Proposal:
        raise NotImplementedError

    def reasons(
        self, query: np.ndarray, naming: Naming, lifts: dict[str, float]
    ) -> Iterator[Reason]:
        """For an (entity, relation, answer), best first. ``lifts`` has what each feature adds to
        its log-odds. A source need not have any reasons."""
        return iter(())

    @classmethod
    def from_log_shares(cls, share: np.ndarray) -> Features:
        """Two features. The second levels off where it hardly tells bad answers from worse."""
        return {cls.name: share, f"{cls.name}, levelled": np.logaddexp(share, np.float32(-7))}


def gathered(sources: Sequence[Source], queries: np.ndarray, settled: Graph) -> Evidence:
    proposals = [source.propose(queries) for source in sources]
    listed = (pairs for proposal in proposals for pairs in proposal.answers)
    candidates = Candidates(len(queries), settled.num_entities, listed)
    evidence = Evidence(candidates, candidates.count_without(queries, settled), {})
    for proposal in proposals:
        evidence.features.update(proposal.describe(evidence))
    return evidence


def telling(lifts: dict[str, float], *features: str) -> float:
    """What these features add to an answer's log-odds, or 0 if that is too little to mention."""
    lift = sum(lifts.get(name, 0) for name in features)
    return lift if lift >= _TELLING else 0.0
