"""The user's rules, the ontology and the graph's weak facts as a source. Its reason is a proof."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np

from graphattn.reasoning.evidence.source import Evidence, Features, Proposal, Source
from graphattn.reasoning.explanation.naming import Naming
from graphattn.reasoning.explanation.result import RuleReason
from graphattn.reasoning.view import View


@dataclass(frozen=True)
class OwnRules(Source):
    name = "own rules"
    weights: ClassVar = {"truth": 3.0, "certainty": 2.0}

    view: View

    def propose(self, queries: np.ndarray) -> Proposal:
        row, entity, proved = self.truths(queries)

        def describe(evidence: Evidence) -> Features:
            truth = np.zeros(len(evidence.candidates), np.float32)
            np.maximum.at(truth, evidence.candidates.find(row, entity), proved)
            return {"truth": truth, "certainty": -np.log1p(-0.999 * truth)}

        return Proposal([(row, entity)], describe)

    def truths(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """(row of ``queries``, entity, truth) for each answer that has a proof."""
        row, entity = self.view.derived.answers(queries)
        return row, entity, self.view.derived.truth_of(np.column_stack([queries[row, :2], entity]))

    def reasons(
        self, query: np.ndarray, naming: Naming, lifts: dict[str, float]
    ) -> Iterator[RuleReason]:
        if truth := float(self.view.probable.truth_of(query[None])[0]):
            proof = self.view.entailment.exact.proof(*naming.triple(query))
            yield replace(naming.proved(proof), weight=truth)
