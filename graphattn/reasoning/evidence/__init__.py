"""The sources of evidence for an answer, and the mixer that joins them into a score."""
