"""The probability of a fact: the weight of the worlds in which the rules derive it.

``grounder`` turns the engine's matches into the ``ground`` program. ``exact`` compiles that with
``diagrams``, and ``top_k`` bounds it from below. None of it needs torch.
"""
