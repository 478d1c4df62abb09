"""What a bias has learned. Curves come from calling the bias, so they show what a layer adds."""

from collections.abc import Callable, Sequence
from itertools import chain
from typing import Any

import matplotlib
import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from torch import Tensor
from torch.nn import Module

from graphattn.bias import (
    DistanceBias,
    EdgeBias,
    ElevationBias,
    OffsetBias,
    RadialBias,
    RelationBias,
    RelationKeyBias,
    RelativeKeyBias,
)
from graphattn.errors import InputError
from graphattn.symbolic import RuleBias
from graphattn.viz import canvas
from graphattn.viz.inputs import array, finite
from graphattn.viz.labels import label, labels_of, name_ticks, plain

MAX_BIASES = 12
MAX_ROWS = 24
_MAX_POINTS, _MAX_MARKED = 1025, 20
_HOPS_WITHOUT_END = 32
_SCORE = "added to the score"

Labels = Sequence[Any] | None


def plot_bias(bias: Module, *, names: Labels = None) -> Figure:
    """A bias as a curve for each head, or as a table. A layer or model gets a panel for each bias.

    Args:
        bias: An ``EdgeBias``, or a module that holds up to 12.
        names: A name for each relation, such as ``kg.relations``. A table shows at most 24
            relations: those with the largest values.
    """
    found, note = _drawable(bias)
    rows = max(min(getattr(each, "num_relations", 0), MAX_ROWS) for each in found.values())
    size = (5.4 if rows and names is not None else 4.2, max(3.2, 1.1 + 0.22 * rows))
    figure, axes = canvas.panels(list(found), size, margin=(0.1, 0.1), most_columns=2)
    for ax, each in zip(axes, found.values(), strict=True):
        for name, parameter in each.named_parameters(recurse=False):
            finite(f"{type(each).__name__}.{name}", parameter)
        with torch.no_grad():
            _DRAWERS[type(each).forward](ax, each, names)
    canvas.headline(figure, note)
    return figure


def _drawable(module: Module) -> tuple[dict[str, EdgeBias], str]:
    """The biases by title, and the words that name those which have no picture."""
    held = module.named_modules() if isinstance(module, Module) else ()
    biases = {path: each for path, each in held if isinstance(each, EdgeBias)}
    if not biases:
        raise InputError(f"A {type(module).__name__} is no bias and holds none. Pass an EdgeBias.")
    undrawn = {type(each) for each in biases.values() if type(each).forward not in _DRAWERS}
    others = ", ".join(sorted(kind.__name__ for kind in undrawn))
    biases = {path: each for path, each in biases.items() if type(each) not in undrawn}
    if not biases:
        raise InputError(
            f"{others} has no curve or table of its own: its value depends on each edge's inputs. "
            "plot_breakdown(score_breakdown(...)) shows what it adds to a node's edges."
        )
    if len(biases) > MAX_BIASES:
        raise InputError(
            f"The model has {len(biases)} biases, and a figure has room for {MAX_BIASES}. Pass one "
            "of its layers."
        )
    kinds = [type(each).__name__ for each in biases.values()]
    titles = [
        kind if kinds.count(kind) == 1 else f"{kind} at {path}"
        for kind, path in zip(kinds, biases, strict=True)
    ]
    return dict(zip(titles, biases.values(), strict=True)), others and f"Not drawn: {others}"


def _distance(ax: Axes, bias: DistanceBias, _: Labels) -> None:
    last = bias.max_distance or _HOPS_WITHOUT_END
    hops = _whole_numbers(0, last)
    _curves(ax, hops, bias(_beside(bias, hops)), "distance (hops)")
    if bias.max_distance is None:
        return
    # The two entries that are no distance stand apart, to the right.
    places = last + max(1.0, last / 4) * np.array([1.0, 2.0])
    values = array("bias", bias(_beside(bias, np.array([last + 1, -1]))))
    for head, column in enumerate(values.T):
        style: dict = {**canvas.head_style(head, values.shape[1]), "label": None}
        ax.plot(places, column, linestyle="none", markersize=5, **style)
    ticks = [int(t) for t in MaxNLocator(5, integer=True).tick_values(0, last) if 0 <= t <= last]
    ax.set_xticks([*ticks, *places], [*map(str, ticks), "more", "no path"])


def _offset(ax: Axes, bias: OffsetBias, _: Labels) -> None:
    offsets = _whole_numbers(-bias.max_distance, bias.max_distance)
    _curves(ax, offsets, bias(_beside(bias, offsets)), "key's position less query's (tokens)")


def _elevation(ax: Axes, bias: ElevationBias, _: Labels) -> None:
    rise = np.linspace(-3, 3, 241, dtype=np.float32) * bias.scale
    source = _beside(bias, rise)
    values = bias(elevation_i=torch.zeros_like(source), elevation_j=source)
    _curves(ax, rise, values, "source's height above target (units of elevation)")


