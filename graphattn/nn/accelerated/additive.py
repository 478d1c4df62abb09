"""What the accelerated ``GATConv`` and ``GATv2Conv`` share: all but their projections."""

from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
import torch_geometric
from torch import Tensor
from torch.torch_version import TorchVersion
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import SparseTensor
from torch_geometric.utils.sparse import set_sparse_value

from graphattn.errors import InputError
from graphattn.nn.accelerated.base import AcceleratedLayer, sides
from graphattn.nn.accelerated.loops import SelfLoops
from graphattn.nn.core.adjacency import (
    is_sparse,
    oriented,
    read_edges,
    stored_features,
    with_weights,
)
from graphattn.nn.core.features import (
    check_features,
    edge_features,
    size_lazy_maps,
    source_and_target,
)
from graphattn.nn.core.fusion import home_of
from graphattn.nn.core.operation import Operation, dropped
from graphattn.nn.core.projection import add_skip, project
from graphattn.nn.core.scores import bias_terms, direct_inputs
from graphattn.ops.reference import edge_softmax, is_masked, times

_FALSE_ASKS = TorchVersion(torch_geometric.__version__) < "2.8.dev0"


def asks_for_weights(flag: bool | None) -> bool:
    """What PyG's GAT layers make of ``return_attention_weights``. Before 2.8, False asks too."""
    return isinstance(flag, bool) if _FALSE_ASKS else bool(flag)


class Nodes(NamedTuple):
    """The score is ``<att, leaky_relu(query[i] + key[j] + edge term)>``."""

    query: Tensor
    key: Tensor
    att: Tensor


class AdditiveLayer(AcceleratedLayer):
    """A layer with GAT's options, whose score is a ``leaky_relu`` of a sum."""

    def _node_maps(self) -> tuple[Any, Any]:
        """The linear maps of the sources and of the targets."""
        raise NotImplementedError

    def _score_nodes(self, source: Tensor, target: Tensor | None, num_targets: int) -> Nodes:
        """What the projected nodes, each ``[N, H, C]``, bring to the score."""
        raise NotImplementedError

    def _score_edges(self, edge_attr: Tensor) -> Tensor:
        """What the edge features bring to it. It is linear in them."""
        raise NotImplementedError

    def _prepare(self, x: Any, edge_index: Any, edge_attr: Any = None, **inputs: Any) -> Operation:
        size = inputs.pop("size", None)
        return self._prepare_with_loops(x, edge_index, edge_attr, size, inputs)[0]

    def _prepare_with_loops(
        self, x: Any, graph: Any, edge_attr: Any, size: Any, given: dict[str, Any]
    ) -> tuple[Operation, SelfLoops | None]:
        source, target, skip = self._project(x)
        edges = read_edges(graph, self.flow, _sizes(source, target, size))
        if edge_attr is None:
            edge_attr = stored_features(graph)
        # PyG sums booleans by "or", and counts them so too.
        has_flags = isinstance(edge_attr, Tensor) and edge_attr.dtype == torch.bool
        fill_value = "max" if has_flags and self.fill_value == "mean" else self.fill_value
        if self.lin_edge is None and not self.biases:
            edge_attr = None
        elif self.lin_edge is not None:
            edge_attr = _as_floats(edge_attr, source)
        offered = self._handed_over(graph, edges, {**given, "edge_attr": edge_attr})

        loops = None
        if self.add_self_loops:
            own = {name: value for name, value in given.items() if value is not None}
            _, keep = direct_inputs({**offered, **own}, edges, self.heads)
            loops = SelfLoops(graph, edges, keep)
            edges, offered = loops.edges, loops.inputs(offered)
            given = {**loops.inputs(given), "edge_keep": loops.kept()}
            if edge_attr is not None:
                edge_attr = loops.features(edge_attr, fill_value, self.flow)
        features = None
        if edge_attr is not None and self.lin_edge is not None:
            features = edge_features(edge_attr, edges, self.lin_edge)
            size_lazy_maps([(self.lin_edge, features)])
        offered = {"x": x, "edge_attr": edge_attr, "query": target, "key": source, **offered}
        terms = bias_terms(self.biases, edges, self.heads, given, offered, self.strict)

        query, key, att = self._score_nodes(source, target, edges.sizes[1])
        op = Operation(query, key, source, edges, terms, skip, features, self._score_edges)
        added = 0 if loops is None else loops.count
        return op._replace(att=att, negative_slope=self.negative_slope, added_loops=added), loops

    def _project(self, x: Any) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The sources and the targets as ``[N, H, C]``, and the residual."""
        x_source, x_target = _source_and_optional_target(x)
        lin_source, lin_target = self._node_maps()
        has_own_map = lin_target is not lin_source or x_target is not x_source
        maps = {}  # In PyG's order, so that a seed gives lazy ones the same weights.
        if x_target is not None and self.res is not None:
            maps["skip"] = self.res, x_target
        maps["source"] = lin_source, x_source
        if x_target is not None and has_own_map:
            maps["target"] = lin_target, x_target
        for linear, rows in maps.values():
            check_features("x", rows, linear, "in_channels")
        projected = project(list(maps.values()), self.out_channels, self.backend)
        found = dict(zip(maps, projected, strict=True))
        skip = found["skip"].flatten(1) if "skip" in found else None
        return found["source"], found.get("target" if has_own_map else "source"), skip

    def _attend(
        self,
        x: Any,
        graph: Any,
        edge_attr: Any,
        size: Any,
        wants_weights: bool,
        inputs: dict[str, Any],
    ) -> Any:
        op, loops = self._prepare_with_loops(x, graph, edge_attr, size, inputs)
        assert op.att is not None
        dtype = torch.promote_types(op.value.dtype, op.att.dtype)  # PyG's, under autocast.
        reason, p = self._need_for_messages(), self.dropout if self.training else 0
        if reason is not None:
            self._leave_kernel(reason)
            weights, used = _returned(F.dropout(self._softmax(op), p), dtype, loops, wants_weights)
            out = self._propagate(op, used, loops)
        elif wants_weights:  # After dropout, as GAT returns them.
            weights, used = _returned(dropped(op.weights(self.backend), p), dtype, loops, True)
            out = op.summed(used, self.backend)
        else:
            out, _ = op.run(self.backend, False, p)

        out = self._join_heads(out.to(dtype))
        if op.skip is not None:
            out = add_skip(out, op.skip)
        if self.bias is not None:
            out = add_skip(out, self.bias.expand_as(out))
        if not wants_weights:
            return out
        graph = graph if loops is None else loops.pyg_graph()
        if is_sparse(graph) and not isinstance(graph, SparseTensor):
            graph = set_sparse_value(graph, weights)
        return out, with_weights(graph, weights)

    def _softmax(self, op: Operation) -> Tensor:
        """The weights in plain torch, for a call that makes its messages."""
        if self._edge_update_forward_pre_hooks or self._edge_update_forward_hooks:
            raise InputError(
                "A layer with biases does not call edge_update(), so its hooks would never run. "
                "Use register_message_forward_hook, whose 'alpha' holds the weights."
            )
        bias = op.bias
        score = op.content(masked=is_masked(bias))
        score = score if bias is None else score + bias
        return edge_softmax(score, op.checked_index[1], op.edges.sizes[1])

    def _propagate(self, op: Operation, weights: Tensor, loops: SelfLoops | None) -> Tensor:
        """Sum the messages, over the edges that PyG would have."""
        sent: Tensor | slice | None = self._edges_to_send(op)
        if sent is None:
            sent = slice(None) if loops is None else loops.in_pyg()
        size = op.edges.sizes if self.flow == "source_to_target" else op.edges.sizes[::-1]
        edge_index = oriented(op.checked_index[:, sent], self.flow)
        return self.propagate(edge_index, x=op.value, alpha=weights[sent], size=size)

    def message(self, x_j: Tensor, alpha: Tensor) -> Tensor:
        """PyG's message, which a removed edge leaves at 0 whatever its source holds."""
        return times(alpha, x_j)

    def _oddity(self, x: Any, edge_index: Any, edge_attr: Any) -> str | None:
        if self.flow != "source_to_target" and (
            not isinstance(x, Tensor) or home_of(self, "propagate") == MessagePassing.__module__
        ):
            return "PyG pairs the two sides in its own way when the flow is reversed"
        if sides(x)[-1] is None and (is_sparse(edge_index) or hasattr(edge_index, "as_tensor")):
            return "only the graph's own type knows the number of targets"
        if self.add_self_loops and stored_features(edge_index) is not None:
            return "PyG merges the loops into the features that adj_t holds"
        return super()._oddity(x, edge_index, edge_attr)


