"""Where rules meet one graph: its schema and axioms, and what each name in a rule means."""
