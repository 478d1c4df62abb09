"""What names and literals stand for, how they are ordered, and what can be computed from them."""
