"""Rank-1 heads: the layer, its mix with heads that follow edges, and ways to keep heads apart."""

from graphattn.nn.routing.attention import RoutingAttention
from graphattn.nn.routing.cartan import cartan_matrix, cartan_penalty, orthogonalize
from graphattn.nn.routing.mixed import MixedAttention

__all__ = ["MixedAttention", "RoutingAttention", "cartan_matrix", "cartan_penalty", "orthogonalize"]
