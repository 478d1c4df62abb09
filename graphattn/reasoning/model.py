"""All that a link predictor knows, apart from its graph."""

from dataclasses import dataclass, field

import numpy as np

from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names, ids_among
from graphattn.kg.truths import MIN_TRUTH, check_min_truth
from graphattn.logic import Rules
from graphattn.reasoning.evidence.attention import Attention
from graphattn.reasoning.evidence.embeddings import Embedded
from graphattn.reasoning.evidence.mined import MinedVotes
from graphattn.reasoning.evidence.mixer import Weights
from graphattn.reasoning.evidence.numbers import Numbers
from graphattn.reasoning.evidence.rules import OwnRules
from graphattn.reasoning.evidence.source import Source
from graphattn.reasoning.evidence.text import Text
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.network.attention import PathAttention
from graphattn.reasoning.network.complex import Embeddings
from graphattn.reasoning.network.pretrained import pretrained_network
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.splits.fingerprints import fingerprints
from graphattn.reasoning.view import View

_FAMILIAR = 0.5  # In a graph with a smaller share of known triples, a known name is a coincidence.


@dataclass(frozen=True, kw_only=True)
class Model:
    """Relation ids are places in ``relations``. The defaults are those of no training."""

    relations: Names
    network: PathAttention
    rules: Rules
    ontology: bool
    min_truth: float = MIN_TRUTH
    mined: PathRules | None = None
    weights: Weights = field(default_factory=dict)
    embeddings: Embeddings | None = None
    embedded: Names = field(default_factory=lambda: Names([]))  # The entity of each of their rows.
    # For the queries whose entity has an embedding, these take the place of `weights`.
    embedded_weights: Weights = field(default_factory=dict)
    trained_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # Fingerprints.
    split_seed: int = 0  # With which a single file was split for it.

    def sources(self, view: View, rows: np.ndarray) -> list[Source]:
        """``rows`` is what ``embedding_rows`` gave."""
        sources: list[Source] = [Attention(self.network, view.statistics)]
        if self.embeddings and (rows >= 0).any():
            sources.append(Embedded(self.embeddings, rows, self.closed(view)))
        if self.mined:
            sources.append(MinedVotes(self.mined, view.graph))
        if self._weighs(Text) and view.values.texts:
            sources.append(Text(view.values.texts, view.graph))
        if self._weighs(Numbers) and view.values.measures:
            sources.append(Numbers(view.values.measures, view.statistics))
        return [*sources, OwnRules(view)]

    def _weighs(self, source: type[Source]) -> bool:
        """Until its weights are fitted, it has a use for every source."""
        return not self.weights or self.weights.keys() >= source.weights.keys()

    def closed(self, view: View) -> Graph:
        """The answers that take no share of a query's score."""
        return view.closed

    def embedding_rows(self, kg: KnowledgeGraph) -> np.ndarray:
        """Each entity's row among the embeddings, or -1."""
        if self.embeddings and self.is_familiar_with(kg):
            return ids_among(kg.entities, self.embedded)
        return np.full(len(kg.entities), -1)

    def has_seen(self, kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
        """Whether training or validation had each of these triples, in the ids of ``kg``."""
        if not len(self.trained_on):
            return np.zeros(len(triples), bool)
        return np.isin(fingerprints(kg, triples), self.trained_on)

    def is_familiar_with(self, kg: KnowledgeGraph) -> bool:
        """Whether this is the graph that it was trained on, more or less."""
        return bool(self.has_seen(kg, kg.triple_array).sum() >= _FAMILIAR * len(kg.triple_array))


def untrained(rules: Rules, ontology: bool = True, min_truth: float = MIN_TRUTH) -> Model:
    """The pretrained network, before it knows which relations it will be asked about."""
    check_min_truth(min_truth)
    network = pretrained_network()
    return Model(
        relations=Names([]), network=network, rules=rules, ontology=ontology, min_truth=min_truth
    )
