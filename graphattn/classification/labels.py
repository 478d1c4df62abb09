"""A table of entities and their labels. The graph tells which rows and columns hold them."""

from __future__ import annotations

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from graphattn.errors import InputError
from graphattn.files.columns import Column, Sheet, sheet_of
from graphattn.files.frame import is_frame, table_of_frame
from graphattn.files.source import warn_about
from graphattn.files.spelling import normalized
from graphattn.files.table import Row, is_missing, read_table, without_apostrophe
from graphattn.kg import KnowledgeGraph
from graphattn.kg.schema import Schema
from graphattn.kg.truths import MIN_TRUTH
from graphattn.kg.weak import PROBABILITY, truth_of

if TYPE_CHECKING:
    import pandas

_ENTITY_WORDS = {"entity", "node", "subject", "instance", "item", "iri", "uri", "name"}
_LABEL_WORDS = {"label", "class", "target", "category", "type"}


def read_labels(
    path: str | os.PathLike[str] | pandas.DataFrame,
    kg: KnowledgeGraph,
    *,
    entity_column: Column | None = None,
    label_column: Column | None = None,
    known_labels: Iterable[str] = (),
    encoding: str | None = None,
) -> dict[str, str]:
    """The label of each entity in a table or a data frame, by the entity's full name in ``kg``.

    The header is optional. A row gives no label if that cell is empty, or if it has a
    ``probability`` below 0.5.

    Args:
        entity_column, label_column: A name in the header, or a number from 1. By default, the
            entities are in the column that names the most of them, and the labels in the one
            whose values repeat. Between several such, the header decides.
        known_labels: The labels of another file. They help to find the header and the columns.
        encoding: A name such as ``"cp1252"``, for a file that is not Unicode.
    """
    return read_label_table(path, kg, entity_column, label_column, known_labels, encoding).labels


class LabelTable(NamedTuple):
    """The labels of a file, and the two columns that were read, as a message would name them."""

    labels: dict[str, str]
    entity_column: str
    label_column: str


def read_label_table(
    path: str | os.PathLike[str] | pandas.DataFrame,
    kg: KnowledgeGraph,
    entity_column: Column | None,
    label_column: Column | None,
    known_labels: Iterable[str] = (),
    encoding: str | None = None,
) -> LabelTable:
    table = table_of_frame(path) if is_frame(path) else read_table(path, encoding=encoding)
    known = set(known_labels)
    sheet = sheet_of(
        table, (entity_column, label_column), partial(_is_header, kg, Schema(kg), known)
    )
    if not sheet.sample:
        if sheet.header and sheet.header.filled > 1:
            raise table.error("there is a header, but no labels. Add a row for each entity.")
        raise table.error("no row has both an entity and a label. Put them in two columns.")
    entities, labels = (c if c is None else sheet.place(c) for c in (entity_column, label_column))
    labels = _holding(sheet, known) if labels is None else labels
    entities = _entity_column(sheet, kg, labels) if entities is None else entities
    labels = _label_column(sheet, entities) if labels is None else labels
    if entities == labels:
        raise table.error("the entities and the labels are one column. Choose two.")
    found = _collect(sheet, kg, entities, labels)
    return LabelTable(found, sheet.listed([entities]), sheet.listed([labels]))


def _named(kg: KnowledgeGraph, cell: str) -> list[int]:
    return kg.entities.matches(_as_in_graph(without_apostrophe(cell), kg))


def _as_in_graph(name: str, kg: KnowledgeGraph) -> str:
    """An accent may be part of its letter in one file, and a character of its own in another."""
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next(filter(kg.entities.matches, spellings), name)


def _is_header(kg: KnowledgeGraph, schema: Schema, known_labels: set[str], sheet: Sheet) -> bool:
    """A header stands right above the first row that names an individual, and is no data itself.

    In doubt a row is data, whose faults are then reported.
    """
    assert sheet.header
    row = sheet.header

    def names_individual(row: Row) -> bool:
        """A heading may be the name of a class or of a property, as "Person" is."""
        named = {kg.entities[each] for cell in row.cells for each in _named(kg, cell)}
        return bool(named and named - schema.classes - schema.properties - {*kg.relations})

    if row.cells == ["", "0", "1"]:  # pandas, for columns without names.
        return True
    above = (each for each in Sheet(sheet.table, None).sample if each.line < row.line)
    if row.filled < 2 or sheet.repeats_header or any(map(names_individual, above)):
        return False
    if not known_labels.isdisjoint(row.cells):
        return False
    if not {"id", *_ENTITY_WORDS, *_LABEL_WORDS}.isdisjoint(sheet.keys):
        return True
    if names_individual(row) or any(re.search(r"://|^[\d.]+$|^# ", cell) for cell in row.cells):
        return False
    return any(_named(kg, cell) for below in sheet.sample[:1] for cell in below.cells)


def _holding(sheet: Sheet, known: set[str]) -> int | None:
    """The column that holds mostly these labels, if just one does."""
    counts = (sum(map(known.__contains__, sheet.values(c))) for c in range(sheet.width))
    found = [column for column, count in enumerate(counts) if 2 * count > len(sheet.sample)]
    return found[0] if len(found) == 1 else None


