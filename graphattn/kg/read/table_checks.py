"""What a whole table shows: signs that its rows do not mean what they were read as."""

from graphattn.kg.literals import Literal
from graphattn.kg.read.table_layout import Layout
from graphattn.kg.statements import Statements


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
    """The relations should not be many, and more like one end's entities than the other's are."""
    heads, tails = ({found.entities[i] for i in set(ids.tolist())} for ids in found.triples.T[::2])
    relations = set(found.relations)
    for ends, few, role in ((heads, tails, "tail"), (tails, heads, "head")):
        if len(relations) > max(len(few), 2) and len(found.triples) > 3:
            likeness = [len(ends & other) / len(ends | other) for other in (relations, few)]
            if likeness[0] > max(likeness[1], 0.2):
                raise layout.doubt(
                    f"the second column looks like entities, and column {layout.roles[role] + 1} "
                    "like relations. Give the numbers of the head's, the relation's and the "
                    "tail's to columns= (--columns), in that order."
                )
