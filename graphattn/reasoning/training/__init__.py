"""The stages of ``train``, and their learning loops."""
