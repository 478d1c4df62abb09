"""Hands each bias the inputs that it names."""

import inspect
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import torch
from torch import Tensor
from torch.nn import Module, ModuleList

from graphattn.bias.base import EdgeBias
from graphattn.bias.kept import Kept
from graphattn.errors import InputError, did_you_mean
from graphattn.ops.arguments import check_bias_shape, check_edge_input, on_other_device
from graphattn.ops.eager import autocasts
from graphattn.ops.gather import gather
from graphattn.ops.sync import may_read
from graphattn.ops.values import checked_edges, checked_range

_SIDES = {"_j": 0, "_i": 1}  # A suffix, and its place in edge_index and in a (source, target) pair.
_SIDE_NAMES = ("source", "target")
_LAYER_FEATURES = {"x", "query", "key"}
_HALVES = (torch.float16, torch.bfloat16)
_USUAL_CURES = {
    "edge_attr": " Set edge_dim, or add a bias that reads it.",
    "edge_distance": " Add a DistanceBias.",
    "edge_path": " Add a PathBias.",
    "edge_truth": " To weigh the edges by it, pass edge_bias=edge_truth.log().",
    "edge_type": " Add a RelationBias, or set num_relations.",
    "edge_walks": " Add a RandomWalkBias.",
    "edge_weight": " To weight the edges, pass edge_bias=edge_weight.log().",
    "elevation": " Add an ElevationBias.",
    "pos": " Add a RadialBias.",
}


class Edges(NamedTuple):
    """A graph as biases see it: messages flow from ``index[0]`` to ``index[1]``."""

    index: Tensor  # type: ignore[assignment]
    sizes: tuple[int, int]  # The numbers of sources and of targets.


class _Argument(NamedTuple):
    name: str
    input: str
    side: int | None
    required: bool


class _Signature(NamedTuple):
    """What the ``forward`` of a bias names."""

    arguments: list[_Argument]
    inputs: list[str]
    reads_edges: bool
    reads_features: bool  # Whether it names the layer's x, query or key.


_signatures: dict[Any, _Signature] = {}


class BiasList(ModuleList):
    """A layer's biases, set up for its number of heads."""

    def __init__(self, biases: Iterable[EdgeBias] = (), heads: int | None = None) -> None:
        if not isinstance(biases, Iterable):
            raise InputError(f"biases must be a list, but it is {biases!r}. Pass biases=[...].")
        super().__init__()
        self.heads = heads  # A slice of the list is made without it.
        self.extend(biases)

    def add_module(self, name: str, module: Any) -> None:
        """``append`` and ``extend`` come through here."""
        super().add_module(name, self._set_up(module))

    def insert(self, index: int, module: Any) -> None:
        super().insert(index, self._set_up(module))

    def __setitem__(self, index: int, module: Any) -> None:
        super().__setitem__(index, self._set_up(module))

    def _set_up(self, module: Any) -> EdgeBias:
        if not isinstance(module, EdgeBias):
            raise InputError(f"biases holds {module!r}, which is not an instance of EdgeBias.")
        if self.heads is not None:
            module.setup(self.heads)
        return module

    def reset_parameters(self) -> None:
        for bias in self:
            bias.reset_parameters()  # type: ignore[operator]

    def input_names(self) -> list[str]:
        """The inputs that the biases ask for, without ``_i`` and ``_j``."""
        return [name for bias in self for name in _signature(bias).inputs]

    def node_input_names(self) -> list[str]:
        """The inputs that are gathered at the ends of each edge."""
        return [a.input for bias in self for a in _signature(bias).arguments if a.side is not None]

    def readers_of(self, names: Collection[str]) -> list[int]:
        """The places of the biases that ask for any of these inputs."""
        wanted = enumerate(_signature(bias).inputs for bias in self)
        return [place for place, inputs in wanted if any(name in names for name in inputs)]

    def terms(
        self,
        edges: Edges,
        heads: int,
        given: Mapping[str, Any],
        offered: Mapping[str, Any],
        strict: bool = True,
        keep: Tensor | None = None,
        chosen: Sequence[int] | None = None,
    ) -> list[Tensor]:
        """The value of each bias, or of those at the ``chosen`` places: ``[E, H]`` or ``[E, 1]``.

        ``given`` are the user's inputs, which must all be used if ``strict``. ``offered`` are the
        layer's own. The biases see only the edges to ``keep``; the others get 0.

        Layers that share their biases get one dictionary as ``shared_terms``, for the length of a
        call. The first fills it with the terms that do not depend on a layer's own features.
        """
        biases, inputs = list(self._modules.values()), dict(offered)
        signatures = list(map(_signature, biases))
        used = [name for signature in signatures for name in signature.inputs]
        shared: dict[int, Tensor] = {}
        for name, value in given.items():
            if name == "shared_terms":
                shared = value
            elif not is_absent(value):
                if strict and name not in used:
                    _refuse_unused(name, given, used)
                if is_edge_input(name, value):
                    check_edge_input(name, value, edges.index)
                inputs[name] = value

        inputs["edge_index"], is_checked = edges.index, False
        kept = Kept.of(keep) if biases and keep is not None else None
        terms = []
        for place in range(len(biases)) if chosen is None else chosen:
            if place in shared:  # Trimming leaves out the last edges. A slice's gradient is a copy.
                term, count = shared[place], edges.index.size(1)
                terms.append(term if term.size(0) == count else term[:count])
                continue
            bias, (arguments, _, reads_edges, reads_features) = biases[place], signatures[place]
            if reads_edges and not is_checked:
                edges = Edges(checked_edges(edges.index, *edges.sizes), edges.sizes)
                inputs["edge_index"], is_checked = edges.index, True
            name = f"The result of {type(bias).__name__}"
            term = _term(name, bias, arguments, inputs, edges, heads, kept)
            checks_its_inputs = type(bias).__module__.startswith("graphattn.")
            terms.append(term if checks_its_inputs else checked_scores(name, term))
            if not reads_features:
                shared[place] = terms[-1]
        return terms


