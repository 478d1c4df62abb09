"""Where rules meet one graph: what each name means, and the clauses that can then be run."""
