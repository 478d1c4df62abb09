"""The network that spreads attention from a query's entity, and the paths that it took."""
