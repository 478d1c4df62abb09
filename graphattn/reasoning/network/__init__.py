"""Attention that spreads from a query's entity, and the encoder that gives it its biases."""
