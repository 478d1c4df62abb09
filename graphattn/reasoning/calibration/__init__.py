"""From scores to probabilities, and the search for a graph's likeliest missing triples."""
