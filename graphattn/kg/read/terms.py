"""From rows whose objects are of any kind to triples and attributes."""

from itertools import compress, repeat
from typing import Any

import numpy as np

from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements


def split_by_object(nodes: list[Any], predicates: list[str], rows: np.ndarray) -> Statements | None:
    """``nodes`` are names and literals; subjects and objects index it. None if one is misplaced."""
    is_literal = np.fromiter(map(isinstance, nodes, repeat(Literal)), bool, len(nodes))
    if is_literal[rows[:, 0]].any():
        return None
    node_ids = np.where(is_literal, is_literal.cumsum(), (~is_literal).cumsum()) - 1

    def select(mask: np.ndarray) -> tuple[list[str], np.ndarray]:
        selected = rows[mask]
        used = np.bincount(selected[:, 1], minlength=len(predicates)) > 0
        for column, ids in enumerate((node_ids, used.cumsum() - 1, node_ids)):
            selected[:, column] = ids[selected[:, column]]
        return list(compress(predicates, used.tolist())), selected

    is_attribute = is_literal[rows[:, 2]]
    relations, triples = select(~is_attribute)
    properties, attributes = select(is_attribute)
    entities, literals = (
        list(compress(nodes, kind.tolist())) for kind in (~is_literal, is_literal)
    )
    return Statements(entities, relations, triples, properties, literals, attributes)
