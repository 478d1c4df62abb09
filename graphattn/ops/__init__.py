"""The one operation that everything else is built on: attention over a graph's edges."""

from graphattn.ops.attention import graph_attention
from graphattn.ops.dispatch import last_path

__all__ = ["graph_attention", "last_path"]
