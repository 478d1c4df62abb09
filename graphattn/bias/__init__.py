"""What is known about an edge, as a number added to its attention score."""

from graphattn.bias.base import EdgeBias
from graphattn.bias.distance import DistanceBias
from graphattn.bias.elevation import ElevationBias
from graphattn.bias.gate import GateBias
from graphattn.bias.offset import OffsetBias
from graphattn.bias.path import PathBias
from graphattn.bias.radial import RadialBias
from graphattn.bias.random_walk import RandomWalkBias
from graphattn.bias.relation import RelationBias
from graphattn.bias.relative_key import RelationKeyBias, RelativeKeyBias

__all__ = [
    "DistanceBias",
    "EdgeBias",
    "ElevationBias",
    "GateBias",
    "OffsetBias",
    "PathBias",
    "RadialBias",
    "RandomWalkBias",
    "RelationBias",
    "RelationKeyBias",
    "RelativeKeyBias",
]
