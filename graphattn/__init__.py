"""Graph attention with edge biases, rules and RDF, for PyTorch Geometric.

The names in ``__init__.pyi`` load on first use, so importing the package compiles nothing.
"""

import os

import lazy_loader

__version__ = "0.1.0"
_HOME_PROCESS = os.getpid()  # By which code that loads later can tell that it runs in a fork.

__getattr__, __dir__, _names = lazy_loader.attach_stub(__name__, __file__)
# Without the subpackages: `from graphattn import *` must not replace torch's `nn`.
__all__ = [name for name in _names if name[0].isupper()] + ["accelerate", "to_frame"]
