"""A graph's literals as evidence."""

from functools import cached_property

from graphattn.kg import KnowledgeGraph
from graphattn.reasoning.graph.measures import Measure, measures_of
from graphattn.reasoning.graph.texts import Texts


class Values:
    """They are indexed on first use, and serve every graph that has the same attributes and ids."""

    def __init__(self, kg: KnowledgeGraph, min_truth: float) -> None:
        self._kg = kg.likely(min_truth)

    @cached_property
    def texts(self) -> Texts | None:
        return Texts.of(self._kg)

    @cached_property
    def measures(self) -> list[Measure]:
        return measures_of(self._kg)