def _returned(
    weights: Tensor, dtype: torch.dtype, loops: SelfLoops | None, wanted: bool
) -> tuple[Tensor, Tensor]:
    """The weights as PyG returns them, and those to sum with, which autograd derives from them."""
    if not wanted:
        return weights, weights
    if loops is None:
        returned = weights.to(dtype)
        return returned, returned
    order = loops.in_pyg_order()
    returned = weights.index_select(0, order).to(dtype)
    return returned, returned.new_zeros(weights.shape).index_copy(0, order, returned)


def _as_floats(edge_attr: Any, like: Tensor) -> Any:
    """PyG takes integer features, such as a molecule's: the loops' mean turns them into floats."""
    is_whole = isinstance(edge_attr, Tensor) and not edge_attr.is_floating_point()
    return edge_attr.to(like.dtype) if is_whole else edge_attr


def _source_and_optional_target(x: Any) -> tuple[Tensor, Tensor | None]:
    pair = sides(x)
    if len(pair) == 2 and isinstance(pair[0], Tensor) and pair[1] is None:
        return pair[0], None
    return source_and_target(x)


def _sizes(source: Tensor, target: Tensor | None, size: Any) -> tuple[int, int]:
    """The numbers of sources and of targets, which ``size`` may state too."""
    stated = (None, None) if size is None else tuple(size)
    if target is not None:
        sizes = source.size(0), target.size(0)
    else:
        sizes = source.size(0), source.size(0) if stated[1] is None else stated[1]
    if any(claim is not None and claim != n for claim, n in zip(stated, sizes, strict=True)):
        raise InputError(
            f"size is {stated}, but x has {sizes[0]} source and {sizes[1]} target nodes. Leave "
            "size out, or pass x as a (source, target) pair."
        )
    return sizes
