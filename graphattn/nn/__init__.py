"""Layers and models for PyG."""

from graphattn.nn.attention import GraphBiasAttention
from graphattn.nn.transformer import GraphBiasTransformer

__all__ = ["GraphBiasAttention", "GraphBiasTransformer"]
