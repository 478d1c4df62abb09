"""The one operation that everything else is built on: attention over a graph's edges."""

from graphattn.ops.attention import graph_attention
from graphattn.ops.dispatch import last_path
from graphattn.ops.sync import assume_static_graphs

__all__ = ["assume_static_graphs", "graph_attention", "last_path"]
