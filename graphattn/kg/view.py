"""What the converters, the summary and reviews read of a ``KnowledgeGraph``, which imports them."""

from typing import Protocol

import numpy as np

from graphattn.kg.literals import Literals
from graphattn.kg.names import Names


class GraphView(Protocol):
    entities: Names
    relations: Names
    properties: Names
    literals: Literals
    prefixes: dict[str, str]
    triple_array: np.ndarray
    attribute_array: np.ndarray
    false_triples: np.ndarray
    confirmed_triples: np.ndarray

    @property
    def triple_truth_array(self) -> np.ndarray: ...
    @property
    def type_relation(self) -> int | None: ...
