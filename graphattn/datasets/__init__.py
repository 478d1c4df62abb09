"""Real data: small sets that come with the package, and larger ones under ``GRAPHATTN_DATA``."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
