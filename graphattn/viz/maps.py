"""Attention between places, over shaded terrain."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LightSource, LinearSegmentedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from graphattn.errors import InputError
from graphattn.viz import canvas
from graphattn.viz.inputs import Attention, Head, finite, read_attention

MAX_EDGES = 20_000
_MAX_SPOKES = 60  # With more sources than this, their lines would hide the map.
_MAX_CELLS = 1000  # Along a side. A finer grid is thinned.
_PANEL = 3.6  # Inches.
_GROUND = LinearSegmentedColormap.from_list("ground", ["#5E8F8A", "#A9C2B2", "#EDEBDF"])

Extent = tuple[float, float, float, float]


def plot_map(
    attention: Any,
    pos: Any,
    *,
    node: int | Sequence[int] | None = None,
    head: Head = None,
    terrain: Any = None,
    extent: Extent | None = None,
    unit: str = "",
    max_weight: float | None = None,
) -> Figure:
    """Each edge as a line between two places: the heavier, the wider and darker.

    Args:
        attention: ``(edge_index, weights)``, as a layer returns it. The heaviest 20,000 are drawn.
        pos: ``[N, 2]``: how far east and how far north each node is.
        node: Look at this node, or these. It gets a star, and its sources a dot by weight.
        head: A head's number, or ``"mean"``. By default each head gets a panel.
        terrain: ``[rows, columns]`` elevations to draw below, with row 0 in the north.
        extent: The terrain's (west, east, south, north) edges, in the units of ``pos``.
        unit: Of ``pos``, for the axes' labels.
        max_weight: The end of the colour scale, to compare figures. By default the largest weight.
    """
    edges, note = read_attention(attention, node, head).heaviest(MAX_EDGES)
    pos = _positions(pos, edges)
    low, high = _view(pos[np.union1d(edges.source, edges.target)])
    ground = None if terrain is None and extent is None else _ground(terrain, extent, low, high)

    width, height = _PANEL * (high - low) / (high - low).max()
    columns = 2 if len(edges.titles) == 4 else 4
    figure, axes = canvas.panels(
        edges.titles, (width, height + 0.3), margin=(1.4, 0.5), most_columns=columns, share=True
    )
    scale = canvas.weight_scale(edges.weights, max_weight)
    for ax, weights in zip(axes, edges.weights.T, strict=True):
        if ground is not None:
            _draw_terrain(ax, *ground)
        if node is None or len(edges) <= _MAX_SPOKES:
            _draw_lines(ax, pos[edges.source], pos[edges.target], weights, scale)
        if node is not None:
            _draw_places(ax, pos, edges, weights, scale)
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        ax.locator_params(nbins=5)
    canvas.label_axes(axes, *(f"{way} ({unit})" if unit else way for way in ("east", "north")))
    canvas.weight_bar(figure, axes, scale, edges.weights)
    canvas.headline(figure, note)
    return figure


def _positions(pos: Any, edges: Attention) -> np.ndarray:
    pos, last = finite("pos", pos), max(edges.source.max(), edges.target.max())
    if pos.shape[1:] != (2,) or len(pos) <= last:
        raise InputError(
            f"pos has shape {list(pos.shape)}, but it must be [N, 2], with a row for each node up "
            f"to {last:,}."
        )
    return pos


def _view(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two corners around the places, with a margin. No side is under half the other."""
    low, high = places.min(0), places.max(0)
    longest = (high - low).max() or 1.0
    half = np.maximum(high - low, longest / 2) / 2 + 0.07 * longest
    return (low + high) / 2 - half, (low + high) / 2 + half


def _ground(
    terrain: Any, extent: Any, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The part of the terrain in view: its cells' eastings, northings and elevations."""
    if terrain is None or extent is None:
        raise InputError("terrain and extent=(west, east, south, north) go together. Pass both.")
    grid, edges = finite("terrain", terrain), finite("extent", extent)
    if grid.ndim != 2 or min(grid.shape) < 2:
        raise InputError(f"terrain has shape {list(grid.shape)}, but must be [rows, columns].")
    if edges.shape != (4,) or edges[0] >= edges[1] or edges[2] >= edges[3]:
        raise InputError(f"extent is {extent}, but it must be (west, east, south, north).")
    if (high <= edges[::2]).any() or (low >= edges[1::2]).any():
        raise InputError(f"The nodes lie outside extent={extent}. Give pos in the same units.")
    columns, x = _cells_within(edges[:2], grid.shape[1], low[0], high[0])
    rows, y = _cells_within(edges[2:], grid.shape[0], low[1], high[1])
    return x, y, grid[::-1][rows, columns]


def _cells_within(
    span: np.ndarray, count: int, low: float, high: float
) -> tuple[slice, np.ndarray]:
    centres = span[0] + (np.arange(count) + 0.5) * (span[1] - span[0]) / count
    first, last = np.searchsorted(centres, [low, high])
    cells = slice(max(first - 2, 0), last + 2, 1 + (last - first) // _MAX_CELLS)
    return cells, centres[cells]


def _draw_terrain(ax: Axes, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> None:
    """Low is green and high is pale, lit from the north-west, with contour lines."""
    dx, dy = (x[1] - x[0]) / 2, (y[1] - y[0]) / 2
    # The units of height are unknown, so slopes are scaled to a steepness that shades well.
    steepness = np.hypot(*np.gradient(z)).mean() or 1.0
    shaded = LightSource(315, 50).shade(
        z[::-1], _GROUND, blend_mode="soft", vert_exag=0.5 / steepness
    )
    extent = (x[0] - dx, x[-1] + dx, y[0] - dy, y[-1] + dy)
    ax.imshow(shaded, extent=extent, interpolation="bicubic", gid="terrain")
    if np.ptp(z):
        levels = MaxNLocator(7).tick_values(z.min(), z.max())
        ax.contour(x, y, z, levels, colors=canvas.INK, linewidths=0.4, alpha=0.35, zorder=1)


def _draw_lines(
    ax: Axes, start: np.ndarray, end: np.ndarray, weights: np.ndarray, scale: Normalize
) -> None:
    order = np.argsort(weights, kind="stable")  # Heavy ones on top.
    share = np.asarray(scale(weights[order], clip=True))
    widest = float(np.clip(60 / len(weights) ** 0.5, 1.5, 4.5))
    lines = LineCollection(
        list(np.stack([start, end], 1)[order]), array=weights[order], cmap=canvas.HEAT, norm=scale
    )
    lines.set(linewidth=widest * (0.12 + 0.88 * share), capstyle="round", gid="edges", zorder=2)
    ax.add_collection(lines, autolim=False)


def _draw_places(
    ax: Axes, pos: np.ndarray, edges: Attention, weights: np.ndarray, scale: Normalize
) -> None:
    order = np.argsort(weights, kind="stable")
    few = len(edges) <= _MAX_SPOKES  # Among many, the lightest vanish and let the ground show.
    share = np.asarray(scale(weights[order], clip=True))
    areas = min(220.0, 120_000 / len(np.unique(edges.source))) * (
        0.1 + 0.9 * share if few else share
    )
    x, y = pos[edges.source[order]].T
    dots = ax.scatter(x, y, areas, weights[order], cmap=canvas.HEAT, norm=scale, zorder=3)
    dots.set(edgecolor=canvas.INK, linewidth=0.6 * few, gid="sources")
    x, y = pos[np.unique(edges.target)].T
    ax.scatter(x, y, 210, "white", marker="*", edgecolors="black", zorder=4, gid="targets")
