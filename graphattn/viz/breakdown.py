"""Content against each bias, for the edges into one node."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from graphattn.errors import InputError, check_count
from graphattn.nn import ScoreBreakdown
from graphattn.viz import canvas
from graphattn.viz.inputs import Head, array, by_head, checked_weights, edges_into, finite
from graphattn.viz.labels import inches, labels_of, name_ticks, sides

MAX_EDGES = 20
_CONTENT = "#A6A6A6"


def plot_breakdown(
    breakdown: ScoreBreakdown,
    *,
    node: int | None = None,
    head: Head = None,
    names: Sequence[Any] | tuple[Sequence[Any], Sequence[Any]] | None = None,
) -> Figure:
    """A bar for each of a node's edges: its score's terms, their sum, and the weight it earns.

    Args:
        breakdown: From ``graphattn.nn.score_breakdown``. The heaviest 20 edges are drawn.
        node: The edges' target, if the breakdown has several.
        head: A head's number, or ``"mean"``. By default each head gets a panel.
        names: A name for each node, or a (sources', targets') pair of such lists.
    """
    if not isinstance(breakdown, ScoreBreakdown):
        raise InputError(
            f"breakdown is a {type(breakdown).__name__}. Pass the result of "
            "graphattn.nn.score_breakdown(conv, x, edge_index, ...)."
        )
    all_weights = checked_weights(breakdown.weights)
    source, target = breakdown.edge_index.cpu().numpy()
    edges = _edges_of_one_node(node, target)
    weights, titles = by_head(all_weights[edges], head)
    order = np.argsort(-weights.mean(1), kind="stable")[:MAX_EDGES]
    terms = {
        name: by_head(_scores(name, term)[edges[order]], head)[0]
        for name, term in {"content": breakdown.content, **breakdown.biases}.items()
    }
    source_names, target_names = sides(names)
    labels = labels_of(source[edges[order]], source_names)

    size, margin = (3.6, 0.8 + 0.27 * len(order)), (0.9 + inches(labels), 0.7)
    figure, axes = canvas.panels(titles, size, margin=margin, most_columns=2, share=True)
    for panel, ax in enumerate(axes):
        _draw(ax, {name: term[:, panel] for name, term in terms.items()}, weights[order, panel])
        name_ticks(ax.yaxis, labels)
    low, high = np.array([ax.get_xlim() for ax in axes]).T
    for ax in axes:
        ax.set_xlim(low.min(), high.max())
    canvas.label_axes(axes, "score, before the softmax", "source")
    handles = [*axes[0].containers, axes[0].collections[0]]
    figure.legend(
        handles=handles, loc="outside lower center", ncols=3 if len(axes) == 1 else 5, fontsize=9
    ).set_frame_on(False)
    cut = f": the heaviest {len(order)} of {len(edges):,}" if len(order) < len(edges) else ""
    name = labels_of(target[edges[:1]], target_names)[0]
    canvas.headline(figure, f"Edges into {'node ' * (names is None)}{name}{cut}")
    return figure


def _edges_of_one_node(node: int | None, target: np.ndarray) -> np.ndarray:
    if node is not None:
        return np.flatnonzero(edges_into(check_count("node", node, least=0), target))
    if (count := len(np.unique(target))) > 1:
        raise InputError(f"The edges enter {count:,} nodes. Choose one, such as node={target[0]}.")
    return np.arange(len(target))


def _scores(name: str, term: Any) -> np.ndarray:
    """``term`` as an array, once it is known to be finite but for the ``-inf`` of masked edges."""
    term = array(name, term)
    finite(name, np.where(term == -np.inf, 0, term))
    return term


def _draw(ax: Axes, terms: dict[str, np.ndarray], weights: np.ndarray) -> None:
    """Terms above 0 stack to the right, and those below to the left."""
    rows, total = np.arange(len(weights)), np.sum([*terms.values()], 0)
    masked = total == -np.inf
    left, right = np.zeros((2, len(rows)))
    drawn = {name: term for name, term in terms.items() if name != "removed"}
    for place, (name, term) in enumerate(drawn.items()):
        term = np.where(masked, 0, term)
        color = canvas.PALETTE[(place - 1) % len(canvas.PALETTE)] if place else _CONTENT
        ax.barh(rows, term, 0.7, np.where(term < 0, left, right), color=color, label=name)
        left, right = left + term.clip(max=0), right + term.clip(min=0)
    sums = ax.scatter(total[~masked], rows[~masked], 22, "white", marker="D", zorder=3)
    sums.set(edgecolor="black", label="sum")
    ax.axvline(0, color=canvas.INK, linewidth=0.8)
    ax.use_sticky_edges = False
    ax.set_ylim(len(rows) - 0.5, -0.5)
    canvas.open_frame(ax, grid="x")
    beside = ax.secondary_yaxis("right")
    texts = ["masked" if gone else f"{w:.1%}" for gone, w in zip(masked, weights, strict=True)]
    beside.set_ticks(rows, texts, fontsize=9, usetex=False)
    beside.tick_params(length=0)
    beside.spines["right"].set_visible(False)
    beside.set_ylabel("attention weight")
