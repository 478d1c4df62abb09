"""What all figures share: panels and colours. Nothing here touches pyplot or ``rcParams``."""

import io
import math
from collections.abc import Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from graphattn.errors import check_positive
from graphattn.viz.labels import label, plain

# Okabe and Ito's colours, which people with any common colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#000000", "#B8A800")
MARKERS = "os^DvP*X"
INK, FAINT = "#333333", "#E4E4E4"
# Lightness falls steadily with the weight, so it reads in grey too. A missing edge is grey.
HEAT = ListedColormap(matplotlib.colormaps["magma_r"](np.linspace(0.04, 0.92, 256))).with_extremes(
    bad=FAINT
)


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        return png(self, dpi=100)


def png(figure: Figure, dpi: int) -> bytes:
    file = io.BytesIO()
    figure.savefig(file, format="png", dpi=dpi)
    return file.getvalue()


def panels(
    titles: Sequence[str],
    size: tuple[float, float],
    *,
    margin: tuple[float, float] = (0.9, 0.3),
    most_columns: int = 4,
    share: bool = False,
) -> tuple[Figure, list[Axes]]:
    """A panel of ``size`` inches for each title, and ``margin`` more for what they share."""
    rows = math.ceil(len(titles) / most_columns)
    columns = math.ceil(len(titles) / rows)
    inches = (columns * size[0] + margin[0], rows * size[1] + margin[1])
    figure = Picture(inches, layout=ConstrainedLayoutEngine(w_pad=0.08, h_pad=0.06))
    axes = [figure.add_subplot(rows, columns, place + 1) for place in range(len(titles))]
    for place, (ax, title) in enumerate(zip(axes, titles, strict=True)):
        title = label(title, width=int(11 * size[0]))
        ax.set_title(title, fontsize=10, **plain([title]))
        ax.tick_params(labelsize=9, labelleft=not share or place % columns == 0)
    return figure, axes


def label_axes(axes: Sequence[Axes], x: str, y: str) -> None:
    """For panels that share their axes: ``y`` stands once in each row."""
    for ax in axes:
        ax.set_xlabel(x, **plain([x]))
        if ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            ax.set_ylabel(y, **plain([y]))


def headline(figure: Figure, text: str) -> None:
    """Say what is shown, or what was left out."""
    if text:
        figure.suptitle(text, fontsize=11, wrap="$" not in text, **plain([text]))


def weight_scale(weights: np.ndarray, max_weight: float | None) -> Normalize:
    """One scale for all panels, from 0."""
    if max_weight is not None:
        check_positive("max_weight", max_weight)
    return Normalize(0, max_weight or float(weights.max()) or 1.0)


def weight_bar(figure: Figure, axes: Sequence[Axes], scale: Normalize, weights: np.ndarray) -> None:
    """The colour bar, which ends in an arrow if some weights lie beyond the scale."""
    extend = "max" if weights.max() > scale.vmax else "neither"
    bar = figure.colorbar(ScalarMappable(scale, HEAT), ax=axes, shrink=0.8, extend=extend)
    bar.set_label("attention weight")
    bar.ax.tick_params(labelsize=9)


def head_style(head: int, heads: int) -> dict[str, Any]:
    """A head has the same colour and marker in every figure."""
    many = heads > len(PALETTE)
    color = matplotlib.colormaps["viridis"](0.9 * head / heads) if many else PALETTE[head]
    # The legend lists evenly spaced heads, where it has no room for all.
    listed = head % math.ceil(heads / len(PALETTE)) == 0
    name = f"head {head}" if heads > 1 else "all heads"
    return dict(color=color, marker=MARKERS[head % len(MARKERS)], label=name if listed else None)


def open_frame(ax: Axes, grid: str) -> None:
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color=FAINT, linewidth=0.8)  # type: ignore[arg-type]
    ax.set_axisbelow(True)
