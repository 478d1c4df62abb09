"""Carries the biases' inputs past a model whose ``forward`` knows nothing of them."""

import inspect
import threading
from collections.abc import Iterable, Mapping
from typing import Any

from torch.nn import Module

from graphattn.bias.inputs import Edges
from graphattn.nn.core.trimming import Counts, trimmed

_call = threading.local()
_NO_CALL: tuple[dict[str, Any], Counts | None] = ({}, None)


def install(model: Module, names: Iterable[str]) -> None:
    """Let ``model`` take these keyword inputs, and offer them to its layers while it runs."""
    parameters = inspect.signature(model.forward).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    opening = _Opening(tuple(sorted(set(names) - set(parameters))), takes_any)
    model.register_forward_pre_hook(opening, with_kwargs=True)
    model.register_forward_hook(_closing, always_call=True)


def current(edges: Edges) -> Mapping[str, Any]:
    """The inputs of the model that this thread is running, for a layer with these edges."""
    inputs, sampled = getattr(_call, "state", _NO_CALL)
    if sampled is None:
        return inputs
    return trimmed(inputs, sampled, Counts(edges.sizes[0], edges.index.size(1)))


class _Opening:
    def __init__(self, names: tuple[str, ...], passes_on: bool) -> None:
        self.names, self.passes_on = names, passes_on

    def __call__(self, model: Module, args: Any, kwargs: dict[str, Any]) -> tuple[Any, Any]:
        inputs = {name: kwargs[name] for name in self.names if name in kwargs}
        _call.state = inputs, _sampled(kwargs)
        if not self.passes_on:
            kwargs = {name: value for name, value in kwargs.items() if name not in self.names}
        return args, kwargs


def _closing(model: Module, args: Any, output: Any) -> None:
    _call.state = _NO_CALL


def _sampled(kwargs: Mapping[str, Any]) -> Counts | None:
    """The size of the batch, if the model is asked to trim it from layer to layer as PyG's are."""
    nodes, edges = (kwargs.get(f"num_sampled_{kind}_per_hop") for kind in ("nodes", "edges"))
    if isinstance(nodes, list) and isinstance(edges, list):
        return Counts(sum(nodes), sum(edges))
    return None
