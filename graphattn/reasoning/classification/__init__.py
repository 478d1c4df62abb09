"""Entity classification: from a graph and some labels to labels for the other entities."""

from graphattn.reasoning.classification.api import Classification, classify
from graphattn.reasoning.classification.labels import read_labels

__all__ = ["Classification", "classify", "read_labels"]
