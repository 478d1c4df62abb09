"""What the cells mean in the exports of SPARQL endpoints, KGTK, Neo4j and PrimeKG."""

import re
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

from graphattn.kg.iris import SCHEME, expanded
from graphattn.kg.literals import Literal
from graphattn.kg.read.by_oxigraph import unescaped
from graphattn.kg.read.headings import KGTK, NEO4J, PRIMEKG
from graphattn.kg.read.table_layout import Layout
from graphattn.kg.statements import Collector
from graphattn.kg.vocabulary import COMMON_PREFIXES, TYPE_WORD, XSD

_TAG = rf"@([A-Za-z]+(?:-[A-Za-z0-9]+)*)|\^\^<?({SCHEME}[^\s<>]*)>?"
_QUOTED = re.compile(rf"""(["'])(.*)\1(?:{_TAG})?""", re.DOTALL)
_TYPED_TAIL = re.compile(rf'"(?<=[^\t"]")(?:{_TAG})\r?$', re.MULTILINE)
# As Turtle spells them, and KGTK its dates, which end in their precision.
_BARE = re.compile(
    r"(?P<integer>[+-]?\d+)|(?P<decimal>[+-]?\d*\.\d+)|(?P<double>[+-]?(?:\d+\.?\d*|\.\d+)[eE][+-]?\d+)"
    r"|(?P<boolean>[Tt]rue|[Ff]alse)|\^(?P<dateTime>[^/]+T[^/]+)(?:/\d+)?|\^(?P<date>[\d-]+)(?:/\d+)?"
)


def has_typed_tails(layout: Layout) -> bool:
    return set(KGTK) <= set(layout.keys) or _TYPED_TAIL.search(layout.table.text) is not None


def literal_of(cell: str, head: str = "") -> Literal | None:
    """The value that a tail spells. Where the head is a number, so are the names of entities.

    >>> literal_of("'Ann'@en"), literal_of("Q5")
    (Literal(text='Ann', datatype='', language='en'), None)
    """
    if quoted := _QUOTED.fullmatch(cell):
        quote, text, language, datatype = quoted.groups("")
        with suppress(ValueError):
            text = unescaped(quote + text.replace("\\|", "|") + quote) if "\\" in text else text
        return Literal(text, expanded(datatype, COMMON_PREFIXES), language)
    if (bare := _BARE.fullmatch(cell)) and (kind := bare.lastgroup) and not head.isdecimal():
        return Literal(bare[kind].lower() if kind == "boolean" else bare[kind], XSD + kind)
    return None


def add_node(collector: Collector, names: list[str], cells: list[str]) -> bool:
    """Adds the labels and properties in a node's row, if this is one, of Neo4j's APOC export."""
    row = {name: cell for name, cell in zip(names, cells, strict=False) if cell}
    if "_labels" not in names or not (node := row.pop("_id", "")):
        return False
    for label in filter(None, row.pop("_labels", "").split(":")):
        collector.add(node, TYPE_WORD, label)
    for name, cell in row.items():
        collector.add(node, name, literal_of(cell) or Literal(cell))
    return True


def in_id_space(name: str, space: str | None) -> str:
    """Each of Neo4j's ID spaces numbers its nodes anew."""
    return f"{space}:{name}" if space and name.isdecimal() else name


def distinct_names(layout: Layout) -> Callable[[list[str]], list[str]] | None:
    """What completes a row's names, in the tables where two entities may share one."""
    headings = enumerate(map(NEO4J.fullmatch, layout.names))
    spaces = {column: found["space"] for column, found in headings if found and found["space"]}
    if spaces:
        return lambda cells: [in_id_space(cell, spaces.get(i)) for i, cell in enumerate(cells)]
    if not {*PRIMEKG, "xindex", "yindex"} <= set(keys := layout.keys):
        return None
    index = {keys.index(f"{end}name"): keys.index(f"{end}index") for end in "xy"}
    nodes = {(row.cell(name), row.cell(index[name])) for row in layout.table for name in index}
    uses = Counter(name for name, _ in nodes)
    return lambda cells: [
        f"{cell} ({''.join(cells[index[i] :][:1])})"
        if i in index and cell and uses[cell] > 1
        else cell
        for i, cell in enumerate(cells)
    ]
