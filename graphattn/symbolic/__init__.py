"""Where neural meets logic: attention to concepts, rules as a bias, and a model with both."""

from graphattn.symbolic.concept_attention import ConceptAttention
from graphattn.symbolic.model import SymbolicAttention
from graphattn.symbolic.rule_bias import RuleBias

__all__ = ["ConceptAttention", "RuleBias", "SymbolicAttention"]
