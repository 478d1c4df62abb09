"""The graph as integer edges, and what is counted on it."""
