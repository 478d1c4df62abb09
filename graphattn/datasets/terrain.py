"""A real elevation grid, from matplotlib's sample data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from graphattn.datasets.location import bundled

if TYPE_CHECKING:
    from torch import Tensor


def elevation_grid() -> Tensor:
    """Metres above sea level around the Jacksboro fault, Tennessee, about 80 m apart.

    >>> elevation_grid().shape
    torch.Size([344, 403])
    """
    import torch

    with np.load(bundled("terrain") / "jacksboro_fault_dem.npz") as grid:
        return torch.from_numpy(grid["elevation"]).float()
