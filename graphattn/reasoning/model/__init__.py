"""A trained model: its sources of evidence joined into a score, its reasons, and its folder."""
