"""Graph attention with edge biases, rules and RDF, for PyTorch Geometric.

Names load on first use, so importing the package costs nothing and compiles nothing.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphattn.bias import DistanceBias as DistanceBias
    from graphattn.bias import EdgeBias as EdgeBias
    from graphattn.bias import ElevationBias as ElevationBias
    from graphattn.bias import PathBias as PathBias
    from graphattn.bias import RadialBias as RadialBias
    from graphattn.bias import RelationBias as RelationBias
    from graphattn.errors import InputError as InputError
    from graphattn.kg import KnowledgeGraph as KnowledgeGraph
    from graphattn.logic import RuleFunction as RuleFunction
    from graphattn.logic import RuleLayer as RuleLayer
    from graphattn.logic import Rules as Rules
    from graphattn.nn import GraphBiasAttention as GraphBiasAttention
    from graphattn.nn import GraphBiasTransformer as GraphBiasTransformer
    from graphattn.nn import accelerate as accelerate
    from graphattn.symbolic import ConceptAttention as ConceptAttention
    from graphattn.symbolic import RuleBias as RuleBias
    from graphattn.symbolic import SymbolicAttention as SymbolicAttention
    from graphattn.transforms import AddGraphDistance as AddGraphDistance

__version__ = "0.1.0"
_HOME_PROCESS = os.getpid()  # By which code that loads later can tell that it runs in a fork.

_HOME = {
    "DistanceBias": "bias",
    "EdgeBias": "bias",
    "ElevationBias": "bias",
    "PathBias": "bias",
    "RadialBias": "bias",
    "RelationBias": "bias",
    "GraphBiasAttention": "nn",
    "GraphBiasTransformer": "nn",
    "accelerate": "nn",
    "AddGraphDistance": "transforms",
    "InputError": "errors",
    "KnowledgeGraph": "kg",
    "RuleFunction": "logic",
    "RuleLayer": "logic",
    "Rules": "logic",
    "ConceptAttention": "symbolic",
    "RuleBias": "symbolic",
    "SymbolicAttention": "symbolic",
}
_SUBPACKAGES = (
    "bias",
    "datasets",
    "kg",
    "logic",
    "nn",
    "ops",
    "reasoning",
    "sequence",
    "symbolic",
    "testing",
    "transforms",
    "viz",
)

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(f"{__name__}.{_HOME[name]}"), name)
    if name in _SUBPACKAGES:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, *_SUBPACKAGES, "__version__"]
