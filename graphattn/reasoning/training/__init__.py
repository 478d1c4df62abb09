"""Pretraining, the stages of ``train``, and their learning loops."""
