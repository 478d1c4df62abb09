"""What the words of one row say about a table's columns, whatever the other rows hold."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from graphattn.kg.table import header_key

ROLES = ("head", "relation", "tail")
LITERAL_COLUMNS = ("datatype", "language")

_WORDS = {
    "head": "head subject subj source src from start entity1 node1 e1 s h subjekt sujet sujeto",
    "relation": "relation predicate pred rel relationship property edge p r type label "
    "interaction metaedge verb prädikat prédicat predicado",
    "tail": "tail object obj target dst destination to end entity2 node2 e2 o t value "
    "objekt objet objeto",
}
_ENDINGS = ("", "s", "id", "name", "entity", "node", "label", "type", "uri", "iri")
# By ending first, so that of "head" and "head_label" the plain one is chosen.
_HEADINGS = {
    role: [word + end for end in _ENDINGS for word in words.split() if len(word) > 2 or not end]
    for role, words in _WORDS.items()
}
_UNMISTAKABLE = {"relation", "predicate", "relationship", "head", "subject", "tail", "object"}
# What R, Excel, Polars, Spark and pandas call columns that have no names.
_NUMBERED = re.compile(r"(V|X|[Cc]ol(?:umn)?[ _]?)1,\1[2],\1[3]|_c0,_c1,_c2|0,1,2")


class Headings(NamedTuple):
    """``guessed``: a role went to a column for want of another. ``certain``: no triple reads so."""

    columns: dict[str, int]
    guessed: bool = False
    certain: bool = False


def headings_of(cells: Sequence[str]) -> Headings | None:
    """The column of each role, if these cells could be a header.

    >>> headings_of(["Source", "Target", "Type"]).columns
    {'head': 0, 'relation': 2, 'tail': 1}
    """
    keys = [header_key(cell) for cell in cells]
    named = [i for i, key in enumerate(keys) if key]
    if len(named) == 3 and _NUMBERED.fullmatch(",".join(cells[i] for i in named)):
        return Headings(dict(zip(ROLES, named, strict=True)))
    columns = {}
    for role in ROLES:
        heading = next((word for word in _HEADINGS[role] if word in keys), None)
        if heading is not None:
            columns[role] = keys.index(heading)
    if len(columns) == 3:
        certain = sum(keys[i] in _UNMISTAKABLE for i in columns.values()) > 1
        columns |= {name: keys.index(name) for name in LITERAL_COLUMNS if name in keys}
        return Headings(columns, certain=certain)
    if len(named) == 3 and _suggests_the_rest(keys, columns):
        open_roles = [role for role in ROLES if role not in columns]
        columns |= zip(open_roles, sorted(set(named) - set(columns.values())), strict=True)
        return Headings(columns, guessed=True)
    return None


def _suggests_the_rest(keys: list[str], columns: dict[str, int]) -> bool:
    """As in "drug, relation, disease" and "from, to, how"; not in "start, precedes, end"."""
    if "relation" in columns:
        return keys[columns["relation"]] in _UNMISTAKABLE
    if len(columns) < 2:
        return False
    head, tail = columns["head"], columns["tail"]
    are_words = len(keys[head]) > 2 and len(keys[tail]) > 1
    return {keys[head], keys[tail]} <= _UNMISTAKABLE or (are_words and tail == head + 1)
