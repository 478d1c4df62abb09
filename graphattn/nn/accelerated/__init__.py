"""PyG's attention layers on the fused kernel, one to a file, and the call that swaps them in."""

from graphattn.nn.accelerated.swap import accelerate, fusion_report

__all__ = ["accelerate", "fusion_report"]
