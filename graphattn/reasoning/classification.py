"""Entity classification, which has a package of its own, beside link prediction."""

from graphattn.classification import Classification, classify, read_labels

__all__ = ["Classification", "classify", "read_labels"]
