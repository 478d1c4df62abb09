"""The columns that may say whether a table's rows are true."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from graphattn.files.columns import Sheet
from graphattn.files.table import is_missing
from graphattn.kg.weak import truth_of

_TRUE = re.compile(r"(?i)\+?1([.,]0+)?|\+|t(rue)?|y(es)?|pos(itive)?|wahr|ja|vrai")
_FALSE = re.compile(r"(?i)(0|-1)([.,]0+)?|-|f(alse)?|n(ot?)?|neg(ative)?|falsch|nein|faux")
# What marks a row as held out or as taken back, under any heading.
_MARK = re.compile(
    r"(?i)test(ing)?|val(idation)?|dev|held.?out|retracted|withdrawn|rejected|refuted|disputed"
    r"|deprecated|obsolete|deleted|invalid|incorrect"
)
_NEGATING = re.compile(r"(is)?(negat|not$|false|deprecated|deleted|retracted|obsolete|test)")
_JUDGING = re.compile(r"(is)?(label|tru|valid$|correct|qualifier)")
_SCORING = re.compile(r"score|confidence|probab|likelihood|certainty")


class Doubt(NamedTuple):
    """A cell that may mean that its row is no fact. ``is_probability``: all are from 0 to 1."""

    column: int
    line: int
    cell: str
    is_probability: bool


def doubts_in(sheet: Sheet, columns: Iterable[int]) -> list[Doubt]:
    """One for each of these columns that may decide on a row. All rows are looked at."""
    lines: dict[int, dict[str, int]] = {column: {} for column in columns}
    start = sheet.sample[0].line if sheet.sample else 0
    for row in sheet.table if lines and start else ():
        if row.line >= start and not (sheet.header and row.cells == sheet.header.cells):
            for column, first_lines in lines.items():
                first_lines.setdefault(row.cell(column), row.line)
    found = []
    for column, first_lines in lines.items():
        cells = [cell for cell in first_lines if not is_missing(cell) and cell != "None"]
        denying, is_probability = _denying(sheet.key(column), cells)
        found += [Doubt(column, first_lines[cell], cell, is_probability) for cell in denying[:1]]
    return found


def are_truths(cells: list[str]) -> bool:
    return all(_TRUE.fullmatch(cell) or _FALSE.fullmatch(cell) for cell in cells)


def _denying(key: str, cells: list[str]) -> tuple[list[str], bool]:
    """Those of a column's distinct cells that deny a row, and whether all are probabilities."""
    if _NEGATING.match(key):
        return list(filter(_TRUE.fullmatch, cells)), False
    try:
        return [cell for cell in cells if truth_of(cell).is_weak], True
    except ValueError:
        pass
    if _SCORING.search(key):
        return cells, False
    if _JUDGING.match(key) or are_truths(cells):
        return [cell for cell in cells if _FALSE.fullmatch(cell) or _MARK.fullmatch(cell)], False
    is_split = "train" in map(str.casefold, cells)  # Beside it, "valid" means held out.
    return [c for c in cells if _MARK.fullmatch(c) or (is_split and c.casefold() == "valid")], False
