"""From scores to probabilities, learned by hiding triples from the graph that is asked."""
