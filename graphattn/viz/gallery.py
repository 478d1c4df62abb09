"""A gallery of masks."""

from collections.abc import Mapping

import torch
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from graphattn.errors import InputError, check_count
from graphattn.sequence import masks as kinds
from graphattn.sequence.masks import Mask
from graphattn.viz import canvas

MAX_MASKS, MAX_LENGTH = 24, 1024


def plot_masks(masks: Mask | Mapping[str, Mask] | None = None, *, length: int = 32) -> Figure:
    """Each mask as a matrix: blue where a query attends to a key.

    Args:
        masks: One mask, or up to 24 by title. By default, one of each pattern. A mask that was
            made from a batch shows its first sequence.
        length: The number of tokens, up to 1,024.
    """
    if (length := check_count("length", length)) > MAX_LENGTH:
        raise InputError(f"length is {length:,}, but the most is {MAX_LENGTH:,}.")
    if masks is None:
        masks = _patterns(length)
    elif isinstance(masks, Mask):
        masks = {repr(masks): masks}
    if not isinstance(masks, Mapping) or not all(isinstance(m, Mask) for m in masks.values()):
        raise InputError("masks must be a mask, or a dictionary such as {'past': masks.causal()}.")
    if not 0 < len(masks) <= MAX_MASKS:
        raise InputError(f"There are {len(masks)} masks, but a figure shows 1 to {MAX_MASKS}.")

    side = 2.3 if len(masks) > 2 else 3.4
    figure, axes = canvas.panels(list(masks), (side, side + 0.5), margin=(0.4, 0.1), share=True)
    colors = ListedColormap([canvas.FAINT, canvas.PALETTE[0]])
    for ax, mask in zip(axes, masks.values(), strict=True):
        matrix = mask.dense(length, device="cpu").reshape(-1, length, length)[0].numpy()
        ax.imshow(matrix, colors, vmin=0, vmax=1)
        for axis in (ax.xaxis, ax.yaxis):
            axis.set_major_locator(MaxNLocator(4, integer=True, min_n_ticks=1))
    canvas.label_axes(axes, "key", "query")
    return figure


def _patterns(length: int) -> dict[str, Mask]:
    positions, kept = torch.arange(length), max(1, 3 * length // 4)
    return {
        "causal()": kinds.causal(),
        "window(3)": kinds.window(3),
        "strided(4)": kinds.strided(4),
        "dilated(3, 2)": kinds.dilated(3, 2),
        "hierarchical(2)": kinds.hierarchical(2),
        "block(8)": kinds.block(8),
        "global_tokens(2)": kinds.global_tokens(min(2, length)),
        "random(2)": kinds.random(2),
        f"padding({kept})": kinds.padding(kept),
        "flagged(flags)": kinds.flagged(positions % 7 < 2),
        "groups(ids)": kinds.groups((positions / 2).sqrt().long()),
        "causal() & window(6)": kinds.causal() & kinds.window(6),
    }
