"""Tables of entities and their labels: read as people save them, and written for spreadsheets."""

import os
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from graphattn.errors import InputError
from graphattn.files.columns import Sheet
from graphattn.files.source import warn_about
from graphattn.files.spelling import normalized
from graphattn.files.table import Row, Table, header_key, read_table, without_apostrophe
from graphattn.kg import KnowledgeGraph
from graphattn.kg.schema import Schema

Column = str | int | None

_ENTITY_WORDS = {"entity", "node", "subject", "instance", "item", "iri", "uri", "name", "id"}
_LABEL_WORDS = {"label", "class", "target", "category", "type"}
_MISSING = {"na", "n/a", "#n/a", "nan", "<na>", "null", "?"}  # From R, Excel, pandas, SQL, Weka.
_SAMPLE_ROWS = 1000


def read_labels(
    path: str | os.PathLike[str],
    kg: KnowledgeGraph,
    *,
    entity_column: Column = None,
    label_column: Column = None,
    known_labels: Iterable[str] = (),
    encoding: str | None = None,
) -> dict[str, str]:
    """The label of each entity in a TSV or CSV file, by the entity's full name in ``kg``.

    The header is optional. An entity whose label cell is empty has no label.

    Args:
        entity_column, label_column: A name in the header, or a number from 1. By default, the
            entities are in the column that names the most of them, and the labels in the only
            other column, the one headed like "label", or the only one whose values repeat.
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
    path: str | os.PathLike[str],
    kg: KnowledgeGraph,
    entity_column: Column,
    label_column: Column,
    known_labels: Iterable[str] = (),
    encoding: str | None = None,
) -> LabelTable:
    table = read_table(path, encoding=encoding)
    rows = _without_titles(table, kg)
    known = set(known_labels)
    is_named = any(isinstance(c, str) and not c.isdecimal() for c in (entity_column, label_column))
    header = rows[0] if is_named or _is_header(rows, kg, known) else None
    if header is not None:
        rows = [row for row in rows if row.cells != header.cells]  # Joined files repeat it.
        if not rows:
            raise table.error("there is a header, but no labels. Add a row for each entity.")
    layout = _Layout(table, header, rows)
    entities = layout.chosen(entity_column)
    labels = layout.holding(known) if label_column is None else layout.chosen(label_column)
    entities = layout.entity_column(kg, labels) if entities is None else entities
    labels = layout.label_column(entities) if labels is None else labels
    if entities == labels:
        raise table.error("the entities and the labels are one column. Choose two.")
    found = _collect(table, rows, kg, entities, labels)
    return LabelTable(found, layout.listed([entities]), layout.listed([labels]))


def _cell(row: Row, column: int) -> str:
    return without_apostrophe(row.cell(column))


def _as_in_graph(name: str, kg: KnowledgeGraph) -> str:
    """An accent may be part of its letter in one file, and a character of its own in another."""
    spellings = (name, unicodedata.normalize("NFC", name), unicodedata.normalize("NFD", name))
    return next(filter(kg.entities.matches, spellings), name)


def _names_entity(row: Row, kg: KnowledgeGraph) -> bool:
    return any(kg.entities.matches(_cell(row, column)) for column in range(len(row.cells)))


def _without_titles(table: Table, kg: KnowledgeGraph) -> list[Row]:
    """The rows from the header, or the first entity, on. Comments are left out."""
    rows = [row for row in table if not row.cells[0].startswith("#") or _is_content(row, kg)]
    if not any(row.filled > 1 for row in rows):
        raise table.error("no row has both an entity and a label. Put them in two columns.")
    start = next(place for place, row in enumerate(rows) if row.filled > 1)
    headers = (place for place, row in enumerate(rows[:20]) if _has_header_words(row))
    header = next(headers, start)
    # A title may fill two cells, as "Exported on, Monday" does.
    return rows[start if any(_names_entity(row, kg) for row in rows[start:header]) else header :]


def _is_content(row: Row, kg: KnowledgeGraph) -> bool:
    """Of a row that starts with ``#``: a name may too, and so may a header."""
    is_entity = bool(kg.entities.matches(row.cells[0]))
    return is_entity or (row.filled > 1 and _has_header_words(row))


