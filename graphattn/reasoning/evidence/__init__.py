"""The model: the sources of evidence for an answer, their mixer, and its calibrator."""
