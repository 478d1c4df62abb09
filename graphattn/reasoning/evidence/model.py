"""All that a link predictor knows, apart from its graph."""

from dataclasses import dataclass, field

import numpy as np

from graphattn.datasets.graphs import fingerprints
from graphattn.kg import KnowledgeGraph
from graphattn.kg.names import Names
from graphattn.logic import Rules
from graphattn.reasoning.evidence import mixer
from graphattn.reasoning.evidence.calibrator import Calibrator
from graphattn.reasoning.evidence.embeddings import Embeddings
from graphattn.reasoning.network.attention import PathAttention
from graphattn.reasoning.rules.paths import PathRules

_FAMILIAR = 0.5  # In a graph with a smaller share of known triples, a known name is a coincidence.


@dataclass(frozen=True)
class Model:
    """Relation ids are places in ``relations``. The defaults are those of no training."""

    relations: Names
    network: PathAttention
    rules: Rules
    ontology: bool
    weights: np.ndarray  # [2, 2R, features]: the mixer's, without the embeddings and with them
    mined: PathRules
    counts: np.ndarray  # [len(mined), 2]: the support of each, and the pairs that its body joins
    embeddings: Embeddings | None = None
    embedded: Names = field(default_factory=lambda: Names([]))  # The entity of each of their rows.
    trained_on: np.ndarray = field(default_factory=lambda: np.empty(0, np.uint64))  # Fingerprints.
    calibrator: Calibrator | None = None
    split_seed: int = 0  # With which a single file was split for it.
    # Only a model from format 1 has these: the user's weighted path rules, which it applies once.
    # Its scores see neither the ontology nor that a fact is certain.
    unchained: PathRules | None = None

    @staticmethod
    def untrained(
        relations: Names, network: PathAttention, rules: Rules, ontology: bool
    ) -> "Model":
        weights, mined = mixer.untrained(len(relations)), PathRules.of(len(relations), [])
        counts = np.empty((0, 2), int)
        return Model(relations, network, rules, ontology, np.stack([weights] * 2), mined, counts)

    @property
    def is_format_1(self) -> bool:
        return self.unchained is not None

    def has_seen(self, kg: KnowledgeGraph, triples: np.ndarray) -> np.ndarray:
        """Whether training or validation had each of these triples, in the ids of ``kg``."""
        if not len(self.trained_on):
            return np.zeros(len(triples), bool)
        return np.isin(fingerprints(kg, triples), self.trained_on)

    def is_familiar_with(self, kg: KnowledgeGraph) -> bool:
        """Whether this is the graph that it was trained on, more or less."""
        return bool(self.has_seen(kg, kg.triple_array).sum() >= _FAMILIAR * len(kg.triple_array))
