"""What a whole table shows: signs that its rows do not mean what they were read as."""

import re
from dataclasses import replace

from graphattn.files.source import warn_about
from graphattn.kg.literals import Literal
from graphattn.kg.read.headings import LITERAL_COLUMNS
from graphattn.kg.read.table_layout import Layout
from graphattn.kg.statements import Statements
from graphattn.kg.weak import NOTES, PROBABILITY

_TRUE = re.compile(r"(?i)\+?1([.,]0+)?|\+|t(rue)?|y(es)?|pos(itive)?|wahr|ja|vrai")
_FALSE = re.compile(
    r"(?i)(0|-1)([.,]0+)?|-|f(alse)?|n(ot?)?|neg(ative)?|deprecated|falsch|nein|faux"
)
_NEGATING = re.compile(r"(is)?(negat|not$|false|deprecated|deleted)")
_JUDGING = re.compile(r"(is)?(label|tru|valid$|correct|qualifier)")
# Columns that number the rows, and those that KGX and PrimeKG always have.
_EXPECTED = re.compile(r"|unnamed0|id|index|category|(display)?relation|[xy](index|id|type|source)")


def check_reading(layout: Layout, found: Statements) -> None:
    if layout.header is None:
        return _check_order(layout, found)
    if "language" in layout.keys and "datatype" not in layout.keys:
        _check_languages(layout, found)
    unread = []
    for column, key in enumerate(layout.keys):
        if PROBABILITY in layout.keys and key in (PROBABILITY, *NOTES):
            continue
        is_known = column in layout.columns or key in LITERAL_COLUMNS or _EXPECTED.fullmatch(key)
        if "_labels" not in layout.names and (not is_known or key == "label"):
            _check_truth(layout, column, is_read=bool(is_known))
            unread += [] if is_known else [layout.names[column]]
    if unread:
        warn_about(layout.table.name, f"the columns {unread} are not read.", layout.header.line)


def _check_truth(layout: Layout, column: int, *, is_read: bool) -> None:
    key, cells = layout.keys[column], {row.cell(column) for row in layout.sample} - {""}
    are_truths = all(_TRUE.fullmatch(cell) or _FALSE.fullmatch(cell) for cell in cells)
    if layout.sample and (
        are_truths or (not is_read and (_NEGATING.match(key) or _JUDGING.match(key)))
    ):
        denial = _TRUE if _NEGATING.match(key) else _FALSE
        for row in layout.table:
            if row.line >= layout.sample[0].line and denial.fullmatch(row.cell(column)):
                raise layout.doubt(
                    f"the column {layout.names[column]!r} may say that this row is false. Delete "
                    "such rows, or, to read all as facts, pass",
                    row.line,
                )


def _check_languages(layout: Layout, found: Statements) -> None:
    entities = set(found.entities)
    for head, _, tail in found:
        if isinstance(tail, Literal) and tail.text in entities and tail.text != head:
            raise layout.doubt(
                f"{tail.text!r} is an entity, but its language would make it a literal too. If "
                "so, add an empty column called datatype. To read the tails as entities, pass"
            )


def _check_order(layout: Layout, found: Statements) -> None:
    """The relations should not be many, and more like one end's entities than the other's are."""
    heads, tails = ({found.entities[i] for i in set(ids.tolist())} for ids in found.triples.T[::2])
    relations, (h, r, t) = set(found.relations), layout.columns
    for ends, few, columns in ((heads, tails, (h, t, r)), (tails, heads, (r, h, t))):
        if len(relations) > max(len(few), 2) and len(found.triples) > 3:
            likeness = [len(ends & other) / len(ends | other) for other in (relations, few)]
            if likeness[0] > max(likeness[1], 0.2):
                raise replace(layout, columns=columns).doubt(
                    "the second column looks like entities. If it holds the relations, add the "
                    "header head, relation, tail. If not, name the columns of those three, as in"
                )
