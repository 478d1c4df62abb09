"""Holding out triples for validation and test, without giving them away."""
