"""``accelerate``: find a model's attention layers and give each its accelerated class."""

import warnings
from collections.abc import Iterable
from copy import deepcopy
from typing import Any, TypeVar

import torch
from torch.nn import Module
from torch_geometric.nn import GATConv, GATv2Conv, HANConv, HGTConv, RGATConv, TransformerConv

from graphattn.bias import EdgeBias
from graphattn.bias.inputs import BiasList
from graphattn.errors import InputError, check_choice
from graphattn.nn.accelerated import foreign, handover, subclass
from graphattn.nn.accelerated.base import Accelerated, AcceleratedLayer
from graphattn.nn.accelerated.gat import AcceleratedGATConv
from graphattn.nn.accelerated.gatv2 import AcceleratedGATv2Conv
from graphattn.nn.accelerated.han import AcceleratedHANConv
from graphattn.nn.accelerated.hgt import AcceleratedHGTConv
from graphattn.nn.accelerated.rgat import AcceleratedRGATConv
from graphattn.nn.accelerated.transformer import AcceleratedTransformerConv
from graphattn.nn.core.fusion import departure
from graphattn.nn.core.layer import FusedLayer
from graphattn.ops.dispatch import BACKENDS

Model = TypeVar("Model", bound=Module)

_ACCELERATED: dict[type, type[Accelerated]] = {
    GATConv: AcceleratedGATConv,
    GATv2Conv: AcceleratedGATv2Conv,
    TransformerConv: AcceleratedTransformerConv,
    RGATConv: AcceleratedRGATConv,
    HANConv: AcceleratedHANConv,
    HGTConv: AcceleratedHGTConv,
}
_KNOWN = ", ".join(cls.__name__ for cls in _ACCELERATED)


def accelerate(
    model: Model,
    *,
    biases: Iterable[EdgeBias] = (),
    strict: bool | None = None,
    backend: str | None = None,
) -> Model:
    """Make a model's attention layers run fused: PyG's ``TransformerConv``, ``GATConv``,
    ``GATv2Conv``, ``RGATConv``, ``HANConv`` and ``HGTConv``, and subclasses with their ``message``.

    >>> from torch_geometric.nn import GAT
    >>> model = accelerate(GAT(8, 16, num_layers=2, heads=4))
    >>> model.convs[0]
    AcceleratedGATConv(8, 4, heads=4)

    The model, which may be a single layer, is changed in place and returned. Its parameters,
    ``state_dict`` keys and results stay as they were. A layer that computes something the kernel
    does not is left alone, with a warning; ``fusion_report`` lists them all.

    Args:
        model: Any module.
        biases: Added to the scores of every layer but ``HGTConv`` and ``HANConv``. A single layer
            takes these very objects, and the layers of a model get a copy each. The model takes the
            biases' inputs, ``edge_bias`` and ``edge_keep`` as keyword arguments, even if its
            ``forward`` does not.
        strict: Whether an input that none of a layer's biases uses is an error. At first it is.
        backend: As for ``graphattn.ops.graph_attention``. At first it is ``"auto"``.
    """
    _check_model(model)
    if backend is not None:
        check_choice("backend", backend, BACKENDS)
    found = {name: m for name, m in model.named_modules() if isinstance(m, tuple(_ACCELERATED))}
    left = {name: why for name, layer in found.items() if (why := _why_left_alone(layer))}
    layers: dict[str, Any] = {name: layer for name, layer in found.items() if name not in left}
    takers = {n for n, m in found.items() if issubclass(_accelerated_class(m), AcceleratedLayer)}
    biased = {name: layer for name, layer in layers.items() if name in takers}
    refused = {name: why for name, why in left.items() if name in takers}
    new_biases = _biases_for(biased, refused, BiasList(biases))  # The last step that can fail.

    for layer in layers.values():
        if not isinstance(layer, Accelerated):
            subclass.combined(layer.__class__, _accelerated_class(layer)).adopt(layer)
        layer.backend = layer.backend if backend is None else backend
    for name, layer in biased.items():
        layer.biases.extend(new_biases.get(name, ()))
        layer.strict = layer.strict if strict is None else strict
    if biased and not refused and ("" not in biased or subclass.has_own_forward(model)):
        names = [name for each in new_biases.values() for name in each.input_names()]
        handover.install(model, biased.values(), names)

    if left:
        warnings.warn(f"accelerate() left some layers as they were. {_listed(left)}", stacklevel=2)
    elif not any(isinstance(layer, FusedLayer) for layer in model.modules()):
        nothing = f"accelerate() changed nothing: {type(model).__name__} has none of {_KNOWN}."
        others = {name: state for name, state in fusion_report(model).items() if state != "fused"}
        warnings.warn(f"{nothing} {_listed(others)}".strip(), stacklevel=2)
    return model


def fusion_report(model: Module) -> dict[str, str]:
    """For the name of each attention layer, ``"fused"`` or the reason why it is not.

    >>> fusion_report(torch.nn.ModuleList([accelerate(GATConv(8, 4)), GATConv(4, 4, aggr="max")]))
    {'0': 'fused', '1': "aggr='max' is not a sum"}

    A layer of any other class counts as attention if its code takes a softmax over edges or tokens.
    The manual's page "Porting a layer" shows how to fuse it.

    It describes the layers as they are now. ``graphattn.ops.last_path`` tells about one call.
    """
    _check_model(model)
    report = {}
    for name, layer in model.named_modules():
        if isinstance(layer, FusedLayer):
            report[name] = layer._need_for_messages() or "fused"
        elif isinstance(layer, tuple(_ACCELERATED)):
            report[name] = _why_left_alone(layer) or "accelerate() has not been called on it"
        elif state := foreign.state(type(layer)):
            report[name] = state
    return report


def _check_model(model: Any) -> None:
    if isinstance(model, torch.jit.ScriptModule):
        raise InputError("A TorchScript model cannot be accelerated. Pass the Python module.")
    if not isinstance(model, Module):
        raise InputError(f"model must be a torch.nn.Module, not {type(model).__name__}.")


def _accelerated_class(layer: Any) -> Any:
    return next(_ACCELERATED[cls] for cls in type(layer).__mro__ if cls in _ACCELERATED)


def _why_left_alone(layer: Any) -> str | None:
    if isinstance(layer, Accelerated):
        return None
    accelerated = _accelerated_class(layer)
    return (
        departure(layer, subclass.pyg_class(accelerated))
        or accelerated.unfused_option(layer)
        or subclass.obstacle(layer, accelerated)
    )


def _biases_for(layers: dict[str, Any], left: dict[str, str], biases: Any) -> dict[str, BiasList]:
    """Each layer's biases: set up for its heads, and on its device, in its dtype and mode."""
    if not biases:
        return {}
    refused = left | {
        name: "it has biases already" for name, m in layers.items() if getattr(m, "biases", None)
    }
    if refused:
        raise InputError(
            f"Some layers cannot take the biases. {_listed(refused)} Call accelerate(layer, "
            "biases=...) on each of the others."
        )
    if not layers:
        raise InputError(
            "The model has no TransformerConv, GATConv, GATv2Conv or RGATConv to take biases. "
            "HGTConv and HANConv take none: they have a list of edges for each type."
        )
    made = {}
    for name, layer in layers.items():
        own = BiasList(biases if name == "" else deepcopy(biases), layer.heads)
        like = next(layer.parameters())
        made[name] = own.to(like.device, like.dtype).train(layer.training)
    return made


def _listed(reasons: dict[str, str]) -> str:
    return " ".join(f"{name or 'The layer'}: {reason}." for name, reason in reasons.items())
