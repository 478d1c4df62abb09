"""``RuleLayer``: rules grounded once into a circuit, which torch evaluates and differentiates."""