def _term(
    name: str,
    bias: Module,
    arguments: list[_Argument],
    inputs: Mapping[str, Any],
    edges: Edges,
    heads: int,
    kept: Kept | None,
) -> Tensor:
    """The bias at all ``edges``, computed from the ``kept`` ones."""
    seen = edges
    if kept is not None:
        whole: dict[str, Any] = {a.input: inputs.get(a.input) for a in arguments if a.side is None}
        cut = {n: t for n, t in whole.items() if is_edge_input(n, t) and n != "edge_index"}
        # Only edge_* inputs are cut. Another with as many rows might have them for the nodes.
        others = [t for n, t in whole.items() if n not in (*cut, *_LAYER_FEATURES, "edge_index")]
        kept = kept.beside(others)
        for input_name, value in cut.items():
            check_edge_input(input_name, value, edges.index)
        seen = Edges(kept.edges(edges.index), edges.sizes)
        inputs = {**inputs, **{n: kept.rows(t) for n, t in cut.items()}, "edge_index": seen.index}
    collected = _collect(type(bias).__name__, arguments, inputs, seen)
    term = _in_float32(bias, collected, edges.index.device)
    if kept is None:
        return as_term(name, term, edges, heads)
    # A bias that holds a row for each edge itself returns them all.
    is_whole = isinstance(term, Tensor) and term.shape[:1] == edges.index.shape[1:]
    return kept.spread(as_term(name, term, edges if is_whole else seen, heads))


def _in_float32(bias: Module, inputs: dict[str, Any], device: torch.device) -> Any:
    """Call a bias outside autocast: half precision would round a score of 500 by 2."""
    if not autocasts(device) or any(p.dtype in _HALVES for p in bias.parameters()):
        return bias(**inputs)
    with torch.autocast(device.type, enabled=False):
        return bias(**{name: _widened(value) for name, value in inputs.items()})


def _widened(value: Any) -> Any:
    if _is_pair(value):
        return tuple(_widened(side) for side in value)
    return value.float() if isinstance(value, Tensor) and value.dtype in _HALVES else value


def as_term(name: str, term: Any, edges: Edges, heads: int) -> Tensor:
    """``term`` as ``[E, H]`` or ``[E, 1]``: added to those, ``[E]`` would give ``[E, E]``."""
    if not isinstance(term, Tensor) or not term.is_floating_point():
        kind = term.dtype if isinstance(term, Tensor) else type(term).__name__
        raise InputError(f"{name} is {kind}, but it must be a floating-point tensor.")
    check_bias_shape(name, term, edges.index.size(1), heads)
    if term.device != edges.index.device:
        raise on_other_device(name, term, edges.index.device)
    return term.unsqueeze(1) if term.dim() == 1 else term


