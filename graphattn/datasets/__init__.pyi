from .citations import cora as cora
from .molecules import esol as esol
from .terrain import elevation_grid as elevation_grid
from .weather import stations as stations
