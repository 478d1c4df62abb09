"""How much of an edge's attention score is content, and how much each bias adds."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module

from graphattn import render
from graphattn.errors import InputError, did_you_mean
from graphattn.nn.accelerated.subclass import has_own_forward
from graphattn.nn.core.layer import BiasedLayer
from graphattn.nn.core.operation import Operation

_PRINTED_EDGES = 20


@dataclass(frozen=True)
class ScoreBreakdown:
    """The scores of ``K`` edges, term by term. Printed, it is a table of means over the heads.

    Attributes:
        edges: ``[K]``, the edges' positions in ``edge_index``.
        edge_index: ``[2, K]``, their sources and targets.
        content: ``[K, H]``, the score without biases.
        biases: A ``[K, H]`` term for each bias, by class name. Removed edges have ``-inf`` in a
            term called ``"removed"``.
        weights: ``[K, H]``, the softmax of the scores over all edges of each target.
    """

    edges: Tensor
    edge_index: Tensor
    content: Tensor
    biases: dict[str, Tensor]
    weights: Tensor

    @property
    def score(self) -> Tensor:
        """``[K, H]``: what the softmax is taken of."""
        return sum(self.biases.values(), self.content)

    def _table(self) -> render.Table:
        """For ``to_frame``: a row for each edge and head."""
        edges, heads = self.weights.shape
        ids = torch.cat([self.edges[None], self.edge_index]).repeat_interleave(heads, dim=1)
        columns = dict(zip(("edge", "source", "target"), ids, strict=True))
        columns |= {"head": torch.arange(heads).repeat(edges), "content": self.content}
        columns |= {**self.biases, "score": self.score, "weight": self.weights}
        return render.by_columns({name: each.flatten().tolist() for name, each in columns.items()})

    def __str__(self) -> str:
        terms = {"content": self.content, **self.biases, "score": self.score}
        shown = slice(_PRINTED_EDGES)
        columns = [
            ["edge", *map(str, self.edges[shown].tolist())],
            ["from -> to", *(f"{j} -> {i}" for j, i in self.edge_index.t()[shown].tolist())],
        ]
        for name, term in {**terms, "weight": self.weights}.items():
            columns.append([name, *(f"{mean:.3f}" for mean in term[shown].mean(1).tolist())])
        aligned = [[cell.rjust(max(map(len, column))) for cell in column] for column in columns]
        lines = ["  ".join(row) for row in zip(*aligned, strict=True)]
        if len(self.edges) > _PRINTED_EDGES:
            lines.append(f"and {len(self.edges) - _PRINTED_EDGES:,} more edges")
        return "\n".join(lines)


def score_breakdown(
    model: Module,
    *args: Any,
    edges: Tensor | Sequence[int] | int | None = None,
    layer: Module | str | None = None,
    **kwargs: Any,
) -> ScoreBreakdown:
    """Run ``model(*args, **kwargs)`` in eval mode, and split one layer's scores into their terms.

    >>> from graphattn import ElevationBias, GraphBiasAttention
    >>> conv = GraphBiasAttention(8, 4, biases=[ElevationBias()])
    >>> x, edge_index = torch.randn(3, 8), torch.tensor([[0, 1], [2, 2]])
    >>> z = torch.tensor([1500.0, 3000.0, 1000.0])
    >>> score_breakdown(conv, x, edge_index, elevation=z, edges=[1]).biases
    {'ElevationBias': tensor([[-2.]])}

    Args:
        model: A ``GraphBiasAttention``, an accelerated layer, or a model that holds some.
        edges: Positions in ``edge_index``, or a boolean mask of it. By default, all edges. The
            loop that ``add_self_loops`` gives node ``n`` has position ``E + n``.
        layer: The layer or its name, if the model has several. Its last call counts.
    """
    chosen_layer = _find(model, layer)
    if has_own_forward(chosen_layer):
        raise InputError(
            f"{type(chosen_layer).__name__}.forward() may change its arguments, so its scores "
            "cannot be rebuilt from them. Move that code into a module around the layer."
        )
    ops: list[Operation] = []

    def note(module: BiasedLayer, args: Any, kwargs: Any) -> None:
        ops[:] = [module._prepare(**_by_name(module, args, kwargs))]

    modes = {module: module.training for module in model.modules()}
    hook = chosen_layer.register_forward_pre_hook(note, with_kwargs=True)
    try:
        with torch.no_grad():
            model.eval()(*args, **kwargs)
            if not ops:
                raise InputError("The model did not call that layer. Choose another.")
            return _split(ops[0], edges, chosen_layer.backend)
    finally:
        hook.remove()
        for module, training in modes.items():
            module.training = training


def _find(model: Module, layer: Module | str | None) -> BiasedLayer:
    layers = {name: m for name, m in model.named_modules() if isinstance(m, BiasedLayer)}
    if not layers:
        raise InputError("The model has no GraphBiasAttention. For PyG's layers, accelerate() it.")
    matches = [m for name, m in layers.items() if layer is None or layer is m or layer == name]
    if len(matches) != 1:
        hint = did_you_mean(layer, layers) if isinstance(layer, str) else ""
        raise InputError(f"Pass layer=..., one of {', '.join(map(repr, layers))}.{hint}")
    return matches[0]


def _by_name(layer: BiasedLayer, args: Any, kwargs: dict[str, Any]) -> dict[str, Any]:
    names = inspect.signature(layer.forward).parameters
    arguments = {**dict(zip(names, args, strict=False)), **kwargs}
    arguments.pop("return_attention_weights", None)
    return arguments


def _split(op: Operation, edges: Any, backend: str) -> ScoreBreakdown:
    chosen = _positions(edges, op.edges.index, op.edges.index.size(1) - op.added_loops)
    content = op.content(chosen)
    biases: dict[str, Tensor] = {}
    for place, (name, term) in enumerate(zip(op.terms.names, op.terms.values, strict=True)):
        key = name if op.terms.names.count(name) == 1 else f"{name}[{place}]"
        biases[key] = term[chosen].to(content.dtype).expand_as(content)
    if op.terms.keep is not None and not (keep := op.terms.keep[chosen]).all():
        biases["removed"] = torch.zeros_like(content).masked_fill(~keep.unsqueeze(1), -torch.inf)
    _, weights = op.run(backend, wants_weights=True)
    return ScoreBreakdown(chosen, op.edges.index[:, chosen], content, biases, weights[chosen])


def _positions(edges: Any, edge_index: Tensor, num_given: int) -> Tensor:
    count = edge_index.size(1)
    if edges is None:
        return torch.arange(count, device=edge_index.device)
    chosen = torch.atleast_1d(torch.as_tensor(edges, device=edge_index.device))
    if chosen.dim() != 1 or (chosen.is_floating_point() and chosen.numel()):
        raise InputError(
            "edges must list positions in edge_index, or be a boolean mask of it, such as "
            "edge_index[1] == node."
        )
    if chosen.dtype == torch.bool and len(chosen) != num_given:
        raise InputError(f"The mask has {len(chosen)} entries, but there are {num_given} edges.")
    chosen = chosen.nonzero().squeeze(1) if chosen.dtype == torch.bool else chosen.long()
    outside = chosen[(chosen < 0) | (chosen >= count)]
    if outside.numel():
        raise InputError(f"edges holds {int(outside[0])}, but the layer has {count} edges.")
    return chosen
