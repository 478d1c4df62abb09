"""Carries the biases' inputs past a model whose ``forward`` does not hand them to its layers.

A layer asks for the ``current`` call of its model, which gives it the inputs of its own edges.
"""

import inspect
import threading
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch_geometric.data import Data
from torch_geometric.nn import MessagePassing

from graphattn.bias.inputs import Edges, is_absent, is_edge_input, trimmed
from graphattn.errors import InputError
from graphattn.nn.accelerated import matching, replay
from graphattn.nn.core.adjacency import is_sparse, oriented, sparse_edges
from graphattn.nn.core.layer import BiasedLayer
from graphattn.nn.core.scores import DIRECT_INPUTS
from graphattn.ops.arguments import check_edge_input, plain_edge_index
from graphattn.ops.eager import eager_on_old_torch

_LAYERS_OWN = {"x", "edge_index", "edge_attr", "query", "key"}
_thread = threading.local()
_thread.calls = ()  # Set at once, as torch.compile would compile again when it first appears.


def install(model: Module, layers: Iterable[Any], names: Iterable[str]) -> None:
    """Let ``model`` take these inputs, and offer them to these layers while it runs."""
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper has no signature.
    owners = (getattr(hook, "__self__", None) for hook in model._forward_pre_hooks.values())
    handover = next((owner for owner in owners if isinstance(owner, _Handover)), None)
    if handover is None:
        handover = _Handover(inspect.signature(model.forward).parameters)
        model.register_forward_pre_hook(handover.open, with_kwargs=True)
        model.register_forward_hook(handover.close, always_call=True)
    handover.names = sorted({*handover.names, *names} - _LAYERS_OWN)
    for layer in layers:
        if handover not in layer._handovers:
            layer._handovers = (*layer._handovers, handover)


def current(layer: Any) -> "Call | None":
    """The innermost call that has inputs for the layer, of those that this run belongs to."""
    calls = [c for c in _running() if any(c.handover is own for own in layer._handovers)]
    if torch.compiler.is_compiling():
        return calls[-1] if calls else None  # A compiled checkpoint runs no Python again.
    if calls and replay.may_run_again():
        for call in calls:
            call.is_checkpointed = call.has_gradients
            call.handover.needs_notes |= call.has_gradients and bool(call.inputs)
    if replay.is_second_run():
        absent = [own for own in layer._handovers if all(c.handover is not own for c in calls)]
        calls = [call for own in reversed(absent) if (call := own.noted_call())] + calls
    return next((call for call in reversed(calls) if call.inputs), None)


