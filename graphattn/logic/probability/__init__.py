"""The probability of a fact: the weight of the worlds in which the rules derive it.

``grounder`` makes the ``ground_program``, and ``marginals`` gives its probabilities: ``exact`` ones
from ``diagrams`` within a budget, and past that by ``sampling``. None of it needs torch.
"""
