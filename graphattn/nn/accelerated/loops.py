"""``add_self_loops=True``, with no shape that depends on the graph's content.

PyG removes a graph's own loops and appends one for each node. Here the old ones stay in place and
are masked. So the edges keep their numbers, nothing waits for the device, and a compiled model
serves graphs of every size.
"""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch_geometric.typing import SparseTensor, torch_sparse
from torch_geometric.utils import add_self_loops, remove_self_loops, scatter
from torch_geometric.utils.loop import compute_loop_attr

from graphattn.bias.inputs import Edges, is_edge_input
from graphattn.nn.core.adjacency import is_sparse
from graphattn.nn.core.derived import remembered
from graphattn.ops.arguments import check_edge_input
from graphattn.ops.eager import refuse_onnx_tracer
from graphattn.ops.values import checked_edges
from graphattn.transforms.edge_inputs import with_neutral_rows


class SelfLoops:
    """A graph's edges, then a loop for each node that is both a source and a target.

    ``keep`` is false for the graph's edges that the caller removes.
    """

    def __init__(self, graph: Any, own: Edges, keep: Tensor | None) -> None:
        self._graph, self._own = graph, own
        self.count = min(own.sizes[0], own.sizes[1])
        loops = torch.arange(self.count, dtype=own.index.dtype, device=own.index.device)
        index = torch.cat([own.index, loops.expand(2, -1)], dim=1)
        self.edges = Edges(remembered(index, own.index, "looped"), own.sizes)
        self._stays = torch.ne(*own.index.unbind())
        if is_sparse(graph) and not isinstance(graph, SparseTensor):  # PyG coalesces these.
            self._stays &= _is_first(_places(own))
        self._counts = self._stays if keep is None else self._stays & keep

    def in_pyg(self) -> Tensor:
        """``[E + loops]``: false for the edges that PyG drops."""
        return torch.cat([self._stays, self._stays.new_ones(self.count)])

    def kept(self) -> Tensor:
        """The same, less the removed edges."""
        return torch.cat([self._counts, self._counts.new_ones(self.count)])

    def inputs(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """The inputs, with neutral rows for the loops in those that have a row per edge."""
        extended = dict(inputs)
        for name, value in inputs.items():
            if is_edge_input(name, value):
                check_edge_input(name, value, self._own.index)
                rows = with_neutral_rows(name, value, self.count)
                extended[name] = rows if rows.is_floating_point() else remembered(rows, value, name)
        return extended

    def features(self, edge_attr: Tensor, fill_value: Any, flow: str) -> Tensor:
        """``edge_attr``, with the rows that PyG's ``fill_value`` makes of the edges that count."""
        check_edge_input("edge_attr", edge_attr, self._own.index)
        counts = self._counts.view(-1, *[1] * (edge_attr.dim() - 1))
        edge_attr = edge_attr.masked_fill(~counts, 0)
        if isinstance(fill_value, str):
            if fill_value not in ("add", "sum", "mean"):
                refuse_onnx_tracer(f"{fill_value=}")
            # PyG reduces by edge_index[1], whatever the flow. The other edges go to a spare row.
            side = 1 if flow == "source_to_target" else 0
            nodes = checked_edges(self._own.index, *self._own.sizes)[side].long()
            spare = self._own.sizes[side]
            nodes = torch.where(self._counts, nodes, spare)
            fill = scatter(edge_attr, nodes, 0, spare + 1, fill_value)[: self.count]
        else:
            fill = compute_loop_attr(self._own.index, edge_attr, self.count, False, fill_value)
        return torch.cat([edge_attr, fill])

    def in_pyg_order(self) -> Tensor:
        """The number, in ``edges``, of each edge of ``pyg_graph``."""
        kept = self.in_pyg().nonzero().squeeze(1)
        if is_sparse(self._graph):
            return kept[_places(self.edges)[kept].argsort(stable=True)]
        return kept

    def pyg_graph(self) -> Any:
        """The graph as PyG returns it beside the weights."""
        if isinstance(self._graph, SparseTensor):
            return torch_sparse.set_diag(self._graph)
        return add_self_loops(remove_self_loops(self._graph)[0], num_nodes=self.count)[0]


def _places(edges: Edges) -> Tensor:
    """Where each edge lies in ``adj_t``, counted row by row."""
    source, target = edges.index.long()
    return target * edges.sizes[0] + source


def _is_first(places: Tensor) -> Tensor:
    """Whether no earlier edge has the same place."""
    first = torch.ones_like(places, dtype=torch.bool)
    if not (places.is_cpu and (places.diff() > 0).all()):
        ordered, order = places.sort(stable=True)
        first[order[1:]] = ordered.diff() != 0
    return first
