"""The sources of evidence for an answer, one in each file, and the mixer that weighs them."""
