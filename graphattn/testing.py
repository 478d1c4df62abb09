"""A check that users can run on their own biases."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor

from graphattn.bias import EdgeBias
from graphattn.bias.inputs import BiasList, Edges, checked_scores, is_edge_input
from graphattn.errors import InputError, check_count
from graphattn.ops.arguments import plain_edge_index
from graphattn.ops.values import check_edges

__all__ = ["BiasError", "check_bias"]

_NODES, _EDGES = 10, 50  # The size of the random graph, unless the inputs imply another.
_SHUFFLES = 3


class BiasError(InputError, AssertionError):
    """A bias failed ``check_bias``."""


def check_bias(
    bias: EdgeBias, *, edge_index: Tensor | None = None, heads: int | None = None, **inputs: Any
) -> None:
    """Raise ``BiasError`` unless ``bias`` is fit for a layer, given these inputs.

    Its result must have a valid shape and hold no NaN or ``+inf``. The gradients of its parameters
    and floating-point inputs must be finite. It must leave its inputs as they are, and shuffling
    the edges must shuffle its result alike.

    >>> class Upwind(EdgeBias):
    ...     def forward(self, pos_i, pos_j, wind_i):
    ...         return ((pos_i - pos_j) * wind_i).sum(-1)
    >>> check_bias(Upwind(), pos=torch.randn(5, 2), wind=torch.randn(5, 2))

    Args:
        bias: It is not changed: a copy is checked, in eval mode.
        edge_index: By default, a random graph that fits the inputs, with a self loop.
        heads: By default, the number that the bias is set up for, or else 4.
        **inputs: As a layer takes them. The names of those with a row per edge start with
            ``edge_``. Include ``x``, ``query`` and ``key`` if the bias asks for them.
    """
    if not isinstance(bias, EdgeBias):
        raise InputError(f"bias is {bias!r}, which is not an instance of EdgeBias.")
    heads = check_count("heads", getattr(bias, "heads", 4) if heads is None else heads)
    with torch.random.fork_rng(devices=[]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        case = _Case(bias, heads, edge_index, inputs)
        _check_values_and_gradients(case)
        _check_edge_order(case)


class _Case:
    """A copy of a bias, with a graph and inputs to call it on."""

    def __init__(
        self, bias: EdgeBias, heads: int, edge_index: Tensor | None, inputs: dict[str, Any]
    ) -> None:
        self.name, self.heads, self.inputs = type(bias).__name__, heads, inputs
        self.biases = BiasList([deepcopy(bias)], heads).eval()
        per_node = [inputs[name] for name in self.biases.node_input_names() if name in inputs]
        if not per_node and edge_index is None:  # The bias may index them itself.
            per_node = [value for name, value in inputs.items() if not is_edge_input(name, value)]
        per_edge = [value for name, value in inputs.items() if is_edge_input(name, value)]
        self.edges = _edges(edge_index, per_node, per_edge)
        self.biases.to(self.edges.index.device)

    def run(self, inputs: Mapping[str, Any], order: Tensor | slice = slice(None)) -> Tensor:
        """The result for the edges in this order, with the checks that a layer makes on it."""
        edges = self.edges._replace(index=self.edges.index[:, order])
        given = {n: t[order] if is_edge_input(n, t) else t for n, t in inputs.items()}
        offered = {name: given.pop(name, None) for name in ("x", "query", "key")}
        try:
            (result,) = self.biases.terms(edges, self.heads, given, offered)
            return checked_scores(f"The result of {self.name}", result.cpu())
        except InputError as error:
            raise BiasError(str(error)) from error


def _check_values_and_gradients(case: _Case) -> None:
    leaves: dict[str, Tensor] = {}
    copies: dict[str, tuple[Tensor, int]] = {}

    def tracked(name: str, value: Any) -> Any:
        if isinstance(value, (tuple, list)):
            return tuple(tracked(f"{name}[{place}]", side) for place, side in enumerate(value))
        if not isinstance(value, Tensor):
            return value
        leaves[name] = value.detach().clone().requires_grad_(value.is_floating_point())
        copy = leaves[name].clone()
        copies[name] = copy, copy._version
        return copy

    result = case.run({name: tracked(name, value) for name, value in case.inputs.items()})
    for name, (copy, version) in copies.items():
        if copy._version != version:
            raise BiasError(f"{case.name} writes to its input {name}. Work on a copy.")

    leaves.update(case.biases[0].named_parameters())
    leaves = {name: leaf for name, leaf in leaves.items() if leaf.requires_grad}
    if not result.requires_grad or not leaves:
        return
    upstream = torch.randn(result.shape).to(result) * result.isfinite()  # Masked edges get none.
    gradients = torch.autograd.grad(result, list(leaves.values()), upstream, allow_unused=True)
    for name, gradient in zip(leaves, gradients, strict=True):
        if gradient is not None and not gradient.to_dense().isfinite().all():
            raise BiasError(
                f"The gradient of {case.name} with respect to {name} is not finite. Look for a "
                "sqrt, log or division at 0, as on a self loop, and add a small constant there."
            )


@torch.no_grad()
def _check_edge_order(case: _Case) -> None:
    for parameter in case.biases.parameters():  # A parameter of 0 would hide a fault in its term.
        parameter.add_(0.1 * torch.rand(parameter.shape).to(parameter))
    result = case.run(case.inputs)
    tolerance = torch.finfo(result.dtype).eps ** 0.5
    for _ in range(_SHUFFLES):
        order = torch.randperm(result.size(0))
        again = case.run(case.inputs, order)[order.argsort()]
        if (faulty := ~again.isclose(result, tolerance, tolerance, equal_nan=True)).any():
            edge = int(faulty.nonzero()[0, 0])
            raise BiasError(
                f"{case.name} depends on the order of the edges: edge {edge} gets "
                f"{result[faulty][0]:.4g}, and {again[faulty][0]:.4g} once they are shuffled. "
                "Score each edge from its own inputs, whose names must start with 'edge_'."
            )


def _edges(edge_index: Tensor | None, per_node: list[Any], per_edge: list[Tensor]) -> Edges:
    """The given graph or a random one, with as many nodes and edges as the inputs have rows."""
    pairs = [value if isinstance(value, (tuple, list)) else (value, value) for value in per_node]
    by_side = [_with_rows(pair[side] for pair in pairs if len(pair) == 2) for side in (0, 1)]
    per_edge = _with_rows(per_edge)
    num_nodes = _NODES
    if edge_index is not None:
        edge_index = plain_edge_index(edge_index)
        num_nodes = int(edge_index.max()) + 1 if edge_index.numel() else 0
    sources, targets = (len(side[0]) if side else num_nodes for side in by_side)

    if edge_index is None:
        if not sources or not targets:
            raise InputError("A node input has no rows. Give check_bias a few nodes.")
        count = len(per_edge[0]) if per_edge else _EDGES
        edge_index = torch.stack([torch.randint(n, (count,)) for n in (sources, targets)])
        edge_index[:, :1] = 0
        tensors = [*by_side[0], *by_side[1], *per_edge]
        edge_index = edge_index.to(tensors[0].device if tensors else "cpu")
    if edge_index.size(1) < 2:
        raise InputError("check_bias needs at least two edges, so that it can shuffle them.")
    check_edges(edge_index, sources, targets)
    return Edges(edge_index, (sources, targets))


def _with_rows(values: Iterable[Any]) -> list[Tensor]:
    return [value for value in values if isinstance(value, Tensor) and value.dim() > 0]