def _has_header_words(row: Row) -> bool:
    keys = [header_key(cell) for cell in row.cells]
    return row.filled > 1 and any(key in _ENTITY_WORDS or key in _LABEL_WORDS for key in keys)


def _is_header(rows: list[Row], kg: KnowledgeGraph, known_labels: set[str]) -> bool:
    """Whether the first row names the columns. In doubt it is data, whose faults are reported."""
    first = rows[0]
    if first.cells == ["", "0", "1"]:  # pandas, for columns without names.
        return True
    others = [row for row in rows[1:] if row.cells != first.cells]
    filled = {column: cell for column, cell in enumerate(first.cells) if cell}
    if any(_cell(row, c).casefold() == filled[c].casefold() for row in others for c in filled):
        return False
    if not known_labels.isdisjoint(filled.values()):
        return False
    if _has_header_words(first):
        return True
    if any(re.search(r"://|^[\d.]+$", cell) for cell in filled.values()):
        return False
    # "Person" heads a column even where the graph has a class or a property of that name.
    named = {kg.entities[each] for cell in filled.values() for each in kg.entities.matches(cell)}
    return len(others) > 0 and (not named or named <= _vocabulary(kg))


def _vocabulary(kg: KnowledgeGraph) -> set[str]:
    schema = Schema(kg)
    return {*schema.classes, *schema.properties, *kg.relations, *kg.properties}


