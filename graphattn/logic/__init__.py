"""Rules over a knowledge graph: exact inference with proofs, and a differentiable layer.

Rules are read by ``language``, or made from axioms by ``ontology``, and tied to a graph by
``binding``; ``rules.py`` holds a set of them. ``values`` compares and computes.
``engine`` derives their facts and ``probability`` weighs them. ``inference`` hands them to
the user, and ``layer`` to torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from graphattn.logic.language.rule import Rule
from graphattn.logic.language.syntax import Atom, Comparison, Variable
from graphattn.logic.rules import Rules

if TYPE_CHECKING:
    from graphattn.logic.inference.facts import Facts
    from graphattn.logic.inference.proofs import Proof
    from graphattn.logic.inference.questions import Violation
    from graphattn.logic.layer.rule_function import RuleFunction
    from graphattn.logic.layer.rule_layer import RuleLayer

__all__ = [
    "Atom",
    "Comparison",
    "Facts",
    "Proof",
    "Rule",
    "RuleFunction",
    "RuleLayer",
    "Rules",
    "Variable",
    "Violation",
]

# These load Numba or torch, which reading and printing rules should not wait for.
_LAZY = {
    "Facts": "inference.facts",
    "Proof": "inference.proofs",
    "RuleFunction": "layer.rule_function",
    "RuleLayer": "layer.rule_layer",
    "Violation": "inference.questions",
}


def __getattr__(name: str) -> Any:
    if name in _LAZY:
        return getattr(import_module(f"{__name__}.{_LAZY[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
