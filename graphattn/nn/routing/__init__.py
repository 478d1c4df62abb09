"""Rank-1 heads: the layer, its mix with heads that follow edges, and ways to keep heads apart."""
