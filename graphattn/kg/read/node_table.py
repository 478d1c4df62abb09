"""Classes, labels and attributes from a table of nodes, as Neo4j, Gephi and KGX export one."""

import math
import re
from collections.abc import Iterator

from graphattn.files.columns import Sheet, sheet_of
from graphattn.files.source import warn_about
from graphattn.files.table import Row, Table, header_key, is_missing, without_apostrophe
from graphattn.kg.labels import NAME_WORDS
from graphattn.kg.literals import Literal, parse_number
from graphattn.kg.read.exports import in_id_space
from graphattn.kg.read.headings import NEO4J, headings_of
from graphattn.kg.read.triple_table import unbracketed
from graphattn.kg.statements import Collector, Statements
from graphattn.kg.vocabulary import TYPE_WORD, XSD

_ID_WORDS = ("id", "nodeid", "node")
_CLASS_WORDS = ("category", "type", "class", "nodetype")
_DIGITS = re.compile(r"[+-]?\d[\d\s.,/-]*")
# In the order in which they are tried. A code with a leading zero is no number.
_DATATYPES = {
    "integer": re.compile(r"[+-]?(?:0|[1-9][0-9]*)"),
    "double": re.compile(r"[+-]?(?:(?:0|[1-9][0-9]*)(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"),
    "boolean": re.compile(r"(?i)true|false"),
    "date": re.compile(r"\d{4}-\d\d-\d\d"),
    "dateTime": re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?"),
}
_NEO4J_TYPES = {
    **dict.fromkeys(["int", "long", "short", "byte"], "integer"),
    **dict.fromkeys(["float", "double"], "double"),
    **dict.fromkeys(["datetime", "localdatetime"], "dateTime"),
    **{kind: kind for kind in ("boolean", "date")},
}


def node_sheet(table: Table) -> Sheet | None:
    """The table under its header, if that has a column of ids and none for a head and a tail."""
    sheet = sheet_of(table, (), lambda each: _has_ends(each) or _id_column(each) is not None)
    if sheet.header is None or _has_ends(sheet) or (column := _id_column(sheet)) is None:
        return None
    above = (row for row in Sheet(table, None).sample if row.line < sheet.header.line)
    if any(row.filled >= sheet.header.filled for row in above) or sheet.repeats_header:
        return None
    if not sheet.sample and sheet.header.filled > 1:  # A row that stands alone is read as a triple.
        return None
    # Only a first column called node holds ids, since the tail of a triple may be the class Node.
    return None if sheet.keys[column] == "node" and any(sheet.keys[:column]) else sheet


def is_export(sheet: Sheet) -> bool:
    """Whether the header is that of Neo4j, KGX or Gephi. An edge table may have an id as well."""
    assert sheet.header
    is_neo4j = any(_kind(name) == "ID" for name in sheet.names)
    has_ids = "id" in sheet.keys
    return is_neo4j or (has_ids and ("category" in sheet.keys or sheet.keys[:2] == ["id", "label"]))


def node_names(sheet: Sheet) -> Iterator[tuple[str, Row]]:
    column = _id_column(sheet) or 0
    heading, skipped = NEO4J.fullmatch(sheet.names[column]), []
    for row in sheet.rows():
        if len(row.cells) > sheet.width:
            problem = f"this row has {len(row.cells)} cells, but the header has {sheet.width}."
            raise sheet.table.error(f"{problem} Quote a cell that holds the separator.", row.line)
        if name := without_apostrophe(row.cell(column)):
            yield in_id_space(name, heading["space"] if heading else None), row
        else:
            skipped.append(row.line)
    if skipped:
        message = f"skipped for its empty id, as are all such rows ({len(skipped):,})."
        warn_about(sheet.table.name, message, skipped[0])


def nodes_of(sheet: Sheet) -> Statements:
    nodes = list(node_names(sheet))
    collector = Collector(name for name, _ in nodes)
    for column, heading in enumerate(sheet.names):
        neo4j, kind = NEO4J.fullmatch(heading), _kind(heading)
        is_row_number = sheet.keys[column] in ("", "unnamed0")
        if column == _id_column(sheet) or kind == "IGNORE" or is_row_number:
            continue
        is_class = kind == "LABEL" or sheet.keys[column] in _CLASS_WORDS
        separator = (
            ";" if kind == "LABEL" or (neo4j and neo4j["array"]) else "|" if is_class else None
        )
        cells = [
            (name, row.line, without_apostrophe(part))
            for name, row in nodes
            for part in map(
                str.strip, row.cell(column).split(separator) if separator else [row.cell(column)]
            )
            if part
        ]
        if is_class:
            for name, _, cell in cells:
                collector.add(name, TYPE_WORD, cell)
            continue
        datatype = _datatype(sheet, column, {cell: line for _, line, cell in reversed(cells)})
        for name, _, cell in cells:
            if not (datatype and is_missing(cell)):
                collector.add(name, neo4j["name"] if neo4j else heading, _literal(cell, datatype))
    return unbracketed(collector.finish())


def _kind(heading: str) -> str:
    neo4j = NEO4J.fullmatch(heading)
    return neo4j["kind"] if neo4j else ""


def _has_ends(sheet: Sheet) -> bool:
    assert sheet.header
    cells = sheet.header.cells
    if any(_kind(cell) == "ID" for cell in cells):
        return False
    headings = headings_of(cells)
    return headings is not None and not headings.guessed


def _id_column(sheet: Sheet) -> int | None:
    assert sheet.header
    kinds = list(map(_kind, sheet.header.cells))
    if "ID" in kinds and sheet.header.filled > 1:
        return kinds.index("ID")
    if not any(header_key(cell) in _ID_WORDS for cell in sheet.header.cells):
        return None
    return next(sheet.keys.index(word) for word in _ID_WORDS if word in sheet.keys)


def _datatype(sheet: Sheet, column: int, lines: dict[str, int]) -> str:
    """The one that the header declares, or else that all cells have. It is "" for text."""
    heading, kind = sheet.names[column], _kind(sheet.names[column]).lower()
    cells = sorted((cell for cell in lines if not is_missing(cell)), key=lines.__getitem__)
    if kind or sheet.keys[column] in NAME_WORDS or not cells:
        datatype = _NEO4J_TYPES.get(kind, "")
        if datatype in ("integer", "double"):
            for cell in (cell for cell in cells if math.isnan(parse_number(cell))):
                raise sheet.table.error(f"{heading} is {cell[:40]!r}, not a number.", lines[cell])
        return datatype
    for datatype, pattern in _DATATYPES.items():
        if all(map(pattern.fullmatch, cells)):
            return datatype
    # One comma that cannot part thousands shows that all are decimal commas.
    numbers = [re.fullmatch(r"[+-]?\d+(?:,(\d+))?", cell) for cell in cells]
    if all(numbers) and any(found and len(found[1] or "000") != 3 for found in numbers):
        return "double"
    odd = [cell for cell in cells if math.isnan(parse_number(cell))]
    if odd and 2 * sum(bool(_DIGITS.fullmatch(cell)) for cell in cells) > len(cells):
        problem = f"{odd[0][:40]!r} is no number like -1234.5 or date like 2020-01-31"
        warn_about(sheet.table.name, f"{heading} is read as text: {problem}.", lines[odd[0]])
    return ""


def _literal(cell: str, datatype: str) -> Literal:
    if datatype == "boolean":
        cell = cell.lower()
    elif datatype == "double":
        cell = cell.replace(",", ".")
    elif datatype == "dateTime":  # pandas writes a space.
        cell = cell.replace(" ", "T")
    return Literal(cell, XSD + datatype if datatype else "")
