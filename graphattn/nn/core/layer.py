"""What ``GraphBiasAttention`` and the accelerated PyG layers have in common."""

from collections.abc import Mapping
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch_geometric.nn import MessagePassing, SumAggregation

from graphattn.bias.inputs import BiasList, Edges
from graphattn.errors import InputError
from graphattn.nn.core.adjacency import read_edges, stored_features
from graphattn.nn.core.features import (
    check_features,
    edge_features,
    size_lazy_maps,
    source_and_target,
)
from graphattn.nn.core.operation import Operation, dropped
from graphattn.nn.core.projection import project
from graphattn.nn.core.relations import Relations
from graphattn.nn.core.samples import Samples
from graphattn.nn.core.scores import Terms, bias_terms
from graphattn.ops import dispatch
from graphattn.ops.arguments import checked_types
from graphattn.ops.contract import sum_dtype
from graphattn.ops.eager import refuse_onnx_tracer


class FusedLayer(MessagePassing):
    """A layer in which a kernel stands in for ``propagate``."""

    backend: str

    def _need_for_messages(self) -> str | None:
        """Why no kernel can stand in for ``propagate`` just now, if none can."""
        raise NotImplementedError

    def _leave_kernel(self, reason: str) -> None:
        """Note that this call makes its messages, or raise if a kernel was asked for by name."""
        dispatch.fall_back("auto" if self.backend == "reference" else self.backend, reason)
        dispatch.record("message", reason)

    def _set_jittable_templates(self, raise_on_error: bool = False) -> None:
        super()._set_jittable_templates(raise_on_error)
        # Explainers switch to _orig_propagate. For a subclass, PyG sets that to the method it
        # generated for the parent, which ignores their masks.
        if type(self)._orig_propagate.__module__.endswith("_propagate"):
            type(self)._orig_propagate = MessagePassing.propagate

    def __prepare_scriptable__(self) -> NoReturn:
        raise InputError(
            f"TorchScript cannot compile {type(self).__name__}. Use torch.export or torch.compile."
        )


class BiasedLayer(FusedLayer):
    """A layer whose attention is one ``Operation``, with biases."""

    biases: BiasList
    strict: bool

    def _prepare(self, x: Any, edge_index: Any, edge_attr: Any = None, **inputs: Any) -> Operation:
        """The operation that ``forward`` runs for these arguments."""
        raise NotImplementedError

    def _edges_to_send(self, op: Operation) -> Tensor | None:
        """The mask of kept edges, where a weight of 0 is not enough: a mean would count it."""
        if type(self.aggr_module) is SumAggregation or self.explain:  # Explainers need every edge.
            return None
        if self.aggr != "mean":
            refuse_onnx_tracer(f"aggr={self.aggr!r}")
        return op.terms.keep

    def _map_edges(self, edge_attr: Tensor) -> Tensor:
        """What edge features add to the keys: ``[E, heads, channels]``, and linear in them."""
        return project(edge_attr, (self._modules["lin_edge"],), self.out_channels, self.backend)[0]

    def _join_heads(self, out: Tensor) -> Tensor:
        return out.flatten(1) if self.concat else out.mean(dim=1)

    def __repr__(self) -> str:
        biases = f", biases={list(self.biases)}" if self.biases else ""
        return (
            f"{type(self).__name__}({self.in_channels}, {self.out_channels}, "
            f"heads={self.heads}{self._options_repr()}{biases})"
        )

    def _options_repr(self) -> str:
        return ""