def _entity_column(sheet: Sheet, kg: KnowledgeGraph, labels: int | None) -> int:
    filled = [column for column in range(sheet.width) if sheet.values(column)]
    named = {
        column: {tuple(_named(kg, cell)) for cell in sheet.values(column)} - {()}
        for column in filled
        if column != labels
    }
    best = max(named, key=lambda column: len(named[column]), default=0)
    if len(filled) <= 2:
        tied = [column for column in named if len(named[column]) == len(named[best])]
        return _headed(sheet, tied, _ENTITY_WORDS)[0] if tied else best
    # One mistyped name must not hand the choice to a column of row numbers.
    rivals = [c for c in named if 2 * len(named[c]) > len(named[best]) and not _repeats(sheet, c)]
    rivals = _headed(sheet, [c for c in rivals if sheet.key(c)] or rivals or [best], _ENTITY_WORDS)
    rivals = [column for column in rivals if not sheet.key(column).startswith("label")] or rivals
    best = best if best in rivals else rivals[0]

    def agrees(column: int) -> bool:
        """Whether it names the same entities, as a column of their captions does."""
        same = (_named(kg, row.cell(column)) == _named(kg, row.cell(best)) for row in sheet.sample)
        return 2 * sum(same) >= len(sheet.sample)

    if not all(map(agrees, rivals)):
        raise _undecided(sheet, "entities", rivals, "entity")
    return best


def _label_column(sheet: Sheet, entities: int) -> int:
    """A column headed label is chosen even if it is empty, so that no other is read instead."""
    others = [column for column in range(sheet.width) if column != entities]
    repeating = [column for column in others if _repeats(sheet, column)]
    if repeating:  # Then a "Label" that differs from row to row is a caption, as in Gephi's tables.
        others = [c for c in others if c in repeating or len(sheet.values(c)) <= 2]
    is_label = [c for c in others if sheet.key(c) == "label"]
    is_label = is_label or [c for c in others if sheet.key(c).startswith("label")]
    found = is_label or _headed(
        sheet, repeating or list(filter(sheet.values, others)), _LABEL_WORDS
    )
    if not found:
        raise sheet.table.error("no entity has a label. Put the labels in a second column.")
    if len(found) > 1:
        raise _undecided(sheet, "labels", found, "label")
    if not is_label and (passed := [column for column in repeating if column != found[0]]):
        warn_about(
            sheet.table.name,
            f"the labels are read from column {sheet.listed(found)}, not from "
            f"{sheet.listed(passed)}. Choose with --label-column, or label_column= in Python.",
        )
    return found[0]


def _headed(sheet: Sheet, columns: list[int], words: set[str]) -> list[int]:
    return [column for column in columns if sheet.key(column) in words] or columns


def _repeats(sheet: Sheet, column: int) -> bool:
    """Whether rows share their values, more than a few entities may share a name."""
    cells = [row.cell(column) for row in {tuple(r.cells): r for r in sheet.sample}.values()]
    return len(set(cells) - {""}) < 0.9 * (len(cells) - cells.count(""))


def _undecided(sheet: Sheet, what: str, columns: list[int], option: str) -> InputError:
    return sheet.table.error(
        f"the {what} could be in any of the columns {sheet.listed(columns)}. Choose one with "
        f"--{option}-column, or {option}_column= in Python."
    )


def _likeness(label: str) -> str:
    """Equal for labels that differ by a typo, or by the ``.0`` that a data frame adds."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", normalized(label))


def _probability(sheet: Sheet, row: Row) -> float:
    cell = row.cell(sheet.keys.index(PROBABILITY))
    try:
        return truth_of(cell or "1").probability
    except ValueError:
        problem = f"the probability {cell[:40]!r} is not a number from 0 to 1."
        raise sheet.table.error(f"{problem} Mend it, or rename the column.", row.line) from None


def _collect(sheet: Sheet, kg: KnowledgeGraph, entities: int, labels: int) -> dict[str, str]:
    table, first = sheet.table, sheet.sample[0]
    usual = Counter(len(row.cells) for row in sheet.sample).most_common(1)[0][0]
    width = sheet.width if sheet.header else usual
    is_weighed = PROBABILITY in sheet.keys and sheet.keys.index(PROBABILITY) != labels
    found: dict[str, tuple[str, int]] = {}
    spellings: dict[str, tuple[str, int]] = {}
    for row in sheet.rows():
        is_note = row.line < first.line or row.cells[0].startswith("#")  # A title or a comment.
        if is_note and not _named(kg, row.cell(entities)):
            continue
        if len(row.cells) > width:
            problem = f"this row has {len(row.cells)} cells, but the table has {width} columns."
            raise table.error(f"{problem} Quote a cell that holds the separator.", row.line)
        name, label = (without_apostrophe(row.cell(column)) for column in (entities, labels))
        label = unicodedata.normalize("NFC", label)
        if not name:
            raise table.error("the entity's cell is empty. Fill it, or delete the row.", row.line)
        try:
            entity = kg.entities[kg.entities.index(_as_in_graph(name, kg))]
        except InputError as error:
            raise table.error(str(error), row.line) from None
        if not label or (is_weighed and _probability(sheet, row) < MIN_TRUTH):
            continue
        other, line = spellings.setdefault(_likeness(label), (label, row.line))
        if other != label:
            message = f"the label {label!r} is {other!r} in line {line}. Spell them alike, or, if "
            raise table.error(f"{message}they are two, further apart.", row.line)
        other, line = found.setdefault(entity, (label, row.line))
        if other != label:
            message = f"{name!r} is labelled {label!r} here and {other!r} in line {line}. Keep one."
            raise table.error(message, row.line)
    if not found:
        raise table.error("no entity has a label. Fill the label column.")
    for label, line in (spellings[key] for key in spellings if key and is_missing(key)):
        message = f"{label!r} is read as a label. If it stands for none, leave such cells empty."
        warn_about(table.name, message, line)
    return {entity: label for entity, (label, _) in found.items()}
