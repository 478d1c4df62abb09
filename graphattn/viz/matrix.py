"""Attention as a table of colours: a row for each node or token that attends."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from graphattn.errors import InputError
from graphattn.viz import canvas
from graphattn.viz.inputs import Head, by_head, checked_weights, edges_into, read_attention
from graphattn.viz.labels import inches, labels_of, name_ticks, sides

MAX_SIDE = 1024
_MAX_NAMES, _MAX_NUMBERS = 40, 10  # Along an axis.


def plot_matrix(
    attention: Any,
    *,
    node: int | Sequence[int] | None = None,
    head: Head = None,
    names: Sequence[Any] | tuple[Sequence[Any], Sequence[Any]] | None = None,
    max_weight: float | None = None,
) -> Figure:
    """Row ``i`` shows what ``i`` attends to. Grey is no edge, or a weight of exactly 0.

    Args:
        attention: ``(edge_index, weights)`` from a graph layer, or the ``[H, queries, keys]``
            weights of one sequence. At most 1,024 rows and columns are drawn.
        node: Draw only this row, or these.
        head: A head's number, or ``"mean"``. By default each head gets a panel.
        names: A name for each node or token, or a (sources', targets') pair of such lists.
        max_weight: The end of the colour scale, to compare figures. By default the largest weight.
    """
    read = _from_edges if isinstance(attention, tuple | list) else _from_sequence
    rows, columns, cells, titles = read(attention, node, head)
    across, down = map(labels_of, (columns, rows), sides(names))
    most = _MAX_NUMBERS if names is None else _MAX_NAMES
    x_step, y_step = (math.ceil(len(labels) / most) for labels in (across, down))
    width = max(2.4, 0.17 * len(across) / x_step)
    height = max(width * min(1.0, len(down) / len(across)), 0.17 * len(down) / y_step, 0.8)
    upright = names is not None or inches(across) > 0.2

    size = (width + 0.15, height + 0.7 + upright * inches(across))
    most_columns = 4 if width < 3.5 else 2
    figure, axes = canvas.panels(
        titles, size, margin=(1.3 + inches(down), 0.1), most_columns=most_columns, share=True
    )
    scale = canvas.weight_scale(cells, max_weight)
    for panel, ax in enumerate(axes):
        shown = np.ma.masked_equal(cells[..., panel], 0)
        ax.imshow(shown, canvas.HEAT, scale, aspect="auto", interpolation="auto")
        name_ticks(ax.xaxis, across, x_step, rotation=90 * upright)
        name_ticks(ax.yaxis, down, y_step)
    canvas.label_axes(axes, "source (key)", "target (query)")
    canvas.weight_bar(figure, axes, scale, cells)
    return figure


Table = tuple[np.ndarray, np.ndarray, np.ndarray, list[str]]  # Rows, columns, cells and titles.


def _from_edges(attention: Any, node: Any, head: Head) -> Table:
    edges = read_attention(attention, node, head)
    rows, row = np.unique(edges.target, return_inverse=True)
    columns, column = np.unique(edges.source, return_inverse=True)
    _check_size(len(rows), len(columns))
    cells = np.zeros((len(rows), len(columns), len(edges.titles)))
    cells[row, column] = edges.weights
    return rows, columns, cells, edges.titles


def _from_sequence(weights: Any, node: Any, head: Head) -> Table:
    shape = list(getattr(weights, "shape", ()))
    if len(shape) == 4 and shape[0] == 1:
        weights, shape = weights[0], shape[1:]
    if len(shape) != 3:
        raise InputError(
            f"attention has shape {shape}, but it must be (edge_index, weights) or "
            "[heads, queries, keys]. Pass weights[b] for one sequence of a batch, and "
            "weights[None] for one matrix."
        )
    rows, columns = np.arange(shape[1]), np.arange(shape[2])
    if node is not None and len(rows):
        rows = rows[edges_into(node, rows)]
    _check_size(len(rows), len(columns))
    cells, titles = by_head(checked_weights(weights[:, rows]).transpose(1, 2, 0), head)
    return rows, columns, cells, titles


def _check_size(rows: int, columns: int) -> None:
    if max(rows, columns) > MAX_SIDE:
        raise InputError(
            f"The matrix would be {rows:,} by {columns:,}, and the most is {MAX_SIDE:,} a side. "
            "Pass node=... to choose rows, or pass a part of the weights."
        )
