"""Rules over a knowledge graph: exact inference with proofs, and a differentiable layer.

Rules are read by ``language``, or made from axioms by ``ontology``, and tied to a graph by
``binding``; ``rules.py`` holds a set of them. ``evaluation`` derives their facts, with ``engine``
for the joins and ``values`` for the arithmetic, and ``probability`` weighs them. ``inference``
hands them to the user, and ``layer`` to torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
