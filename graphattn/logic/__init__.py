"""Rules over a knowledge graph: exact inference with proofs, and a differentiable layer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphattn.logic.rules import Rules
from graphattn.logic.syntax import Atom, Comparison, Rule, Variable

if TYPE_CHECKING:
    from graphattn.logic.facts import Facts
    from graphattn.logic.layer import RuleLayer
    from graphattn.logic.proofs import Proof

__all__ = ["Atom", "Comparison", "Facts", "Proof", "Rule", "RuleLayer", "Rules", "Variable"]

# These load Numba or torch, which reading and printing rules should not wait for.
_LAZY = {"Facts": "facts", "Proof": "proofs", "RuleLayer": "layer"}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
