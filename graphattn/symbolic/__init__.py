"""Where neural meets logic: layers over concepts, rules as a bias, and a model with both."""

from graphattn.symbolic.concept_attention import ConceptAttention
from graphattn.symbolic.concept_head import ConceptHead
from graphattn.symbolic.model import SymbolicAttention
from graphattn.symbolic.rule_bias import RuleBias

__all__ = ["ConceptAttention", "ConceptHead", "RuleBias", "SymbolicAttention"]
