"""Entity classification: from a graph and some labels to labels for the other entities."""

from graphattn.reasoning.classification.api import Classification, classify

__all__ = ["Classification", "classify"]
