"""RDFS and OWL axioms as rules, after the rule tables of OWL 2 RL, whose names they carry."""
