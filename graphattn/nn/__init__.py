"""Layers and models for PyG."""

from graphattn.nn.accelerated import accelerate, fusion_report
from graphattn.nn.attention import GraphBiasAttention
from graphattn.nn.breakdown import ScoreBreakdown, score_breakdown
from graphattn.nn.by_name import ByName
from graphattn.nn.routing import (
    MixedAttention,
    RoutingAttention,
    cartan_matrix,
    cartan_penalty,
    orthogonalize,
)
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
