"""A real elevation grid, from matplotlib's sample data."""

import numpy as np
import torch
from torch import Tensor

from graphattn.datasets.location import bundled


def elevation_grid() -> Tensor:
    """Metres above sea level around the Jacksboro fault, Tennessee, about 80 m apart.

    >>> elevation_grid().shape
    torch.Size([344, 403])
    """
    with np.load(bundled("terrain") / "jacksboro_fault_dem.npz") as grid:
        return torch.from_numpy(grid["elevation"]).float()
