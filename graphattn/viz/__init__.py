"""Figures of attention and of what a model learned, and a page that explains a prediction."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
