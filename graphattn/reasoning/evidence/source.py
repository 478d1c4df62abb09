"""What a source of evidence is. ``Model.sources`` lists those that a model uses."""

from collections.abc import Callable, Iterator, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import Reason
from graphattn.reasoning.graph.candidates import Candidates, Pairs
from graphattn.reasoning.graph.index import Graph

Features = dict[str, np.ndarray]  # By name, a number for each candidate.


class Evidence(NamedTuple):
    candidates: Candidates
    counts: np.ndarray  # [M]: the entities that each candidate stands for, less the settled ones
    features: Features


class Proposal(NamedTuple):
    """The answers that a source wants told apart. Once all sources have named theirs, ``describe``
    gives its features for every candidate. It may read those of the sources before it."""

    answers: Pairs
    describe: Callable[[Evidence], Features]


class Source:
    """``weights`` names its features, each with its weight until validation says otherwise. A
    higher value of a feature never counts against an answer."""

    name: ClassVar[str]
    weights: ClassVar[dict[str, float]]

    def propose(self, queries: np.ndarray) -> Proposal:
        raise NotImplementedError

    def reasons(self, query: np.ndarray, naming: Naming) -> Iterator[Reason]:
        """For an (entity, relation, answer), best first. A source need not have any."""
        return iter(())


def gathered(sources: Sequence[Source], queries: np.ndarray, settled: Graph) -> Evidence:
    proposals = [source.propose(queries) for source in sources]
    candidates = Candidates(len(queries), settled.num_entities, (p.answers for p in proposals))
    evidence = Evidence(candidates, candidates.count_without(queries, settled), {})
    for proposal in proposals:
        evidence.features.update(proposal.describe(evidence))
    return evidence


def from_log_shares(name: str, log_share: np.ndarray) -> Features:
    """Two features. The second levels off where a source hardly tells bad answers from worse."""
    return {name: log_share, f"{name}, levelled": np.logaddexp(log_share, np.float32(-7))}
