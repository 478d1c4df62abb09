"""Figures of attention and of what a model learned, and a page that explains a prediction."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphattn.viz.biases import plot_bias as plot_bias
    from graphattn.viz.breakdown import plot_breakdown as plot_breakdown
    from graphattn.viz.concepts import plot_concepts as plot_concepts
    from graphattn.viz.gallery import plot_masks as plot_masks
    from graphattn.viz.graph import plot_graph as plot_graph
    from graphattn.viz.maps import plot_map as plot_map
    from graphattn.viz.matrix import plot_matrix as plot_matrix
    from graphattn.viz.page import save_page as save_page

# Each loads on first use: a page needs no matplotlib.
_HOME = {
    "plot_bias": "biases",
    "plot_breakdown": "breakdown",
    "plot_concepts": "concepts",
    "plot_graph": "graph",
    "plot_map": "maps",
    "plot_masks": "gallery",
    "plot_matrix": "matrix",
    "save_page": "page",
}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
