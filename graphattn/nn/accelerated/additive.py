"""What the accelerated ``GATConv`` and ``GATv2Conv`` share: all but their projections."""

import operator
from typing import Any

import torch
import torch.nn.functional as F
import torch_geometric
from torch import Tensor
from torch.torch_version import TorchVersion
from torch_geometric.nn import MessagePassing
from torch_geometric.typing import SparseTensor
from torch_geometric.utils.sparse import set_sparse_value

from graphattn.bias.inputs import Edges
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
from graphattn.nn.core.projection import project
from graphattn.nn.core.scores import Terms, bias_terms, direct_inputs
from graphattn.ops import dispatch
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import is_plain_cpu
from graphattn.ops.reference import edge_softmax, is_masked, times

_FALSE_ASKS = TorchVersion(torch_geometric.__version__) < "2.8.dev0"


def _asks_for_weights(flag: bool | None) -> bool:
    """What PyG's GAT layers make of ``return_attention_weights``. Before 2.8, False asks too."""
    return isinstance(flag, bool) if _FALSE_ASKS else bool(flag)


class AdditiveLayer(AcceleratedLayer):
    """A layer with GAT's options, whose score is a ``leaky_relu`` of a sum."""

    def _node_maps(self) -> tuple[Any, Any]:
        """The linear maps of the sources and of the targets."""
        raise NotImplementedError

    def _score_nodes(self, source: Tensor, target: Tensor | None, num_targets: int) -> tuple:
        """``query, key, att`` for the score ``<att, leaky_relu(query[i] + key[j] + edge term)>``,
        from the projected nodes, each ``[N, H, C]``."""
        raise NotImplementedError

    def _prepare(self, x: Any, edge_index: Any, edge_attr: Any = None, **inputs: Any) -> Operation:
        size = inputs.pop("size", None)
        return self._prepare_with_loops(x, edge_index, edge_attr, size, inputs, True)[0]

    def _prepare_with_loops(
        self, x: Any, graph: Any, edge_attr: Any, size: Any, given: dict, shows_edges: bool
    ) -> tuple[Operation, SelfLoops | None]:
        """The operation and its loops. A call ``shows_edges`` if it gives weights or messages."""
        source, target, skip = self._project(x)
        edges = read_edges(graph, self.flow, _sizes(source, target, size))
        if edge_attr is None:
            edge_attr = stored_features(graph)
        # PyG's mean of booleans is their "or", as it sums and counts them in booleans.
        has_flags = isinstance(edge_attr, Tensor) and edge_attr.dtype == torch.bool
        fill_value = "max" if has_flags and self.fill_value == "mean" else self.fill_value
        lin_edge, biases = self._modules.get("lin_edge"), self._modules["biases"]
        if lin_edge is not None:
            edge_attr = _as_floats(edge_attr, source)
        elif not biases._modules:
            edge_attr = None
        offered = self._handed_over(graph, edges, {**given, "edge_attr": edge_attr})

        loops, is_bare = None, not (shows_edges or biases._modules or given or offered)
        if is_bare and (kernels := self._loop_kernels(graph, edges, source, edge_attr, fill_value)):
            features = None if edge_attr is None else edge_features(edge_attr, edges, lin_edge)
            index, mask, features = kernels.with_loops(
                edges.index, edges.sizes[0], features, sum_dtype(source.dtype)
            )
            edges, terms = Edges(index, edges.sizes), Terms(["loops"], [mask], None)
        else:
            if self.add_self_loops:
                own = {name: value for name, value in given.items() if value is not None}
                _, keep = direct_inputs({**offered, **own}, edges, self.heads)
                loops = SelfLoops(graph, edges, keep)
                edges, offered = loops.edges, loops.inputs(offered)
                given = {**loops.inputs(given), "edge_keep": loops.kept()}
                if edge_attr is not None:
                    edge_attr = loops.features(edge_attr, fill_value, self.flow)
            has_features = edge_attr is not None and lin_edge is not None
            features = edge_features(edge_attr, edges, lin_edge) if has_features else None
            offered = {"x": x, "edge_attr": edge_attr, "query": target, "key": source, **offered}
            terms = bias_terms(biases, edges, self.heads, given, offered, self.strict)
        if features is not None:
            size_lazy_maps([lin_edge], [features])

        query, key, att = self._score_nodes(source, target, edges.sizes[1])
        parts = query, key, source, edges, terms, skip, features, self._map_edges
        slope, added = self.negative_slope, 0 if loops is None else loops.count
        op = Operation(*parts, att=att, negative_slope=slope, added_loops=added, is_blank=is_bare)
        return op, loops

    def _loop_kernels(
        self, graph: Any, edges: Edges, source: Tensor, edge_attr: Any, fill_value: Any
    ) -> Any:
        """``graphattn.ops.cpu``, if it can add this call's loops."""
        if graph is not edges.index or torch.compiler.is_compiling():  # A compiler would fix sizes.
            return None
        if not self.add_self_loops or edges.sizes[0] != edges.sizes[1]:
            return None
        is_mean = isinstance(fill_value, str) and fill_value == "mean"
        if edge_attr is not None and not (
            is_mean and is_plain_cpu(source, edge_attr) and edge_attr.numel()
        ):
            return None
        return dispatch.cpu_kernels(self.backend, graph)

    def _project(self, x: Any) -> tuple[Tensor, Tensor | None, Tensor | None]:
        """The sources and the targets as ``[N, H, C]``, and the residual."""
        x_source, x_target = _source_and_optional_target(x)
        lin_source, lin_target = self._node_maps()
        res = None if x_target is None else self._modules.get("res")
        maps, rows = (res, lin_source, lin_target), (x_target, x_source, x_target)
        check_features("x", x_source, lin_source, "in_channels")
        if x_target is not None and (
            x_target is not x_source or not isinstance(self.in_channels, int)
        ):
            check_features("x", x_target, lin_target, "in_channels")
        size_lazy_maps(maps, rows)

        options = self.out_channels, self.backend
        if x_target is x_source:
            own = (lin_source,) if lin_target is lin_source else (lin_source, lin_target)
            *nodes, skip = project(x_source, own, *options, res)
            return nodes[0], nodes[-1], skip
        source, _ = project(x_source, (lin_source,), *options)
        target, skip = (
            (None, None) if x_target is None else project(x_target, (lin_target,), *options, res)
        )
        return source, target, skip

    def _forward(self, given: tuple, size: Any, inputs: dict[str, Any]) -> Any:
        """The result for the arguments of PyG's ``forward``, ``size`` among them."""
        (x, graph, edge_attr), wants_weights = given[:3], _asks_for_weights(given[-1])
        cost = 3 * max(self.heads * self.out_channels, 32)
        if wants_weights and (result := self._if_small(cost, inputs, *given)) is not None:
            return result
        reason = self._need_for_messages()
        if self._defers_to_pyg(reason, x, graph, edge_attr, inputs):
            return self._in_pyg(*given)

        shows_edges = wants_weights or reason is not None
        op, loops = self._prepare_with_loops(x, graph, edge_attr, size, inputs, shows_edges)
        assert op.att is not None
        p, bias = self.dropout if self.training else 0, self.bias
        is_row = bias is not None and bias.shape == (self.heads * self.out_channels,)
        if not shows_edges and self.concat and is_row and bias.dtype is op.att.dtype:
            out, _ = op.run(self.backend, False, p, bias)
            return out if op.skip is None else out + op.skip

        dtype = torch.promote_types(op.value.dtype, op.att.dtype)  # As PyG under autocast.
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
        for term in op.skip, bias:
            out = out if term is None else out + term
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
        bias = op.bias()
        score = op.content(masked=is_masked(bias))
        score = score if bias is None else score + bias
        return edge_softmax(score, op.checked_index()[1], op.edges.sizes[1])

    def _propagate(self, op: Operation, weights: Tensor, loops: SelfLoops | None) -> Tensor:
        """Sum the messages, over the edges that PyG would have."""
        sent: Tensor | slice | None = self._edges_to_send(op)
        if sent is None:
            sent = slice(None) if loops is None else loops.in_pyg()
        size = op.edges.sizes if self.flow == "source_to_target" else op.edges.sizes[::-1]
        edge_index = oriented(op.checked_index()[:, sent], self.flow)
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


def _count(n: Any) -> Any:
    """PyG takes NumPy's integers and tensors too."""
    return n if n is None or isinstance(n, int | torch.SymInt) else operator.index(n)


def _sizes(source: Tensor, target: Tensor | None, size: Any) -> tuple[int, int]:
    """The numbers of sources and of targets, which ``size`` may state too."""
    stated = (None, None) if size is None else tuple(map(_count, size))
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
