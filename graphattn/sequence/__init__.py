"""The transformer's parts, built from the same operation and biases as the graph layers."""

from graphattn.sequence import masks
from graphattn.sequence.attention import MultiHeadAttention
from graphattn.sequence.blocks import DecoderBlock, EncoderBlock
from graphattn.sequence.cache import KVCache
from graphattn.sequence.mixed import MixedHeadAttention
from graphattn.sequence.positions import rope, sinusoidal
from graphattn.sequence.schedules import noam_schedule, warmup_cosine_schedule
from graphattn.sequence.weights import initialize, quantize_int8

__all__ = [
    "DecoderBlock",
    "EncoderBlock",
    "KVCache",
    "MixedHeadAttention",
    "MultiHeadAttention",
    "initialize",
    "masks",
    "noam_schedule",
    "quantize_int8",
    "rope",
    "sinusoidal",
    "warmup_cosine_schedule",
]
