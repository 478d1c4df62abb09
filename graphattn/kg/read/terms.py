"""From rows whose objects are of any kind to triples and attributes."""

from itertools import compress

import numpy as np

from graphattn.kg.literals import Literal
from graphattn.kg.statements import Statements


def split_by_object(
    nodes: list[str | Literal], predicates: list[str], rows: np.ndarray
) -> Statements | None:
    """``rows`` index ``nodes``, ``predicates`` and ``nodes``. None if a subject is a literal."""
    is_literal = np.fromiter((isinstance(node, Literal) for node in nodes), bool, len(nodes))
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
    entities = [node for node in nodes if isinstance(node, str)]
    literals = [node for node in nodes if isinstance(node, Literal)]
    return Statements(entities, relations, triples, properties, literals, attributes)
