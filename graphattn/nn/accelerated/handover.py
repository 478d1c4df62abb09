"""Carries the biases' inputs past a model whose ``forward`` does not hand them to its layers."""

import inspect
import threading
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from torch.nn import Module

from graphattn.bias.inputs import Edges
from graphattn.nn.core.scores import DIRECT_INPUTS
from graphattn.nn.core.trimming import Counts, trimmed

_LAYERS_OWN = {"x", "edge_index", "edge_attr", "query", "key"}
_thread = threading.local()
_thread.calls = ()  # Or torch.compile would compile once without the attribute, and again with it.


def install(model: Module, layers: Iterable[Any], names: Iterable[str]) -> None:
    """Let ``model`` take these inputs, and offer them to these layers while it runs."""
    model = getattr(model, "_orig_mod", model)  # torch.compile's wrapper has no signature.
    handover = _Handover(inspect.signature(model.forward).parameters, set(names) - _LAYERS_OWN)
    model.register_forward_pre_hook(handover.open, with_kwargs=True)
    model.register_forward_hook(handover.close, always_call=True)
    for layer in layers:
        layer._handovers = (*layer._handovers, handover)


def current(layer: Any, edges: Edges) -> Mapping[str, Any]:
    """The inputs of the innermost of the layer's models that this thread runs, for these edges."""
    calls = [c for c in _running() if any(c.handover is own for own in layer._handovers)]
    if not calls:
        return {}
    _, inputs, sampled = calls[-1]
    if sampled is None:
        return inputs
    return trimmed(inputs, sampled, Counts(edges.sizes[0], edges.index.size(1)))


class _Call(NamedTuple):
    handover: "_Handover"
    inputs: dict[str, Any]
    sampled: Counts | None


class _Handover:
    """The hooks of one model, whose ``forward`` has these parameters."""

    def __init__(self, parameters: Mapping[str, inspect.Parameter], names: set[str]) -> None:
        # A forward that names a direct input decides for itself which layers get it.
        self.names = sorted(names | (set(DIRECT_INPUTS) - set(parameters)))
        self.positional = [n for n, p in parameters.items() if p.kind <= p.POSITIONAL_OR_KEYWORD]
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        self.withheld = [] if takes_any else [n for n in self.names if n not in parameters]

    def open(self, model: Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        given = {**dict(zip(self.positional, args, strict=False)), **kwargs}
        inputs = {name: given[name] for name in self.names if name in given}
        _thread.calls = (*self._others(), _Call(self, inputs, _sampled(given)))
        return args, {name: value for name, value in kwargs.items() if name not in self.withheld}

    def close(self, model: Module, args: Any, output: Any) -> None:
        _thread.calls = self._others()

    def _others(self) -> tuple[_Call, ...]:
        """The calls of other models. Ctrl-C skips ``close``, so one of its own may be left over."""
        return tuple(call for call in _running() if call.handover is not self)


def _running() -> tuple[_Call, ...]:
    return getattr(_thread, "calls", ())


def _sampled(given: Mapping[str, Any]) -> Counts | None:
    """The size of the batch, if the model is asked to trim it from layer to layer as PyG's are."""
    nodes, edges = (given.get(f"num_sampled_{kind}_per_hop") for kind in ("nodes", "edges"))
    if isinstance(nodes, (list, tuple)) and isinstance(edges, (list, tuple)):
        return Counts(sum(nodes), sum(edges))
    return None
