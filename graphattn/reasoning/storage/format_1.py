"""Models that were trained for format 1. They keep the scores that they had then: their network has
the encoder of ``lookup.py``, the user's weighted path rules are applied once, and neither the
ontology nor a fact's being certain changes a score."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from graphattn.reasoning.evidence.rules import OwnRules
from graphattn.reasoning.evidence.source import Source
from graphattn.reasoning.graph.index import Graph
from graphattn.reasoning.model import Model
from graphattn.reasoning.rules.entailment import Entailment
from graphattn.reasoning.rules.paths import PathRules
from graphattn.reasoning.view import View
from graphattn.storage.archive import Arrays

_RENAMED = (
    (r"network\.layers\.(\d+)\.lin_query\.", r"network.encoder.lin_bias.\1.0."),
    (r"network\.layers\.(\d+)\.lin_bias\.", r"network.encoder.lin_bias.\1.1."),
    (r"network\.(?!layers|lin_state|lin_out|gate|encoder)", "network.encoder."),
    (r"own\.", "unchained."),
)


def migrated(settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """To the keys of format 2."""
    for old, new in _RENAMED:
        arrays = {re.sub(f"^{old}", new, key): value for key, value in arrays.items()}
    # It lacks the last feature.
    arrays["mixer.weights"] = np.pad(arrays["mixer.weights"], ((0, 0), (0, 0), (0, 1)))
    added = {"encoder": "lookup", "ontology": True, "split_seed": settings["report"]["seed"]}
    return settings | added, arrays


@dataclass(frozen=True, kw_only=True)
class Format1Model(Model):
    unchained: PathRules

    def sources(self, view: View, rows: np.ndarray) -> list[Source]:
        sources = super().sources(view, rows)
        return [_OwnRules(view, self) if isinstance(s, OwnRules) else s for s in sources]

    def closed(self, view: View) -> Graph:
        return view.stated


@dataclass(frozen=True)
class _OwnRules(OwnRules):
    model: Format1Model

    def truths(self, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        row, entity, votes = self.model.unchained.votes(self.view.graph, queries)
        found = self._chained.truths(queries), (row, entity, votes[:, 0])
        rows, entities, truths = map(np.concatenate, zip(*found, strict=True))
        return rows, entities, truths

    @cached_property
    def _chained(self) -> OwnRules:
        entailment = Entailment(self.model.rules, self.view.kg, ontology=False)
        return OwnRules(replace(self.view, entailment=entailment))
