"""Link prediction with reasons, rule mining and entity classification."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from graphattn.classification import Classification as Classification
    from graphattn.classification import classify as classify
    from graphattn.classification import read_labels as read_labels
    from graphattn.reasoning.evaluation import evaluate as evaluate
    from graphattn.reasoning.explanation.result import Explanation as Explanation
    from graphattn.reasoning.predictor import LinkPredictor as LinkPredictor
    from graphattn.reasoning.predictor import Suggestion as Suggestion
    from graphattn.reasoning.rules.mined import MinedRules as MinedRules
    from graphattn.reasoning.rules.mined import mine as mine
    from graphattn.reasoning.training.stages import train as train

# Each loads on first use: mining needs no torch, and link prediction no PyG.
_HOME = {
    "Classification": "graphattn.classification",
    "Explanation": ".explanation.result",
    "LinkPredictor": ".predictor",
    "MinedRules": ".rules.mined",
    "Suggestion": ".predictor",
    "classify": "graphattn.classification",
    "evaluate": ".evaluation",
    "mine": ".rules.mined",
    "read_labels": "graphattn.classification",
    "train": ".training.stages",
}

__all__ = sorted(_HOME)


def __getattr__(name: str) -> Any:
    if name in _HOME:
        return getattr(import_module(_HOME[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