def _radial(ax: Axes, bias: RadialBias, _: Labels) -> None:
    distance = np.linspace(0, bias.cutoff, 241, dtype=np.float32)
    unit = "km" if bias.metric == "haversine" else "units of pos"
    _curves(ax, distance, bias.at(_beside(bias, distance)), f"distance ({unit})")


def _rule(ax: Axes, bias: RuleBias, _: Labels) -> None:
    bias._require_setup()
    truth = np.linspace(0.01 if bias.mode == "log" else 0, 1, 100)[:, None]
    values = np.log(truth) if bias.mode == "log" else truth * array("weight", bias.weight)
    _curves(ax, truth[:, 0], values, f"truth of {label(bias.relation)}")


def _relations(ax: Axes, bias: RelationBias, names: Labels) -> None:
    values = bias(_beside(bias, np.arange(bias.num_relations)))
    _relation_table(ax, array("bias", values), names, "head", _SCORE)


def _relation_keys(ax: Axes, bias: RelationKeyBias, names: Labels) -> None:
    _relation_table(ax, array("weight", bias.weight), names, "channel", "added to the key")


def _relative_keys(ax: Axes, bias: RelativeKeyBias, _: Labels) -> None:
    values, end = array("weight", bias.weight), bias.max_offset + 0.5
    _table(ax, values, "channel", "added to the key", extent=(-0.5, bias.channels - 0.5, end, -end))
    ax.yaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set_ylabel("key's position less query's (tokens)")


# By ``forward``: a subclass that computes something else is not drawn as if it did not.
_DRAWERS: dict[Any, Callable[[Axes, Any, Labels], None]] = {
    DistanceBias.forward: _distance,
    ElevationBias.forward: _elevation,
    OffsetBias.forward: _offset,
    RadialBias.forward: _radial,
    RelationBias.forward: _relations,
    RelationKeyBias.forward: _relation_keys,
    RelativeKeyBias.forward: _relative_keys,
    RuleBias.forward: _rule,
}


def _whole_numbers(first: int, last: int) -> np.ndarray:
    return np.linspace(first, last, min(last - first + 1, _MAX_POINTS)).round().astype(np.int64)


def _beside(bias: Module, values: np.ndarray) -> Tensor:
    """``values`` on the bias's device."""
    held = next(chain(bias.parameters(), bias.buffers()), None)
    return torch.as_tensor(values, device=None if held is None else held.device)


def _curves(ax: Axes, x: np.ndarray, values: Any, x_label: str) -> None:
    values = array("bias", values)
    every = 1 if len(x) <= _MAX_MARKED else len(x) // 6
    for head, column in enumerate(values.T):
        style = canvas.head_style(head, values.shape[1])
        if every > 1 and values.shape[1] == 1:  # There are no curves to tell apart.
            style["marker"] = None
        ax.plot(x, column, linewidth=1.6, markersize=5, markevery=every, **style)
    canvas.open_frame(ax, grid="y")
    ax.set_xlabel(x_label, **plain([x_label]))
    ax.set_ylabel(_SCORE)
    if values.shape[1] > 1:  # Below the axis, where it can hide no curve.
        below: dict[str, Any] = dict(loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=4)
        ax.legend(ncols=4, fontsize=8.5, frameon=False, columnspacing=1, handlelength=1.4, **below)


def _relation_table(ax: Axes, values: np.ndarray, names: Labels, across: str, what: str) -> None:
    labels = labels_of(range(len(values)), names, "relation")
    if names is not None and len(names) > len(values):
        raise InputError(
            f"names has {len(names):,} entries, but the bias has {len(values):,} relations. Pass "
            "a name for each relation, such as kg.relations."
        )
    rows = np.sort(np.argsort(-np.abs(values).max(1), kind="stable")[:MAX_ROWS])
    _table(ax, values[rows], across, what)
    name_ticks(ax.yaxis, [labels[row] for row in rows])
    cut = f" (the strongest {len(rows)} of {len(values):,})" if len(rows) < len(values) else ""
    ax.set_ylabel(f"relation{cut}")
    if values.shape[1] <= 6:
        dark = 0.6 * np.abs(values).max()
        for (row, column), value in np.ndenumerate(values[rows]):
            color = "white" if abs(value) > dark else "black"
            ax.text(column, row, f"{value:z.2f}", ha="center", va="center", size=8, color=color)


def _table(ax: Axes, values: np.ndarray, across: str, what: str, **options: Any) -> None:
    end = np.abs(values).max() or 1.0
    colors = matplotlib.colormaps["RdBu_r"]
    image = ax.imshow(values, colors, vmin=-end, vmax=end, aspect="auto", **options)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1))
    ax.set_xlabel(across)
    ax.figure.colorbar(image, ax=ax, label=what, aspect=25).ax.tick_params(labelsize=9)
