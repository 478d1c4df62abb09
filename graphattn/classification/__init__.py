"""Entity classification: from a graph and some labels to labels for the other entities."""

from graphattn.classification.api import Classification, classify
from graphattn.classification.labels import read_labels

__all__ = ["Classification", "classify", "read_labels"]
