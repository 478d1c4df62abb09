"""A score for each edge along which a derived relation holds."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from graphattn.bias import EdgeBias
from graphattn.errors import InputError, check_choice
from graphattn.kg import KnowledgeGraph
from graphattn.logic import RuleLayer, Rules


class RuleBias(EdgeBias):
    """``bias[e, h] = weight[h] * truth of relation(j, i)``, for the edge ``j -> i``.

    >>> from graphattn import GraphBiasAttention
    >>> kg = KnowledgeGraph.from_triples([("ann", "parent", "bo"), ("ann", "parent", "cy")])
    >>> bias = RuleBias("0.9 :: sibling(X, Y) :- parent(Z, X), parent(Z, Y).", kg, "sibling")
    >>> conv = GraphBiasAttention(8, 4, biases=[bias])
    >>> bias(torch.tensor([0, 1]), torch.tensor([2, 2])).detach()
    tensor([[0.0000],
            [0.9000]])

    Node ``n`` is ``kg.entities[n]``, unless the layer is given ``n_id``, each node's entity.
    Gradients reach ``weight``, which starts at 1, and the rules' learned weights.

    Args:
        rules: The rules, or their text.
        kg: The graph that they are grounded in.
        relation: A binary predicate of the rules or of the graph.
        mode: With ``"log"``, the bias is ``log(truth)`` and has no ``weight``: an edge's attention
            is multiplied by its truth, and a false edge is masked.
        inputs: Classes whose truths the layer is given as ``truth``, ``[entities, inputs]``.
            A sampled batch may give ``node_truth`` instead, with a row for each of ``n_id``.
        **kwargs: For the ``graphattn.RuleLayer``, such as ``semiring``.
    """

    def __init__(
        self,
        rules: Rules | str,
        kg: KnowledgeGraph,
        relation: str,
        *,
        mode: str = "linear",
        inputs: Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__()
        check_choice("mode", mode, ("linear", "log"))
        self.rule_layer = RuleLayer(rules, kg, inputs, relations=[relation], **kwargs)
        self.relation, self.mode = relation, mode
        self._num_entities = len(kg.entities)

    def setup(self, heads: int) -> None:
        if self.mode == "linear":
            self.weight = torch.nn.Parameter(torch.ones(heads))

    def reset_parameters(self) -> None:
        self.rule_layer.reset_parameters()
        for weight in self.parameters(recurse=False):
            torch.nn.init.ones_(weight)

    def forward(
        self,
        edge_index_j: Tensor,
        edge_index_i: Tensor,
        n_id_j: Tensor | None = None,
        n_id_i: Tensor | None = None,
        truth: Tensor | None = None,
        x: Any = None,
        n_id: Any = None,
        node_truth: Tensor | None = None,
    ) -> Tensor:
        self._require_setup()
        self._check_truths(truth, node_truth, n_id)
        if node_truth is None:
            x_source, x_target = x if isinstance(x, tuple | list) else (x, x)
            edge_index_j = self._entities(edge_index_j, n_id_j, x_source)
            edge_index_i = self._entities(edge_index_i, n_id_i, x_target)
            n_id = None
        else:
            truth = node_truth
        pairs = torch.stack([edge_index_j, edge_index_i])
        holds = self.rule_layer.relation_truth(self.relation, pairs, truth, n_id=n_id)
        if self.mode == "linear":
            return holds.unsqueeze(1) * self.weight
        # Clamped first, or a false edge's gradient would be 0 / 0.
        logarithm = holds.clamp(min=torch.finfo(holds.dtype).tiny).log()
        return logarithm.masked_fill(holds == 0, -torch.inf)

    def _check_truths(self, truth: Tensor | None, node_truth: Tensor | None, n_id: Any) -> None:
        inputs, count = self.rule_layer.inputs, (truth is not None) + (node_truth is not None)
        if inputs and count != 1:
            raise InputError(
                f"RuleBias has inputs={list(inputs)}. Pass truth=... to the layer, or on a sampled "
                "batch node_truth=... in its place."
            )
        if not inputs and count:
            raise InputError(
                "RuleBias was given truth, but has no inputs. Name them: inputs=[...]."
            )
        if isinstance(truth, Tensor) and truth.dim() == 2 and truth.size(0) != self._num_entities:
            raise InputError(
                f"truth has {truth.size(0)} rows, but RuleBias's graph has {self._num_entities} "
                "entities. For a row for each node of a sampled batch, pass node_truth and n_id."
            )
        if node_truth is not None and not isinstance(n_id, Tensor):
            raise InputError("node_truth needs n_id, one tensor with the entity of each row.")

    def _entities(self, nodes: Tensor, n_id: Tensor | None, x: Tensor | None) -> Tensor:
        if n_id is not None:
            return n_id
        if x is not None and x.size(0) != self._num_entities:
            raise InputError(
                f"x has {x.size(0)} rows, but RuleBias's graph has {self._num_entities} entities. "
                "Give x a row for each of kg.entities, or pass n_id, each node's entity."
            )
        return nodes

    def extra_repr(self) -> str:
        return f"relation={self.relation!r}, mode={self.mode!r}"
