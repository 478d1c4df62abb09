"""Reading back what a figure holds."""

import io

import torch
from matplotlib.text import Text

# Node 2 attends to 0, 1 and itself, and node 0 to 2.
EDGE_INDEX = torch.tensor([[0, 1, 2, 2], [2, 2, 2, 0]])
WEIGHTS = torch.tensor([[0.5, 0.125], [0.375, 0.25], [0.125, 0.625], [1.0, 1.0]])
ATTENTION = (EDGE_INDEX, WEIGHTS)


def panels(figure):
    return [ax for ax in figure.axes if ax.get_label() != "<colorbar>"]


def part(ax, gid):
    (found,) = [artist for artist in ax.get_children() if artist.get_gid() == gid]
    return found


def ticks(axis):
    return [label.get_text() for label in axis.get_ticklabels()]


def texts(figure):
    """The texts of the figure, once it is drawn."""
    figure.savefig(io.BytesIO(), format="raw", dpi=30)
    return [text for text in figure.findobj(Text) if text.get_visible() and text.get_text()]


def star(count):
    """Node 0 attends to the nodes 1 to ``count``, in proportion to their numbers."""
    sources = torch.arange(1, count + 1)
    return torch.stack([sources, torch.zeros_like(sources)]), sources / sources.sum()
