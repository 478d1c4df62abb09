"""Graph attention with edge biases, rules and RDF, for PyTorch Geometric.

Names load on first use, so importing the package costs nothing and compiles nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphattn.errors import InputError as InputError
    from graphattn.kg import KnowledgeGraph as KnowledgeGraph

__version__ = "0.1.0"

_HOME = {
    "InputError": "errors",
    "KnowledgeGraph": "kg",
}
_SUBPACKAGES = ("bias", "datasets", "kg", "logic", "nn", "ops", "sequence", "symbolic", "transforms")

__all__ = sorted(_HOME)  # noqa: PLE0605


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
