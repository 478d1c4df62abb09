"""Rules: what the user's and the ontology's entail, and the path rules that are mined."""
