"""Attention as arrows between nodes."""

from collections.abc import Sequence
from typing import Any

import networkx
import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, PolyCollection
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from graphattn.errors import InputError
from graphattn.viz import canvas
from graphattn.viz.inputs import Attention, Head, read_attention
from graphattn.viz.labels import labels_of, plain, width_of

MAX_NODES, MAX_EDGES = 300, 3000
_MAX_NEIGHBOURS = 20  # For each node that is asked for.
_MAX_LABELS = 50
_FONT = 8.5
_LETTER = np.array([0.62, 1.3]) * _FONT / 72  # Its width and height. All lengths are in inches.


def plot_graph(
    attention: Any,
    *,
    node: int | Sequence[int] | None = None,
    head: Head = None,
    names: Sequence[Any] | None = None,
    max_weight: float | None = None,
) -> Figure:
    """An arrow from each source to the node that attends to it: the heavier, the wider and darker.

    A node's own colour is the weight of its self-loop.

    Args:
        attention: ``(edge_index, weights)``, as a layer returns it.
        node: Draw only the edges into this node, or these: the heaviest 20 for each.
        head: A head's number, or ``"mean"``. By default each head gets a panel.
        names: A name for each node, such as ``kg.entities``. Up to 50 nodes are labelled.
        max_weight: The end of the colour scale, to compare figures. By default the largest weight.
    """
    edges, note = read_attention(attention, node, head), ""
    if node is not None:
        edges, note = edges.heaviest(_MAX_NEIGHBOURS * len(np.unique(edges.target)))
    nodes, (source, target) = _renumbered(edges)
    labels = labels_of(nodes, names)
    side = float(np.clip(0.8 * len(nodes) ** 0.5, 2.2, 6.0))
    pos = side * _layout(len(nodes), source, target)
    radius = min(0.085, 0.2 * side / len(nodes) ** 0.5)
    along = np.linspace(pos[source], pos[target], 12).reshape(-1, 2)
    boxes = _label_boxes(pos, labels if len(nodes) <= _MAX_LABELS else [], radius, along)
    corners = np.concatenate([pos - 2 * radius, pos + 2 * radius, boxes.reshape(-1, 2)])
    low, high = corners.min(0) - 0.1, corners.max(0) + 0.1

    width, height = np.maximum(high - low, 1.5)
    figure, axes = canvas.panels(edges.titles, (width + 0.2, height + 0.3), most_columns=3)
    scale = canvas.weight_scale(edges.weights, max_weight)
    for ax, weights in zip(axes, edges.weights.T, strict=True):
        _draw(ax, pos, source, target, weights, scale, radius)
        for text, box in zip(labels, boxes, strict=False):
            halo = [withStroke(linewidth=2.5, foreground="white")]
            centred: dict[str, Any] = dict(ha="center", va="center", **plain([text]))
            x, y = box.mean(0)
            ax.text(x, y, text, size=_FONT, color=canvas.INK, path_effects=halo, **centred)
        ax.set(xlim=(low[0], high[0]), ylim=(low[1], high[1]), aspect="equal")
        ax.set_axis_off()
    canvas.weight_bar(figure, axes, scale, edges.weights)
    canvas.headline(figure, note)
    return figure


def _renumbered(edges: Attention) -> tuple[np.ndarray, np.ndarray]:
    """The nodes that have an edge, and the edges' ends as places among them."""
    nodes, ends = np.unique([edges.source, edges.target], return_inverse=True)
    if len(nodes) > MAX_NODES or len(edges) > MAX_EDGES:
        raise InputError(
            f"There are {len(nodes):,} nodes and {len(edges):,} edges, but a drawing is readable "
            f"up to {MAX_NODES} and {MAX_EDGES:,}. Pass node=... with one node or a few."
        )
    return nodes, ends.reshape(2, -1)