class DotProductLayer(BiasedLayer):
    """The steps of a layer that has ``TransformerConv``'s parameters and options."""

    _alpha: Tensor | None
    temperature, content = 1.0, True
    _has_relations = False

    def _prepare(
        self,
        x: Any,
        edge_index: Any,
        edge_attr: Any = None,
        _samples: Samples | None = None,
        **inputs: Any,
    ) -> Operation:
        x_source, x_target = source_and_target(x)
        maps = self._modules  # An attribute takes twenty times as long to find.
        lin_query, lin_key, lin_value = maps["lin_query"], maps["lin_key"], maps["lin_value"]
        lin_edge, lin_skip = maps.get("lin_edge"), maps["lin_skip"] if self.root_weight else None
        check_features("x", x_source, lin_key, "in_channels")
        if x_target is not x_source or not isinstance(self.in_channels, int):
            check_features("x", x_target, lin_query, "in_channels")
        sizes = (x_source.shape[0], x_target.shape[0]) if _samples is None else _samples.sizes
        edges = read_edges(edge_index, self.flow, sizes)
        offered = {"x": x, "edge_attr": edge_attr}
        if lin_edge is None:
            inputs["edge_attr"], edge_attr = edge_attr, None
        else:
            edge_attr = stored_features(edge_index) if edge_attr is None else edge_attr
            if edge_attr is None:
                raise InputError(f"The layer has edge_dim={self.edge_dim}. Pass edge_attr to it.")
            offered["edge_attr"] = edge_attr
            edge_attr = edge_features(edge_attr, edges, lin_edge)

        if self._has_relations:
            offered["edge_type"] = inputs.pop("edge_type", None)
            if offered["edge_type"] is None:
                raise InputError(
                    f"The layer has num_relations={self.num_relations}. Pass edge_type to it."
                )

        size_lazy_maps(
            (lin_query, lin_key, lin_value, lin_edge, lin_skip),
            (x_target, x_source, x_source, edge_attr, x_target),
        )
        options = self.out_channels, self.backend
        if not self.content:
            value, _ = project(x_source, (lin_value,), *options)
            key = torch.zeros_like(value)
            query = value.new_zeros(x_target.size(0), self.heads, self.out_channels)
            skip = None if lin_skip is None else lin_skip(x_target)
        elif x_target is x_source:
            query, key, value, skip = project(
                x_source, (lin_query, lin_key, lin_value), *options, lin_skip
            )
        else:
            query, skip = project(x_target, (lin_query,), *options, lin_skip)
            key, value, _ = project(x_source, (lin_key, lin_value), *options)

        offered.update(query=query, key=key)
        if _samples is None:
            terms = self._terms(edge_index, edges, inputs, offered)
        else:
            terms = _samples.terms(self.biases, edges, inputs, offered, self.strict)
        if self.temperature != 1:
            dtype = sum_dtype(value.dtype)
            terms = terms._replace(values=[t.to(dtype) / self.temperature for t in terms.values])
        op = Operation(
            query, key, value, edges, terms, skip, edge_attr, self._map_edges, self._scale
        )
        if not self._has_relations:
            return op
        types = checked_types(offered["edge_type"], edges.index, self.num_relations, terms.keep)
        return op._replace(relations=Relations(types, self.relation_key, self.relation_value))

    def _terms(
        self, graph: Any, edges: Edges, given: Mapping[str, Any], offered: Mapping[str, Any]
    ) -> Terms:
        return bias_terms(self.biases, edges, self.heads, given, offered, self.strict)

    @property
    def _scale(self) -> float:
        return self.out_channels**-0.5 / self.temperature

    def _propagate(self, op: Operation) -> Tensor:
        """Sum the messages that ``message`` makes. It leaves their weights in ``_alpha``."""
        raise NotImplementedError

    def _run_messages(self, op: Operation) -> tuple[Tensor, Tensor | None]:
        sent = self._edges_to_send(op)
        out = self._propagate(op if sent is None else op.only(sent)).to(op.value.dtype)
        weights, self._alpha = self._alpha, None
        if weights is not None and sent is not None:
            weights = weights.new_zeros(sent.size(0), self.heads).index_put((sent,), weights)
        return out, None if weights is None else weights.to(out.dtype)

    def _attend(self, op: Operation, wants_weights: bool, reason: str | None) -> tuple[Tensor, Any]:
        """The layer's output and, if wanted, the weights. ``reason`` is its need for messages."""
        p, lin_beta = self.dropout if self.training else 0, self._modules.get("lin_beta")
        if reason is not None:
            self._leave_kernel(reason)
            out, weights = self._run_messages(op.without_relations())
        elif wants_weights and torch.is_grad_enabled():
            op = op.without_relations()
            weights = op.weights(self.backend)
            out = op.summed(dropped(weights, p), self.backend)
        elif self.concat and op.skip is not None and lin_beta is None:
            return op.run(self.backend, wants_weights, p, op.skip)
        else:
            out, weights = op.run(self.backend, wants_weights, p)

        if op.samples != 1:
            out = out.reshape(-1, self.heads, self.out_channels)
        out = self._join_heads(out)
        if op.skip is None:
            return out, weights
        if lin_beta is None:
            return out + op.skip, weights
        gate = lin_beta(torch.cat([out, op.skip, out - op.skip], dim=-1)).sigmoid()
        return gate * op.skip + (1 - gate) * out, weights
