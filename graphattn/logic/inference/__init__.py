"""What ``Rules.infer`` returns: the grown graph, answers to queries, and proofs."""
