"""What is known about an edge, as a number added to its attention score."""

from graphattn.bias.base import EdgeBias
from graphattn.bias.distance import DistanceBias
from graphattn.bias.elevation import ElevationBias
from graphattn.bias.relation import RelationBias

__all__ = ["DistanceBias", "EdgeBias", "ElevationBias", "RelationBias"]
