"""PyG transforms that prepare a graph for the biases."""

from graphattn.transforms.graph_distance import AddGraphDistance

__all__ = ["AddGraphDistance"]
