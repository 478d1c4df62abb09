"""Questions of several hops: the predictor proposes triples, and the rule engine weighs them."""
