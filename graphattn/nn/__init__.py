"""Layers and models for PyG."""

from graphattn.nn.accelerated.swap import accelerate, fusion_report
from graphattn.nn.attention import GraphBiasAttention
from graphattn.nn.breakdown import ScoreBreakdown, score_breakdown
from graphattn.nn.by_name import ByName
from graphattn.nn.routing.attention import RoutingAttention
from graphattn.nn.routing.cartan import cartan_matrix, cartan_penalty, orthogonalize
from graphattn.nn.routing.mixed import MixedAttention
from graphattn.nn.transformer import GraphBiasTransformer

__all__ = [
    "ByName",
    "GraphBiasAttention",
    "GraphBiasTransformer",
    "MixedAttention",
    "RoutingAttention",
    "ScoreBreakdown",
    "accelerate",
    "cartan_matrix",
    "cartan_penalty",
    "fusion_report",
    "orthogonalize",
    "score_breakdown",
]
