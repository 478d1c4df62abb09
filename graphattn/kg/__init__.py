"""Knowledge graphs: read RDF and tables into id tensors, convert them, and write them back."""

from graphattn.kg.graph import KnowledgeGraph
from graphattn.kg.literals import Literal

__all__ = ["KnowledgeGraph", "Literal"]
