"""SPARQL: any query over certain facts, and a ``SELECT`` as the body of a rule."""
