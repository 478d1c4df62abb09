"""The concepts that a node attends to."""

import numpy as np
from matplotlib.figure import Figure

from graphattn.errors import InputError, check_count
from graphattn.symbolic.concept_attention import ConceptWeights
from graphattn.viz import canvas
from graphattn.viz.inputs import checked_weights
from graphattn.viz.labels import inches, labels_of, name_ticks

MAX_CONCEPTS = 12


def plot_concepts(attended: ConceptWeights, *, node: int) -> Figure:
    """A bar for each of a node's 12 heaviest concepts, and a mark for each head.

    Args:
        attended: The weights that ``ConceptAttention`` or ``SymbolicAttention`` returns.
        node: The row of ``x`` to look at.
    """
    if not isinstance(attended, ConceptWeights):
        raise InputError(
            f"attended is a {type(attended).__name__}. Get it with: "
            "out, attended = concept_attention(x, return_attention_weights=True)."
        )
    if (node := check_count("node", node, least=0)) >= len(attended.weights):
        raise InputError(f"node is {node}, but there are {len(attended.weights):,} nodes.")
    weights = checked_weights(attended.weights[node])
    order = np.argsort(-weights.mean(1), kind="stable")[:MAX_CONCEPTS]
    labels = labels_of(attended.ids[node].cpu().numpy()[order], attended.names, "concept")
    rows, heads = np.arange(len(order)), weights.shape[1]

    cut = f": the heaviest {len(order)} of {len(weights):,}" if len(order) < len(weights) else ""
    size = (4.6 + inches(labels), max(2.4, 1.0 + 0.27 * len(order)))
    figure, (ax,) = canvas.panels([f"Concepts of node {node}{cut}"], size, margin=(0.1, 0.1))
    ax.barh(rows, weights[order].mean(1), 0.7, color="#C9C9C9", label="mean")
    if heads > 1:
        for head, column in enumerate(weights[order].T):
            style = canvas.head_style(head, heads)
            ax.plot(column, rows, linestyle="none", markersize=5, clip_on=False, **style)
        ax.legend(loc="upper left", bbox_to_anchor=(1, 1), fontsize=9, frameon=False)
    name_ticks(ax.yaxis, labels)
    ax.set(xlabel="attention weight", ylabel="concept", ylim=(len(rows) - 0.5, -0.5))
    canvas.open_frame(ax, grid="x")
    return figure