class Call:
    """One call of a model, and those of its ``arguments`` that are ``inputs`` of the layers."""

    def __init__(
        self,
        handover: "_Handover",
        model: Module,
        arguments: dict[str, Any],
        inputs: dict[str, Any],
    ) -> None:
        self.handover, self.inputs, self.start = handover, inputs, replay.now()
        self._sampled = _sampled(arguments)
        self.has_gradients, self.is_checkpointed = torch.is_grad_enabled(), False
        self._graphs = _graphs(model, arguments) if inputs else []
        self._num_nodes = _num_nodes(arguments) if inputs else None
        self._version = [_version(graph) for graph in self._graphs]
        self.final_versions: dict[str, int | None] = {}  # The inputs', under a checkpoint.

    def offer(
        self, layer: Any, graph: Any, edges: Edges, given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """The inputs for a layer's ``graph``, less those that it was ``given`` in their place."""
        inputs = {name: t for name, t in self.inputs.items() if is_absent(given.get(name))}
        per_edge = {name: t for name, t in inputs.items() if is_edge_input(name, t)}
        is_models_graph = len(self._graphs) == 1 and self._graphs[0] is graph
        if not is_models_graph and len(inputs) > len(per_edge):
            self._check_named_as_edge_inputs(layer, inputs, edges)
        sampled = self._sampled
        if sampled is not None:
            inputs = trimmed(inputs, sampled, (edges.sizes[0], edges.index.size(1)))
        if not per_edge:
            return inputs

        names = ", ".join(per_edge)
        if self._version != [_version(graph) for graph in self._graphs]:
            matching.refuse(names, "it changes edge_index in place")
        if is_models_graph:
            for name, value in per_edge.items():
                check_edge_input(name, value, edges.index)
            return inputs
        own = self._edge_index(per_edge, edges)
        seen = oriented(edges.index, layer.flow)
        if sampled is not None:  # Trimming keeps the first edges.
            own, per_edge = own[:, : seen.size(1)], {name: inputs[name] for name in per_edge}
        elif self._num_nodes is not None and all(self._num_nodes != n for n in edges.sizes):
            matching.refuse(names, "a layer's graph has another number of nodes")
        has_own_inputs = any(is_edge_input(name, value) for name, value in given.items())
        return inputs | matching.follow_edges(per_edge, own, seen, max(edges.sizes), has_own_inputs)

    def _check_named_as_edge_inputs(
        self, layer: Any, inputs: Mapping[str, Any], edges: Edges
    ) -> None:
        """An input with a row per edge but another name could not follow edges that have moved."""
        of_nodes, seen = layer.biases.node_input_names(), oriented(edges.index, layer.flow)
        for name in layer.biases.input_names():
            value = inputs.get(name)
            if name in of_nodes or not isinstance(value, Tensor) or is_edge_input(name, value):
                continue
            own = [index for index in self._indices() if index.shape[1:] == value.shape[:1]]
            if own and not any(matching.in_same_order(index, seen) for index in own):
                raise InputError(
                    f"{name} has a row per edge, but the model rearranges its edges. Call it "
                    f"edge_{name}, and it follows them. If it is not per edge, let forward() pass "
                    "it to each layer."
                )

    def _indices(self) -> list[Tensor]:
        return [sparse_edges(g) if is_sparse(g) else plain_edge_index(g) for g in self._graphs]

    def _edge_index(self, per_edge: Mapping[str, Tensor], edges: Edges) -> Tensor:
        """The edges that the inputs were given for."""
        found = self._indices()
        if len(found) > 1:
            rows = next(iter(per_edge.values())).shape[:1]
            found = [index for index in found if index.shape[1:] == rows]
        if len(found) != 1:
            matching.refuse(", ".join(per_edge), "none of its arguments is called edge_index")
        for name, value in per_edge.items():
            check_edge_input(name, value, found[0])
        return found[0].to(edges.index.device)


class _Handover:
    """The hooks of one model, whose ``forward`` has these parameters."""

    needs_notes = False  # Whether a checkpointed layer has ever been offered inputs.

    def __init__(self, parameters: Mapping[str, inspect.Parameter]) -> None:
        # A forward that names a direct input decides for itself which layers get it.
        self.names = sorted(set(DIRECT_INPUTS) - set(parameters))
        self.positional = [n for n, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        self.takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.parameters = set(parameters)

    @eager_on_old_torch
    def open(self, model: Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        # Arguments without a name, as in forward(*args), are filed under their place.
        places = [*self.positional, *map(str, range(len(self.positional), len(args)))]
        given = {**dict(zip(places, args, strict=False)), **kwargs}
        inputs = {name: given[name] for name in self.names if not is_absent(given.get(name))}
        if self.takes_any:
            self._check_spelling(model, kwargs)
        elif kwargs:
            withheld = [name for name in self.names if name not in self.parameters]
            kwargs = {name: value for name, value in kwargs.items() if name not in withheld}
        if "edge_keep" in inputs and "edge_keep" not in self.parameters:
            self._check_all_obey(model)
        if inputs or not torch.compiler.is_compiling():
            _thread.calls = (*self._others(), Call(self, model, given, inputs))
        return args, kwargs

    @eager_on_old_torch
    def close(self, model: Module, args: Any, output: Any) -> None:
        for call in _running():
            if call.handover is self:
                _thread.calls = self._others()
                if call.is_checkpointed:
                    call.final_versions = {name: _version(t) for name, t in call.inputs.items()}
                    replay.note(self, call, call.start, call.inputs, output)

    def noted_call(self) -> Call | None:
        call = replay.noted(self)
        if call is None and self.needs_notes:
            raise InputError(
                "A checkpoint runs a layer again, but the call of its model cannot be found, nor "
                "the inputs of that call. Pass use_reentrant=False and return the layer's result "
                "from forward(), or pass the inputs to the layer yourself."
            )
        for name, version in () if call is None else call.final_versions.items():
            if _version(call.inputs[name]) != version:
                raise InputError(
                    f"A checkpoint runs a layer again, but {name} was changed in place after the "
                    "model's call. Give each call a tensor of its own."
                )
        return call

    def _others(self) -> tuple[Call, ...]:
        """The calls of other models. Ctrl-C skips ``close``, so one of its own may be left over."""
        return tuple(call for call in _running() if call.handover is not self)

    def _check_spelling(self, model: Module, kwargs: Mapping[str, Any]) -> None:
        """``**kwargs`` would swallow a misspelt input. Any other keyword is the model's own."""
        known = {"edge_weight", *_LAYERS_OWN, *self.parameters, *self.names}
        for name, value in kwargs.items():
            if name in known or not isinstance(value, Tensor):
                continue
            meant = _nearest(name, tuple(n for n in self.names if n not in kwargs))
            if meant and all(getattr(layer, "strict", True) for layer in model.modules()):
                raise InputError(
                    f"The model was given {name!r}, which none of its layers uses. Did you mean "
                    f"{meant!r}? If the name is right, pass strict=False to accelerate()."
                )

    def _check_all_obey(self, model: Module) -> None:
        for name, layer in model.named_modules():
            is_offered = self in getattr(layer, "_handovers", ())
            may_be_passed = self.takes_any and isinstance(layer, BiasedLayer)
            if isinstance(layer, MessagePassing) and not (is_offered or may_be_passed):
                raise InputError(
                    f"edge_keep cannot reach {name}, a {type(layer).__name__}, which would still "
                    "use the removed edges. Pass edge_index[:, edge_keep] instead, or let "
                    "forward() name edge_keep and apply it."
                )


@torch.compiler.assume_constant_result
def _nearest(name: str, names: tuple[str, ...]) -> str:
    return "".join(get_close_matches(name, names, n=1, cutoff=0.8))


def _running() -> tuple[Call, ...]:
    return getattr(_thread, "calls", ())


def _graphs(model: Module, arguments: Mapping[str, Any]) -> list[Any]:
    """What may be the graph of a call: its ``edge_index``, or else any that the model has."""
    if _is_graph(arguments.get("edge_index")):
        return [arguments["edge_index"]]
    values = [
        value.get("edge_index", value.get("adj_t")) if isinstance(value, Data) else value
        for value in arguments.values()
    ]
    if graphs := list(filter(_is_graph, values)):
        return graphs
    return list(filter(_is_graph, (getattr(model, name, None) for name in ("edge_index", "adj_t"))))


def _is_graph(value: Any) -> bool:
    if is_sparse(value):
        return True
    is_index = isinstance(value, Tensor) and value.dtype in (torch.int64, torch.int32)
    return is_index and value.dim() == 2 and value.size(0) == 2


def _version(value: Any) -> int | None:
    if torch.compiler.is_compiling() or not isinstance(value, Tensor) or value.is_inference():
        return None
    return value._version


def _num_nodes(arguments: Mapping[str, Any]) -> int | None:
    x = next((v.x for v in arguments.values() if isinstance(v, Data)), arguments.get("x"))
    return x.size(0) if isinstance(x, Tensor) and x.dim() == 2 else None


def _sampled(given: Mapping[str, Any]) -> tuple[int, int] | None:
    """The batch's numbers of nodes and edges, if the model is asked to trim it as PyG's are."""
    nodes, edges = (given.get(f"num_sampled_{kind}_per_hop") for kind in ("nodes", "edges"))
    if isinstance(nodes, (list, tuple)) and isinstance(edges, (list, tuple)):
        return sum(nodes), sum(edges)
    return None
