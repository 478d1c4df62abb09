"""Entity classification: from a graph and some labels to labels for the other entities."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