def checked_scores(name: str, term: Tensor) -> Tensor:
    """``term``, once it holds no NaN or ``+inf``, if it may be read."""
    if not term.is_cpu and not torch.compiler.is_compiling() and not may_read(term):
        return term
    complaint = "which would make the output NaN. Use finite numbers, or -inf to mask an edge."
    return checked_range(term, -math.inf, torch.finfo(torch.float32).max, name, complaint)


def is_edge_input(name: str, value: Any) -> bool:
    """Whether an input has a row for each edge. As in PyG, its name says so."""
    return name.startswith("edge_") and isinstance(value, Tensor)


def trimmed(
    inputs: Mapping[str, Any], sampled: tuple[int, int], left: tuple[int, int]
) -> dict[str, Any]:
    """``trim_to_layer`` for the inputs of a batch, from ``sampled`` (nodes, edges) to ``left``.

    A sampler puts the outermost hop last. An input of another length stays whole, so that the layer
    reports it.
    """
    cut = dict(inputs)
    for name, value in inputs.items():
        kind = int(is_edge_input(name, value))
        if isinstance(value, Tensor) and value.dim() > 0 and value.size(0) == sampled[kind]:
            cut[name] = value[: left[kind]]
    return cut


def _signature(bias: Any) -> _Signature:
    """Reading a signature is slow, so each class's is kept."""
    if torch.compiler.is_compiling() or "forward" in bias.__dict__:
        return _read_signature(bias.forward)
    forward = type(bias).forward
    if forward not in _signatures:
        _signatures[forward] = _read_signature(bias.forward)
    return _signatures[forward]


def _read_signature(forward: Any) -> _Signature:
    arguments = []
    for name, parameter in inspect.signature(forward).parameters.items():
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            side = _SIDES.get(name[-2:])
            required = parameter.default is parameter.empty
            arguments.append(_Argument(name, name if side is None else name[:-2], side, required))
    inputs = [argument.input for argument in arguments]
    reads_edges = "edge_index" in inputs or any(a.side is not None for a in arguments)
    return _Signature(arguments, inputs, reads_edges, any(n in _LAYER_FEATURES for n in inputs))


def is_absent(value: Any) -> bool:
    """Whether an input counts as not given."""
    return value is None or (_is_pair(value) and value[0] is None and value[1] is None)


def _is_pair(value: Any) -> bool:
    return isinstance(value, (tuple, list)) and len(value) == 2


def _refuse_unused(name: str, given: Mapping[str, Any], used: list[str]) -> NoReturn:
    unused = {*used, "edge_bias", "edge_keep"} - set(given)
    hint = _USUAL_CURES.get(name) or did_you_mean(name, unused)
    raise InputError(
        f"The layer was given {name!r}, which none of its biases uses.{hint} To "
        "ignore it, build the layer with strict=False."
    )


def _collect(
    bias: str, arguments: list[_Argument], inputs: Mapping[str, Any], edges: Edges
) -> dict[str, Any]:
    collected = {}
    for name, source, side, required in arguments:
        value = inputs.get(source)
        if side is not None and _is_pair(value):
            value = value[side]  # type: ignore[index]
        if value is None:
            if required:
                where = "" if side is None else f" for the {_SIDE_NAMES[side]} nodes"
                raise InputError(f"{bias} needs {source!r}{where}. Pass {source}=... to the layer.")
        elif side is None:
            collected[name] = value
        elif source == "edge_index":
            collected[name] = edges.index[side].long()
        else:
            _check_node_input(source, value, side, edges)
            collected[name] = gather(value, edges.index[side])
    return collected


def _check_node_input(name: str, value: Any, side: int, edges: Edges) -> None:
    if not isinstance(value, Tensor):
        raise InputError(
            f"{name} must be a tensor or a (source, target) pair, not {type(value).__name__}."
        )
    if value.dim() == 0 or value.size(0) != edges.sizes[side]:
        raise InputError(
            f"{name} has shape {list(value.shape)}, but there are {edges.sizes[side]} "
            f"{_SIDE_NAMES[side]} nodes. Give it one row per node, or pass a (source, target) "
            "pair. One that differs between samples belongs in per_sample."
        )
    if value.device != edges.index.device:
        raise on_other_device(name, value, edges.index.device)
