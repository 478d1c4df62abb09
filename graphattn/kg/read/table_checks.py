"""What a whole table shows: signs that its rows do not mean what they were read as."""

import math

from graphattn.kg.literals import Literal, parse_number
from graphattn.kg.read.table_layout import NAME_THEM, Layout
from graphattn.kg.statements import Statements

_ALIKE = 0.2  # The relations of a graph with an ontology are entities too, but few of them.


def check_reading(layout: Layout, found: Statements) -> None:
    if layout.header is None and "relation" in layout.roles:
        _check_order(layout, found)
    if "language" in layout.keys and "datatype" not in layout.keys:
        _check_languages(layout, found)


def _check_languages(layout: Layout, found: Statements) -> None:
    entities = set(found.entities)
    for head, _, tail in found:
        if isinstance(tail, Literal) and tail.text in entities and tail.text != head:
            raise layout.doubt(
                f"{tail.text!r} is an entity, but its language would make it a literal too. If "
                "so, add an empty column called datatype. To read the tails as entities, pass "
                f"{layout.advice(layout.roles)}."
            )


def _check_order(layout: Layout, found: Statements) -> None:
    """Refuses a second column that shares more names with one end than the other end does."""
    heads, tails = ({found.entities[i] for i in set(ids.tolist())} for ids in found.triples.T[::2])
    relations = set(found.relations)
    # A table of ids has numbers in its third column too, but only whole ones, as in its second.
    are_weights = not all(map(str.isdecimal, relations | tails)) and all(
        tail == "{}" or not math.isnan(parse_number(tail)) for tail in tails
    )
    for ends, others, role in ((heads, tails, "tail"), (tails, heads, "head")):
        are_few = len(relations) > max(len(others), 2) and len(found.triples) > 3
        likeness = [len(ends & each) / len(ends | each or {""}) for each in (relations, others)]
        if (are_few or are_weights) and likeness[0] > max(likeness[1], _ALIKE):
            raise layout.doubt(
                f"the second column looks like entities, and column {layout.roles[role] + 1} "
                f"like {'weights' if are_weights else 'relations'}. Count from 1, and {NAME_THEM}"
            )
