"""Real data: small sets that come with the package, and larger ones under ``GRAPHATTN_DATA``."""

from graphattn.datasets.citations import cora
from graphattn.datasets.molecules import esol
from graphattn.datasets.terrain import elevation_grid
from graphattn.datasets.weather import stations

__all__ = ["cora", "elevation_grid", "esol", "stations"]