class _Layout:
    """The columns of a table, and which of them holds what."""

    def __init__(self, table: Table, header: Row | None, rows: list[Row]) -> None:
        self._table, self._rows = table, rows
        usual = Counter(len(row.cells) for row in rows if row.filled > 1).most_common(1)
        width = usual[0][0] if usual else 2
        self._sheet = Sheet(table, header, rows)
        unnamed = len(header.raw) - len(header.cells) if header else 0  # At the right.
        self._names = self._sheet.names[: -unnamed or None]
        self._width = len(self._names) or width
        for row in rows:
            if len(row.cells) > self._width:
                message = f"this row has {len(row.cells)} cells, but the table has {self._width} "
                raise table.error(
                    f"{message}columns. Quote a cell that holds the separator.", row.line
                )

    def chosen(self, column: Column) -> int | None:
        """The place of the column that the user has named or numbered, if any."""
        return None if column is None else self._sheet.place(column)

    def holding(self, known: set[str]) -> int | None:
        """The column that holds mostly these labels, if just one does."""
        counts = {c: sum(_cell(row, c) in known for row in self._rows) for c in range(self._width)}
        found = [column for column, count in counts.items() if 2 * count > len(self._rows)]
        return found[0] if len(found) == 1 else None

    def entity_column(self, kg: KnowledgeGraph, labels: int | None) -> int:
        columns = [column for column in self._filled() if column != labels] or [0]
        sample = self._rows[:: len(self._rows) // _SAMPLE_ROWS + 1]
        named = {
            column: sum(bool(kg.entities.matches(cell)) for cell in self._values(column, sample))
            for column in columns
        }
        best = [column for column in columns if named[column] == max(named.values())]
        # One mistyped name must not hand the choice to a column of row numbers.
        best = [
            column
            for column in columns
            if column in best
            or (2 * named[column] > named[best[0]] and self._competes(kg, column, best[0], sample))
        ]
        if len(best) > 1 and self._names:  # Row numbers may happen to be names as well.
            best = [column for column in best if self._names[column]] or best
            best = [c for c in best if self._key(c) in _ENTITY_WORDS - {"id"}] or best
            best = [c for c in best if not self._key(c).startswith("label")] or best
        if len(best) > 1 and max(named.values()) and len(self._filled()) > 2:
            raise self._undecided("entities", best, "entity")
        return best[0]

    def _competes(self, kg: KnowledgeGraph, column: int, best: int, sample: list[Row]) -> bool:
        """Whether ``column`` too could hold the entities, and would make them other ones."""
        if len(self._filled()) <= 2 or self._repeats(column):
            return False
        names = ((_cell(row, column), _cell(row, best)) for row in sample)
        same = sum(kg.entities.matches(one) == kg.entities.matches(other) for one, other in names)
        return 2 * same < len(sample)

    def label_column(self, entities: int) -> int:
        columns = [column for column in self._filled() if column != entities]
        if not columns:
            raise self._table.error("no entity has a label. Put the labels in a second column.")
        # An empty column counts too, or another would silently stand in for it.
        keys = {c: self._key(c) for c in range(self._width) if c != entities}
        repeating = [c for c in columns if self._repeats(c)]
        if repeating:  # A "Label" that differs in every row is a caption, as in Gephi's tables.
            captions = {c for c in columns if len(self._values(c, self._rows)) > 2} - {*repeating}
            keys = {c: key for c, key in keys.items() if c not in captions}
        headed = [c for c in keys if keys[c] == "label"]
        headed = headed or [c for c in keys if keys[c].startswith("label")]
        headed = headed or [c for c in columns if keys.get(c) in _LABEL_WORDS]
        candidates = headed or repeating or columns
        if len(candidates) > 1:
            raise self._undecided("labels", candidates, "label")
        others = [column for column in repeating if column != candidates[0]]
        if others and not self._key(candidates[0]).startswith("label"):
            warn_about(
                self._table.name,
                f"the labels are read from column {self.listed(candidates)}, not from "
                f"{self.listed(others)}. Choose with --label-column, or label_column= in Python.",
            )
        return candidates[0]

    def _filled(self) -> list[int]:
        return [c for c in range(self._width) if any(_cell(row, c) for row in self._rows)]

    def _values(self, column: int, rows: list[Row]) -> set[str]:
        return {_cell(row, column) for row in rows} - {""}

    def _repeats(self, column: int) -> bool:
        distinct = {tuple(row.cells): row for row in self._rows if _cell(row, column)}
        return len(self._values(column, self._rows)) < len(distinct)

    def _key(self, column: int) -> str:
        return header_key(self._names[column]) if self._names else ""

    def listed(self, columns: Iterable[int]) -> str:
        return ", ".join(
            f"{c + 1} ({self._names[c]!r})" if self._key(c) else str(c + 1) for c in columns
        )

    def _undecided(self, what: str, columns: list[int], option: str) -> InputError:
        return self._table.error(
            f"the {what} could be in any of the columns {self.listed(columns)}. Choose one with "
            f"--{option}-column, or {option}_column= in Python."
        )


def _likeness(label: str) -> str:
    """Equal for labels that differ by a typo, or by the ``.0`` that a data frame adds."""
    return re.sub(r"^(-?\d+)\.0$", r"\1", normalized(label))


def _collect(
    table: Table, rows: list[Row], kg: KnowledgeGraph, entities: int, labels: int
) -> dict[str, str]:
    found: dict[str, tuple[str, int]] = {}
    spellings: dict[str, tuple[str, int]] = {}
    for row in rows:
        name, label = _cell(row, entities), unicodedata.normalize("NFC", _cell(row, labels))
        if not name:
            raise table.error("the entity's cell is empty. Fill it, or delete the row.", row.line)
        try:
            entity = kg.entities[kg.entities.index(_as_in_graph(name, kg))]
        except InputError as error:
            raise table.error(str(error), row.line) from None
        if not label:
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
    for label, line in (spellings[key] for key in spellings if key in _MISSING):
        message = f"{label!r} is read as a label. If it stands for none, leave such cells empty."
        warn_about(table.name, message, line)
    return {entity: label for entity, (label, _) in found.items()}
