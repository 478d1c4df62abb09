"""The one encoding of a graph's concepts, which ``ConceptAttention`` and ``ConceptHead`` read."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from graphattn.bias import DistanceBias
from graphattn.errors import InputError
from graphattn.kg import KnowledgeGraph
from graphattn.nn import GraphBiasAttention
from graphattn.ops.cache import digest
from graphattn.ops.eager import autocasts, is_eager
from graphattn.symbolic.checkpoints import WithNamedClasses
from graphattn.symbolic.hierarchy import ancestry, concepts_of

_MAX_DEPTH = 8  # Bounds the edges of a hierarchy that is one long chain or cycle.


class ConceptEncoding(WithNamedClasses):
    """``concept[c] = GraphBiasAttention over the embeddings of c and its ancestors``."""

    _ancestors: Tensor
    _steps: Tensor
    _kept: tuple[Any, list[Tensor]] | None = None

    def __init__(self, kg: KnowledgeGraph, channels: int, heads: int, min_truth: float) -> None:
        super().__init__()
        self.concepts = concepts_of(kg, min_truth)
        if not self.concepts:
            raise InputError(
                f"The graph has no classes, so a {type(self).__name__} has no concepts. Add "
                "rdf:type or rdfs:subClassOf triples, or load the ontology together with the data. "
                "If a relation such as is_a means a subclass, rename it rdfs:subClassOf."
            )
        with torch.device("cpu"):
            ancestors, steps = ancestry(kg.likely(min_truth), self.concepts, _MAX_DEPTH)
        self._register_constant("_ancestors", ancestors)
        self._register_constant("_steps", steps)
        self.embedding = nn.Embedding(len(self.concepts), heads * channels)
        self.hierarchy = GraphBiasAttention(
            heads * channels, channels, heads, biases=[DistanceBias(_MAX_DEPTH)]
        )

    def _encoded(self, *maps: nn.Module) -> list[Tensor]:
        """The concepts, then what each of ``maps`` makes of them. Eval mode keeps the result."""
        state, kept = self._state(self.embedding, self.hierarchy, *maps), self._kept
        if state is not None and kept is not None and kept[0] == state:
            return kept[1]
        concepts = self.hierarchy(self.embedding.weight, self._ancestors, edge_distance=self._steps)
        result = [concepts, *(each(concepts) for each in maps)]
        if state is not None:
            self._kept = state, result
        return result

    def _state(self, *modules: nn.Module) -> Any:
        """All that the encoding depends on, or None where it must be computed anew.

        The weights count by their content: a fused optimizer and a write to ``.data`` both leave a
        tensor's version as it was. Reading that content would stall an accelerator.
        """
        if self.training or not is_eager():
            return None
        weights = [t for module in modules for t in (*module.parameters(), *module.buffers())]
        learns = torch.is_grad_enabled() and any(t.requires_grad for t in weights)
        if learns or not is_eager(*weights, on_cpu=True):
            return None
        precision = autocasts(weights[0].device) and torch.get_autocast_dtype("cpu")
        contents = [digest(t.detach().flatten().contiguous().view(torch.uint8)) for t in weights]
        return precision, torch.is_inference_mode_enabled(), contents

    def _class_names(self) -> Sequence[str]:
        return self.concepts

    def _class_rows(self) -> dict[str, Sequence[str]]:
        return {"embedding.weight": self.concepts}