def _layout(count: int, source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """``[count, 2]`` within a unit square, the same each time."""
    graph = networkx.empty_graph(count)
    graph.add_edges_from((j, i) for j, i in zip(source, target, strict=True) if j != i)
    hops = networkx.floyd_warshall_numpy(graph)
    hops[np.isinf(hops)] = hops[np.isfinite(hops)].max() + 1  # Keeps separate parts in view.
    distances = {node: dict(enumerate(row)) for node, row in enumerate(hops)}
    places = networkx.kamada_kawai_layout(graph, distances, scale=0.5)
    return np.array([places[node] for node in range(count)], float)


def _label_boxes(
    pos: np.ndarray, labels: list[str], radius: float, along: np.ndarray
) -> np.ndarray:
    """``[labels, 2, 2]`` corners. Each label takes the side of its node where it hides least."""
    ways = np.array([(0, -1), (0, 1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)])
    boxes = np.stack([pos - radius, pos + radius], 1)
    for centre, text in zip(pos, labels, strict=False):
        half = _LETTER * (width_of(text), 1) / 2
        gap = (radius + 0.03) / np.linalg.norm(ways, axis=1, keepdims=True)
        middle = (centre + ways * (gap + half))[:, None]
        shared = np.minimum(middle + half, boxes[:, 1]) - np.maximum(middle - half, boxes[:, 0])
        hidden = shared.clip(0).prod(2).sum(1)
        crossed = (np.abs(along - middle) < half + 0.03).all(2).mean(1)
        best = middle[np.argmin(100 * hidden + crossed), 0]
        boxes = np.concatenate([boxes, [[best - half, best + half]]])
    return boxes[len(pos) :]


def _draw(
    ax: Axes,
    pos: np.ndarray,
    source: np.ndarray,
    target: np.ndarray,
    weights: np.ndarray,
    scale: Normalize,
    radius: float,
) -> None:
    colors: dict[str, Any] = dict(cmap=canvas.HEAT.with_extremes(bad="white"), norm=scale)
    loop = source == target
    order = np.flatnonzero(~loop)[np.argsort(weights[~loop], kind="stable")]  # Heavy ones on top.
    widths = radius * (0.1 + 0.45 * np.asarray(scale(weights[order], clip=True)))
    two_way = np.isin(source * len(pos) + target, target * len(pos) + source)[order]
    outlines = _arrows(pos[source[order]], pos[target[order]], widths, two_way, radius)
    arrows = PolyCollection(list(outlines), array=weights[order], gid="edges", **colors)
    arrows.set(edgecolor=(0, 0, 0, 0.3), linewidth=0.3)
    own = np.full(len(pos), np.nan)
    own[source[loop]] = weights[loop]
    circles = EllipseCollection(
        2 * radius, 2 * radius, 0, units="xy", offsets=pos, offset_transform=ax.transData, **colors
    )
    circles.set(array=own, edgecolor=canvas.INK, linewidth=0.9, gid="nodes")
    ax.add_collection(arrows, autolim=False)
    ax.add_collection(circles, autolim=False)


def _arrows(
    start: np.ndarray, end: np.ndarray, widths: np.ndarray, two_way: np.ndarray, radius: float
) -> np.ndarray:
    """``[E, 7, 2]`` outlines, tip first. Arrows that run both ways each keep to their right."""
    length = np.linalg.norm(end - start, axis=1, keepdims=True).clip(1e-9)
    ahead = (end - start) / length
    right, width = ahead[:, ::-1] * (1, -1), widths[:, None]
    shift = right * two_way[:, None] * (width / 2 + 0.2 * radius)
    tail, tip = start + shift + ahead * 1.2 * radius, end + shift - ahead * 1.3 * radius
    neck = tip - ahead * np.minimum(0.8 * radius + 1.5 * width, length / 3)
    shaft, barb = right * width / 2, right * (width / 2 + 0.3 * radius)
    corners = [tip, neck + barb, neck + shaft, tail + shaft, tail - shaft, neck - shaft]
    return np.stack([*corners, neck - barb], 1)
